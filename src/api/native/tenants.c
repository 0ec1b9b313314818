/* Tenants: list, get and set the quota. For admins. */
#include "api/common/fields.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/tenant.h"

/* Spelled out, because whoever writes 0 more likely means "nothing" than "everything". */
#define UNLIMITED "unlimited"
#define LIMIT_MAX INT32_MAX

static json_t *limit_to_json(int64_t limit)
{
    if (limit == LIMIT_DEFAULT)
        return json_null();
    return limit == LIMIT_NONE ? json_string(UNLIMITED) : json_integer(limit);
}

static json_t *quota_to_json(const struct quota *quota, json_t *(*spell)(uint64_t amount))
{
    return json_pack("{so so so so}", "sandboxes", spell(quota->sandboxes), "vcpu",
                     spell(quota->vcpu), "memory_mib", spell(quota->memory_mib), "disk_mib",
                     spell(quota->disk_mib));
}

static json_t *tenant_to_json(struct core *core, const struct tenant_record *tenant)
{
    struct quota effective = tenant_effective_quota(core, &tenant->limits);
    struct quota usage = tenant_full_usage(core, tenant->name);

    // clang-format off
    return json_pack("{ss s{so so so so} so so so}",
                     "name", tenant->name,
                     "quota",
                         "sandboxes", limit_to_json(tenant->limits.sandboxes),
                         "vcpu", limit_to_json(tenant->limits.vcpu),
                         "memory_mib", limit_to_json(tenant->limits.memory_mib),
                         "disk_mib", limit_to_json(tenant->limits.disk_mib),
                     "effective_quota", quota_to_json(&effective, json_amount),
                     "usage", quota_to_json(&usage, json_unsigned),
                     "created_at", json_time(tenant->created_ms));
    // clang-format on
}

static int list_tenants(struct call *call, struct error *error)
{
    struct page page;

    if (page_read(call, &page, error) < 0)
        return -1;

    AUTO_FREE struct tenant_record *tenants = xzalloc(sizeof(*tenants) * (size_t)(page.limit + 1));
    int count = store_list_tenants(call->core->store, page.after, page.limit + 1, tenants, error);
    if (count < 0)
        return -1;

    json_t *data = json_array();
    for (int i = 0; i < LESSER(count, page.limit); i++)
        json_array_append_new(data, tenant_to_json(call->core, &tenants[i]));
    return page_reply(call, data, count > page.limit ? tenants[page.limit - 1].name : NULL);
}

static int get_tenant(struct call *call, struct error *error)
{
    struct tenant_record tenant;

    if (tenant_get(call->core, call_parameter(call, "tenant"), &tenant, error) < 0)
        return -1;
    return call_reply(call, 200, tenant_to_json(call->core, &tenant));
}

static int read_limit(json_t *body, const char *field, int64_t *limit, struct error *error)
{
    static const char *const words[] = {UNLIMITED, NULL};
    int word;

    if (!json_is_string(field_get(body, field)))
        return field_integer(body, field, 1, LIMIT_MAX, limit, error);
    *limit = LIMIT_NONE;
    return field_choice(body, field, words, &word, error);
}

/* Strict, since a misspelt limit would silently be no limit. */
static int read_limits(json_t *body, struct tenant_limits *limits, struct error *error)
{
    const struct {
        const char *field;
        int64_t *limit;
    } members[] = {
        {"sandboxes", &limits->sandboxes},
        {"vcpu", &limits->vcpu},
        {"memory_mib", &limits->memory_mib},
        {"disk_mib", &limits->disk_mib},
    };
    const char *field;
    json_t *value;

    *limits = TENANT_LIMITS_DEFAULT;
    json_object_foreach (body, field, value) {
        size_t i = 0;

        while (i < ARRAY_SIZE(members) && !text_equal(members[i].field, field))
            i++;
        if (i == ARRAY_SIZE(members))
            return FAIL_FIELD(error, ERROR_MISFIT, field,
                              "is no limit; there are sandboxes, vcpu, memory_mib and disk_mib");
        if (read_limit(body, field, members[i].limit, error) < 0)
            return -1;
    }
    return 0;
}

static int set_quota(struct call *call, struct error *error)
{
    const char *tenant = call_parameter(call, "tenant");
    struct tenant_limits limits;

    if (read_limits(call->body, &limits, error) < 0 ||
        tenant_set_limits(call->core, tenant, &limits, error) < 0)
        return -1;
    call_audit(call, "quota.set", NULL, json_pack("{ss}", "target", tenant));
    return get_tenant(call, error);
}

const struct route tenant_routes[] = {
    {"GET", "/v1/tenants", list_tenants, BODY_UNREAD, ACCESS_ADMIN},
    {"GET", "/v1/tenants/{tenant}", get_tenant, BODY_UNREAD, ACCESS_ADMIN},
    {"PUT", "/v1/tenants/{tenant}/quota", set_quota, BODY_JSON, ACCESS_ADMIN},
    {0},
};
