/* Secrets: create, list, get, rotate and delete. No reply holds a value. */
#include "api/common/secrets.h"
#include "api/common/fields.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"

#define PER_MINUTE_MAX 10000000

static json_t *secret_to_json(const struct secret_record *secret)
{
    char placeholder[PLACEHOLDER_SIZE];

    secret_placeholder(secret, placeholder);
    // clang-format off
    return json_pack("{ss ss sO ss sI so so so so}",
                     "id", secret->id,
                     "name", secret->name,
                     "hosts", secret->hosts,
                     "placeholder", placeholder,
                     "version", (json_int_t)secret->version,
                     "rate_limit_per_minute", json_amount((uint64_t)secret->per_minute),
                     "expires_at", json_time(secret->expires_ms),
                     "created_at", json_time(secret->created_ms),
                     "updated_at", json_time(secret->updated_ms));
    // clang-format on
}

/* Strict, since a misspelt limit would silently be no limit. */
static int check_members(json_t *body, bool has_name, struct error *error)
{
    const char *field;
    json_t *value;

    json_object_foreach (body, field, value) {
        if (!(has_name && text_equal(field, "name")) && !text_equal(field, "value") &&
            !text_equal(field, "hosts") && !text_equal(field, "expires_at") &&
            !text_equal(field, "rate_limit_per_minute"))
            return FAIL_FIELD(error, ERROR_MISFIT, field,
                              "is none of %svalue, hosts, expires_at and rate_limit_per_minute",
                              has_name ? "name, " : "");
    }
    return 0;
}

static int read_request(json_t *body, struct secret_request *request, struct error *error)
{
    json_t *hosts = NULL;
    int64_t expires_ms = -1;

    *request = (struct secret_request){.per_minute = -1};
    if (field_require(body, "value", error) < 0 ||
        field_text(body, "value", 0, SIZE_MAX, &request->value, error) < 0 ||
        field_array(body, "hosts", 0, SIZE_MAX, &hosts, error) < 0 ||
        field_time(body, "expires_at", &expires_ms, error) < 0 ||
        field_integer(body, "rate_limit_per_minute", 0, PER_MINUTE_MAX, &request->per_minute,
                      error) < 0)
        return -1;
    request->hosts = hosts;
    if (expires_ms >= 0)
        request->expires_ms = GREATER(expires_ms, 1); /* 0 would mean never */
    return 0;
}

/*
 * 1 and the secret for a replay. The stored fingerprint is made with a keyed digest in the value's
 * place, or the database alone would confirm a guess.
 */
static int find_replay(struct call *call, struct secret_request *request,
                       struct secret_record *secret, struct error *error)
{
    AUTO_JSON json_t *value = json_incref(json_object_get(call->body, "value"));
    char digest[SHA256_HEX_SIZE];
    char id[ID_SIZE];

    if (!call_header(call, "Idempotency-Key"))
        return 0;
    if (secrets_digest(call->core, request->value, digest, error) < 0)
        return -1;
    json_object_set_new(call->body, "value", json_string(digest));
    int found = call_find_replay(call, id, error);
    json_object_set(call->body, "value", value);
    request->idempotency = call->idempotency;
    if (found <= 0)
        return found;
    return secret_get(call->core, call->tenant, id, secret, error) < 0 ? -1 : 1;
}

static int find_secret(const struct call *call, struct secret_record *secret, struct error *error)
{
    return secret_get(call->core, call->tenant, call_parameter(call, "secret"), secret, error);
}

static int create_secret(struct call *call, struct error *error)
{
    AUTO_SECRET struct secret_record secret = {0};
    struct secret_request request;
    const char *name = "";

    if (check_members(call->body, true, error) < 0 ||
        field_require(call->body, "name", error) < 0 ||
        field_text(call->body, "name", 0, SIZE_MAX, &name, error) < 0 ||
        field_require(call->body, "hosts", error) < 0 ||
        read_request(call->body, &request, error) < 0)
        return -1;

    int is_replay = find_replay(call, &request, &secret, error);
    if (is_replay < 0 ||
        (!is_replay && secret_create(call->core, call->tenant, name, &request, &secret, error) < 0))
        return -1;
    if (!is_replay)
        call_audit_secret(call, "secret.create", &secret);
    return call_reply(call, 201, secret_to_json(&secret));
}

static int rotate_secret(struct call *call, struct error *error)
{
    AUTO_SECRET struct secret_record secret = {0};
    struct secret_request request;

    if (check_members(call->body, false, error) < 0 ||
        read_request(call->body, &request, error) < 0)
        return -1;

    int is_replay = find_replay(call, &request, &secret, error);
    if (is_replay < 0 || (!is_replay && (find_secret(call, &secret, error) < 0 ||
                                         secret_rotate(call->core, &secret, &request, error) < 0)))
        return -1;
    if (!is_replay)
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

    if (find_secret(call, &secret, error) < 0)
        return -1;
    return call_reply(call, 200, secret_to_json(&secret));
}

static int list_secrets(struct call *call, struct error *error)
{
    char next[SECRET_NAME_SIZE];
    struct page page;

    if (page_read(call, &page, error) < 0)
        return -1;

    json_t *items = call_list_secrets(call, page.after, page.limit, secret_to_json, next, error);
    return items ? page_reply(call, items, *next ? next : NULL) : -1;
}

const struct route secret_routes[] = {
    {"POST", "/v1/secrets", create_secret, BODY_JSON_SECRET, .body_max = SECRET_BODY_MAX},
    {"GET", "/v1/secrets", list_secrets},
    {"GET", "/v1/secrets/{secret}", get_secret},
    {"POST", "/v1/secrets/{secret}:rotate", rotate_secret, BODY_JSON_SECRET,
     .body_max = SECRET_BODY_MAX},
    {"DELETE", "/v1/secrets/{secret}", delete_secret},
    {0},
};
