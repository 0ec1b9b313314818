/* Secrets: create, list, get, update and delete. No reply holds a value. */
#include "api/e2b/secrets.h"

#include "api/common/fields.h"
#include "api/common/secrets.h"
#include "api/e2b/control.h"
#include "api/e2b/members.h"
#include "api/e2b/network_fields.h"
#include "base/memory.h"
#include "base/text.h"

#define ID_PREFIX "sec_"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"

#define METADATA_ENTRIES_MAX 32
#define METADATA_KEY_MAX 128
#define METADATA_VALUE_MAX KIB(1)
#define METADATA_TOTAL_MAX KIB(8)

static json_t *secret_to_json(const struct secret_record *secret)
{
    // clang-format off
    return json_pack("{ss+ ss ss++ sb sI so so so}",
                     "secretID", ID_PREFIX, secret->id,
                     "name", secret->name,
                     "placeholder", E2B_SECRET_MARK, secret->name, "}",
                     "randomizedPlaceholder", false,
                     "currentVersion", (json_int_t)secret->version,
                     "metadata", json_incref(secret->metadata) ?: json_object(),
                     "createdAt", json_time(secret->created_ms),
                     "updatedAt", json_time(secret->updated_ms));
    // clang-format on
}

int e2b_secret_get(struct core *core, const char *tenant, const char *reference,
                   struct secret_record *record, struct error *error)
{
    AUTO_FREE char *name = text_make_lower(xstrdup(reference));

    if (id_is_valid(reference, ID_PREFIX))
        return secret_get(core, tenant, text_after(reference, ID_PREFIX), record, error);
    if (secret_get(core, tenant, reference, record, error) == 0)
        return 0;
    secret_record_release(record);
    return error->code == ERROR_NOT_FOUND ? secret_get(core, tenant, name, record, error) : -1;
}

static int check_metadata(json_t *metadata, struct error *error)
{
    size_t total = 0;
    const char *key;
    json_t *value;

    json_object_foreach (metadata, key, value) {
        if (!json_is_string(value) || strlen(key) > METADATA_KEY_MAX ||
            json_string_length(value) > METADATA_VALUE_MAX)
            return FAIL(error, ERROR_INVALID,
                        "`metadata` leads from keys of up to %d bytes to strings of up to %zu",
                        METADATA_KEY_MAX, METADATA_VALUE_MAX);
        total += strlen(key) + json_string_length(value);
    }
    if (json_object_size(metadata) > METADATA_ENTRIES_MAX || total > METADATA_TOTAL_MAX)
        return FAIL(error, ERROR_INVALID, "`metadata` can have %d entries, and %zu bytes in all",
                    METADATA_ENTRIES_MAX, METADATA_TOTAL_MAX);
    return 0;
}

/* Strict, or `hosts` would seem to bind it. */
static int read_request(json_t *body, bool has_name, struct secret_request *request,
                        struct error *error)
{
    const char *field;
    json_t *value;

    json_object_foreach (body, field, value) {
        if (!(has_name && text_equal(field, "name")) && !text_equal(field, "value") &&
            !text_equal(field, "metadata") && !json_is_null(value) && !json_is_false(value))
            return FAIL(error, ERROR_INVALID, "Airlock does not support `%.64s` here", field);
    }
    *request = (struct secret_request){.per_minute = -1, .may_be_unbound = true};
    if (field_require(body, "value", error) < 0 ||
        field_text(body, "value", 0, SIZE_MAX, &request->value, error) < 0 ||
        field_object(body, "metadata", &request->metadata, error) < 0)
        return -1;
    return check_metadata(request->metadata, error);
}

static int find_secret(const struct call *call, struct secret_record *secret, struct error *error)
{
    return e2b_secret_get(call->core, call->tenant, call_parameter(call, "secret"), secret, error);
}

static int create_secret(struct call *call, struct error *error)
{
    AUTO_SECRET struct secret_record secret = {0};
    struct secret_request request;
    const char *given = "";

    if (field_require(call->body, "name", error) < 0 ||
        field_text(call->body, "name", 1, SECRET_NAME_SIZE - 1, &given, error) < 0 ||
        read_request(call->body, true, &request, error) < 0)
        return -1;

    AUTO_FREE char *name = text_make_lower(xstrdup(given));
    if (name[strspn(name, NAME_CHARACTERS)] || text_after(name, ID_PREFIX))
        return FAIL(
            error, ERROR_INVALID,
            "`name` holds only letters, digits, '_' and '-', and does not start with " ID_PREFIX);
    /* A native secret of that spelling would hide the new one. */
    int exists = store_find_secret(call->core->store, call->tenant, given, &secret, error);
    if (exists > 0)
        return FAIL(error, ERROR_CONFLICT, "there is a secret named %s already; update it", given);
    if (exists < 0 || secret_create(call->core, call->tenant, name, &request, &secret, error) < 0)
        return -1;
    call_audit_secret(call, "secret.create", &secret);
    return call_reply(call, 201, secret_to_json(&secret));
}

static int update_secret(struct call *call, struct error *error)
{
    AUTO_SECRET struct secret_record secret = {0};
    struct secret_request request;

    if (read_request(call->body, false, &request, error) < 0 ||
        find_secret(call, &secret, error) < 0 ||
        secret_rotate(call->core, &secret, &request, error) < 0)
        return -1;
    call_audit_secret(call, "secret.rotate", &secret);
    return call_reply_when_in_force(call, secret_to_json(&secret));
}

static int delete_secret(struct call *call, struct error *error)
{
    AUTO_SECRET struct secret_record secret = {0};

    return find_secret(call, &secret, error) < 0 ? -1 : call_delete_secret(call, &secret, error);
}

static int get_secret(struct call *call, struct error *error)
{
    AUTO_SECRET struct secret_record secret = {0};

    return find_secret(call, &secret, error) < 0 ? -1
                                                 : call_reply(call, 200, secret_to_json(&secret));
}

static int list_secrets(struct call *call, struct error *error)
{
    char next[SECRET_NAME_SIZE];
    struct e2b_page page;

    if (e2b_check_filters(http_request_target(call->exchange), MEMBERS("limit", "nextToken"),
                          error) < 0 ||
        e2b_page_read(call, &page, error) < 0)
        return -1;

    json_t *items = call_list_secrets(call, page.after, page.limit, secret_to_json, next, error);
    return items ? e2b_page_reply(call, items, *next ? next : NULL) : -1;
}

const struct route e2b_secret_routes[] = {
    {"POST", "/secrets", create_secret, BODY_JSON_SECRET, .body_max = SECRET_BODY_MAX},
    {"GET", "/secrets", list_secrets},
    {"GET", "/secrets/{secret}", get_secret},
    {"POST", "/secrets/{secret}", update_secret, BODY_JSON_SECRET, .body_max = SECRET_BODY_MAX},
    {"DELETE", "/secrets/{secret}", delete_secret},
    {0},
};
