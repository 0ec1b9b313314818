/* API keys: what the caller's own is, and for admins create, list and revoke. */
#include "api/common/fields.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/log.h"
#include "base/memory.h"

static json_t *key_to_json(const struct key_record *key)
{
    // clang-format off
    return json_pack("{ss ss ss sb ss so}",
                     "id", key->id,
                     "tenant", key->tenant,
                     "name", key->name,
                     "admin", key->admin,
                     "hint", key->hint,
                     "created_at", json_time(key->created_ms));
    // clang-format on
}

static int create_key(struct call *call, struct error *error)
{
    struct key_request request = {.name = ""};
    struct key_record record;
    char key[KEY_SIZE];

    if (field_require(call->body, "tenant", error) < 0 ||
        field_text(call->body, "tenant", 1, TENANT_NAME_SIZE - 1, &request.tenant, error) < 0 ||
        field_text(call->body, "name", 0, KEY_NAME_SIZE - 1, &request.name, error) < 0 ||
        field_boolean(call->body, "admin", &request.admin, error) < 0 ||
        key_create(call->core, &request, &record, key, error) < 0)
        return -1;
    log_info("%s created %s, %s key of tenant %s", call->key.id, record.id,
             record.admin ? "an admin" : "a", record.tenant);
    call_audit(call, "key.create", NULL, json_pack("{ss}", "target", record.id));

    json_t *reply = key_to_json(&record);
    json_object_set_new(reply, "key", json_string(key));
    return call_reply(call, 201, reply);
}

static int list_keys(struct call *call, struct error *error)
{
    struct page page;

    if (page_read(call, &page, error) < 0)
        return -1;

    AUTO_FREE struct key_record *keys = xzalloc(sizeof(*keys) * (size_t)(page.limit + 1));
    int count = store_list_keys(call->core->store, call_query(call, "tenant"), page.after,
                                page.limit + 1, keys, error);
    if (count < 0)
        return -1;

    json_t *data = json_array();
    for (int i = 0; i < LESSER(count, page.limit); i++)
        json_array_append_new(data, key_to_json(&keys[i]));
    return page_reply(call, data, count > page.limit ? keys[page.limit - 1].id : NULL);
}

static int revoke_key(struct call *call, struct error *error)
{
    const char *id = call_id(call, "key_id", KEY_ID_PREFIX, error);

    if (!id || key_revoke(call->core, id, error) < 0)
        return -1;
    log_info("%s revoked %s", call->key.id, id);
    call_audit(call, "key.revoke", NULL, json_pack("{ss}", "target", id));
    return call_reply(call, 204, NULL);
}

static int describe_caller(struct call *call, UNUSED struct error *error)
{
    // clang-format off
    return call_reply(call, 200, json_pack("{so s{ss ss ss}}",
                      "key", key_to_json(&call->key),
                      "server",
                          "version", AIRLOCK_VERSION,
                          "runtime", core_runtime_name(call->core),
                          "isolation", core_isolation_name(call->core)));
    // clang-format on
}

const struct route key_routes[] = {
    {"GET", "/v1/whoami", describe_caller},
    {"POST", "/v1/keys", create_key, BODY_JSON, ACCESS_ADMIN},
    {"GET", "/v1/keys", list_keys, BODY_UNREAD, ACCESS_ADMIN},
    {"DELETE", "/v1/keys/{key_id}", revoke_key, BODY_UNREAD, ACCESS_ADMIN},
    {0},
};
