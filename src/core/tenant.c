#include "core/tenant.h"

#include <ctype.h>

#include "base/text.h"
#include "core/build.h"
#include "core/release.h"
#include "core/sandbox.h"

/* Lower case only, so that "Acme" and "acme" cannot become two tenants by accident. */
int tenant_check_name(const char *name, struct error *error)
{
    size_t length = strlen(name);

    if (isalnum((unsigned char)name[0]) && length < TENANT_NAME_SIZE &&
        strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-") == length)
        return 0;
    error_set(error, ERROR_INVALID,
              "a tenant's name is 1 to %d lower-case letters, digits, '.', '_' or '-', and starts "
              "with a letter or a digit",
              TENANT_NAME_SIZE - 1);
    error_add_detail(error, "field", "tenant");
    return -1;
}

static uint64_t limit_or(int64_t limit, uint64_t fallback)
{
    return limit == LIMIT_DEFAULT ? fallback : (uint64_t)limit;
}

struct quota tenant_effective_quota(const struct core *core, const struct tenant_limits *limits)
{
    const struct quota *fallback = &core->config.default_quota;

    return (struct quota){
        .sandboxes = limit_or(limits->sandboxes, fallback->sandboxes),
        .vcpu = limit_or(limits->vcpu, fallback->vcpu),
        .memory_mib = limit_or(limits->memory_mib, fallback->memory_mib),
        .disk_mib = limit_or(limits->disk_mib, fallback->disk_mib),
    };
}

int tenant_quota(struct core *core, const char *tenant, struct quota *quota, struct error *error)
{
    struct tenant_record record = {.limits = TENANT_LIMITS_DEFAULT};

    if (store_get_tenant(core->store, tenant, &record, error) < 0)
        return -1;
    *quota = tenant_effective_quota(core, &record.limits);
    return 0;
}

struct quota tenant_usage(struct core *core, const char *tenant)
{
    struct quota held = {0};
    uint64_t stored = builds_held_size(core, tenant) + bases_kept_size(core, tenant);

    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        const struct sandbox_record *record = &sandbox->record;

        if (tenant && !text_equal(record->tenant, tenant))
            continue;
        held.sandboxes++;
        if (sandbox_is_live(sandbox)) {
            held.vcpu += record->shape.vcpu;
            held.memory_mib += record->shape.memory_mib;
            held.disk_mib += record->shape.disk_mib;
        } else {
            stored += sandbox->kept_disk_size;
        }
    }
    LIST_EACH (builder, &core->builders, struct sandbox, node) {
        if (tenant && !text_equal(builder->record.tenant, tenant))
            continue;
        held.vcpu += builder->record.shape.vcpu;
        held.memory_mib += builder->record.shape.memory_mib;
        held.disk_mib += builder->record.shape.disk_mib;
    }
    LIST_EACH (saved, &core->states, struct saved, node) {
        if (saved->is_sealed && (!tenant || text_equal(saved->tenant, tenant)))
            stored += saved->size;
    }
    LIST_EACH (image, &core->images, struct image, node) {
        if (!tenant || text_equal(image->tenant, tenant))
            stored += image->size;
    }
    held.disk_mib += (stored + MIB(1) - 1) / MIB(1);
    return held;
}

struct quota tenant_full_usage(struct core *core, const char *tenant)
{
    struct quota held = tenant_usage(core, tenant);

    held.disk_mib += (bases_charged_size(core, tenant) + MIB(1) - 1) / MIB(1);
    return held;
}

int tenant_get(struct core *core, const char *name, struct tenant_record *record,
               struct error *error)
{
    int found = store_get_tenant(core->store, name, record, error);

    if (found == 0)
        return FAIL(error, ERROR_NOT_FOUND, "there is no tenant named %s", name);
    return found < 0 ? -1 : 0;
}

int tenant_set_limits(struct core *core, const char *name, const struct tenant_limits *limits,
                      struct error *error)
{
    if (tenant_check_name(name, error) < 0 ||
        store_begin(core->store, SURVIVES_POWER_CUT, error) < 0)
        return -1;
    int result = store_ensure_tenant(core->store, name, error);
    if (result >= 0)
        result = store_set_tenant_limits(core->store, name, limits, error);
    return store_end(core->store, result, error);
}
