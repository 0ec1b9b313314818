/* Creating, rotating and deleting secrets. */
#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/secret_seal.h"
#include "proto/host.h"

/* An id is a bare UUID, because clients of credential rules expect one. */
#define ID_PREFIX ""
#define PLACEHOLDER_PREFIX "airlock_placeholder_"

static int blame(struct error *error, const char *field)
{
    error_wrap(error, "`%s`", field);
    error_add_detail(error, "field", field);
    return -1;
}

static bool is_name(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) ||
           (text[length] && strchr(length > 0 ? "._-" : "_-", text[length])))
        length++;
    return !text[length] && length > 0 && length < SECRET_NAME_SIZE &&
           !id_is_valid(text, ID_PREFIX);
}

static int check_name(const char *name, struct error *error)
{
    if (is_name(name))
        return 0;
    return FAIL(error, ERROR_INVALID,
                "a secret's name is 1 to %d letters, digits, '.', '_' or '-', does not start "
                "with '.', and is not a UUID",
                SECRET_NAME_SIZE - 1);
}

/* A value has to pass through a header unchanged, or its echo would not be recognised. */
static int check_value(const char *value, struct error *error)
{
    size_t length = strlen(value);

    if (length < SECRET_VALUE_MIN || length > SECRET_VALUE_MAX)
        return FAIL(error, ERROR_INVALID, "a secret is %d to %zu characters long", SECRET_VALUE_MIN,
                    SECRET_VALUE_MAX);
    for (size_t i = 0; i < length; i++) {
        if (!isprint((unsigned char)value[i]))
            return FAIL(error, ERROR_INVALID,
                        "a secret goes in a header, so it is one line of printable ASCII");
    }
    if (value[0] == ' ' || value[length - 1] == ' ')
        return FAIL(error, ERROR_INVALID, "a secret cannot begin or end with a space");
    return 0;
}

static int set_hosts(struct secret_record *record, const json_t *hosts, struct error *error)
{
    AUTO_JSON json_t *seen = json_object();
    char pattern[HOST_SIZE];
    size_t index;
    json_t *host;

    if (json_array_size(hosts) == 0 || json_array_size(hosts) > SECRET_HOSTS_MAX)
        return FAIL(error, ERROR_INVALID, "a secret is bound to between 1 and %d hosts",
                    SECRET_HOSTS_MAX);
    json_decref(record->hosts);
    record->hosts = json_array();
    json_array_foreach (hosts, index, host) {
        if (!json_is_string(host))
            return FAIL(error, ERROR_INVALID, "a host is a string, such as \"api.example.com\"");
        if (host_pattern_parse(json_string_value(host), pattern, error) < 0)
            return -1;
        if (!json_object_get(seen, pattern))
            json_array_append_new(record->hosts, json_string(pattern));
        json_object_set_new(seen, pattern, json_true());
    }
    return 0;
}

static int commit(struct core *core, const struct secret_record *record,
                  const struct idempotency *idempotency, struct error *error)
{
    struct store *store = core->store;

    if (store_begin(store, SURVIVES_POWER_CUT, error) < 0)
        return -1;
    int result = store_put_secret(store, record, error);
    if (result >= 0)
        result =
            store_put_idempotent(store, idempotency, record->id, IDEMPOTENCY_LIFETIME_MS, error);
    if (result >= 0 && record->deleted_ms)
        result = store_purge_secrets(store, error);
    return store_end(store, result, error);
}

/* Former values are kept only to be scrubbed: an upstream may have stored them. */
static int set_value(struct core *core, struct secret_record *record,
                     const struct secret_request *request, const json_t *former,
                     struct error *error)
{
    size_t index;
    json_t *value;

    if (check_value(request->value, error) < 0)
        return blame(error, "value");
    if (!record->hosts && request->may_be_unbound)
        record->hosts = json_array();
    if ((request->hosts || !record->hosts) && set_hosts(record, request->hosts, error) < 0)
        return blame(error, "hosts");

    AUTO_JSON json_t *values = json_pack("[s]", request->value);
    json_array_foreach (former, index, value) {
        if (json_array_size(values) <= SECRET_FORMER_VALUES_MAX &&
            !json_equal(value, json_array_get(values, 0)))
            json_array_append(values, value);
    }
    record->version++;
    record->expires_ms = request->expires_ms;
    if (request->per_minute >= 0)
        record->per_minute = request->per_minute;
    if (request->metadata) {
        json_decref(record->metadata);
        record->metadata = json_incref(request->metadata);
    }
    if (secret_seal(core, record, values, error) < 0)
        return -1;
    return commit(core, record, request->idempotency, error);
}

int secret_create(struct core *core, const char *tenant, const char *name,
                  const struct secret_request *request, struct secret_record *record,
                  struct error *error)
{
    if (check_name(name, error) < 0)
        return blame(error, "name");

    int exists = store_find_secret(core->store, tenant, name, record, error);
    if (exists > 0)
        return FAIL(error, ERROR_CONFLICT, "there is a secret named %s already; rotate it", name);
    int count = exists < 0 ? -1 : store_count_secrets(core->store, tenant, error);
    if (count < 0)
        return -1;
    if (count >= TENANT_SECRETS_MAX)
        return FAIL(error, ERROR_QUOTA, "a tenant can have at most %d secrets", TENANT_SECRETS_MAX);

    id_generate(record->id, ID_PREFIX);
    text_copy(record->tenant, sizeof(record->tenant), tenant);
    text_copy(record->name, sizeof(record->name), name);
    record->created_ms = record->updated_ms = clock_wall_ms();
    return set_value(core, record, request, NULL, error);
}

int secret_get(struct core *core, const char *tenant, const char *reference,
               struct secret_record *record, struct error *error)
{
    char id[ID_SIZE];
    int found;

    if (id_is_valid(reference, ID_PREFIX)) {
        text_copy(id, sizeof(id), reference);
        found = store_get_secret(core->store, tenant, text_make_lower(id), record, error);
    } else {
        found = store_find_secret(core->store, tenant, reference, record, error);
    }
    /* Not repeated in the message: it may be the value itself, given by mistake. */
    if (found == 0 || record->deleted_ms)
        return FAIL(error, ERROR_NOT_FOUND, "no secret has that name or ID");
    return found < 0 ? -1 : 0;
}

int secret_rotate(struct core *core, struct secret_record *record,
                  const struct secret_request *request, struct error *error)
{
    AUTO_JSON json_t *former = secret_unseal(core, record, error);

    record->updated_ms = clock_wall_ms();
    return former ? set_value(core, record, request, former, error) : -1;
}

int secret_delete(struct core *core, struct secret_record *record, struct error *error)
{
    record->deleted_ms = clock_wall_ms();
    return commit(core, record, NULL, error);
}

void secret_placeholder(const struct secret_record *record, char placeholder[PLACEHOLDER_SIZE])
{
    CHECK(text_format(placeholder, PLACEHOLDER_SIZE, PLACEHOLDER_PREFIX "%s", record->id));
}
