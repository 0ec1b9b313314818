#include "core/admission.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "core/tenant.h"

/* However little has been promised, a host that is really this short takes no more. */
#define AVAILABLE_MEMORY_MIN_MIB 256
#define FREE_DISK_MIN_MIB 256
#define MEMINFO_MAX KIB(16)

static int check_quota(const char *what, uint64_t held, uint64_t wanted, uint64_t limit,
                       struct error *error)
{
    if (limit == 0 || wanted == 0 || held + wanted <= limit)
        return 0;
    error_set(error, ERROR_QUOTA,
              "the tenant's quota of %s is %" PRIu64 "; it holds %" PRIu64 " and asks for %" PRIu64
              " more",
              what, limit, held, wanted);
    error_add_detail(error, "quota", what);
    return -1;
}

struct quota quota_of_shape(struct shape shape, uint64_t count)
{
    return (struct quota){count, count * shape.vcpu, count * shape.memory_mib,
                          count * shape.disk_mib};
}

static int check_beside(struct core *core, const char *tenant, struct quota held,
                        struct quota wanted, struct error *error)
{
    struct quota quota;

    if (tenant_quota(core, tenant, &quota, error) < 0 ||
        check_quota("sandboxes", held.sandboxes, wanted.sandboxes, quota.sandboxes, error) < 0 ||
        check_quota("vcpu", held.vcpu, wanted.vcpu, quota.vcpu, error) < 0 ||
        check_quota("memory_mib", held.memory_mib, wanted.memory_mib, quota.memory_mib, error) <
            0 ||
        check_quota("disk_mib", held.disk_mib, wanted.disk_mib, quota.disk_mib, error) < 0)
        return -1;
    return admission_check_host(core, wanted, 0, error);
}

int admission_check(struct core *core, const char *tenant, struct quota wanted, struct error *error)
{
    return check_beside(core, tenant, tenant_usage(core, tenant), wanted, error);
}

int admission_check_for_base(const struct base *base, const char *tenant, struct quota wanted,
                             struct error *error)
{
    struct core *core = base->core;
    struct quota held = base_would_be_charged(base, tenant) ? tenant_full_usage(core, tenant)
                                                            : tenant_usage(core, tenant);

    return check_beside(core, tenant, held, wanted, error);
}

int admission_check_stored(struct core *core, const char *tenant, struct error *error)
{
    uint64_t held = tenant_usage(core, tenant).disk_mib;
    struct quota quota;

    if (tenant_quota(core, tenant, &quota, error) < 0)
        return -1;
    if (quota.disk_mib == 0 || held <= quota.disk_mib)
        return 0;
    error_set(error, ERROR_QUOTA,
              "the tenant's quota of disk_mib is %" PRIu64
              "; with what it stores it needs %" PRIu64,
              quota.disk_mib, held);
    error_add_detail(error, "quota", "disk_mib");
    return -1;
}

int admission_check_save(struct error *error)
{
    if (disk_room(".") >= MIB(FREE_DISK_MIN_MIB))
        return 0;
    return FAIL(error, ERROR_DISK_FULL, "the host's disk is too full to save the sandbox");
}

struct resource {
    const char *name;
    const char *reason;
    uint64_t total_mib;
    uint64_t free_mib;
    uint64_t free_min_mib;
    double overcommit;
};

/* The numbers stay out of the message: they would tell a tenant about its neighbours. */
static int check_resource(const struct resource *resource, uint64_t promised_mib,
                          struct error *error)
{
    if (resource->free_mib < resource->free_min_mib)
        error_set(error, ERROR_CAPACITY, "the host is short of %s", resource->name);
    else if ((double)promised_mib > (double)resource->total_mib * resource->overcommit)
        error_set(error, ERROR_CAPACITY, "the host has no %s left to promise to this sandbox",
                  resource->name);
    else
        return 0;
    error_add_detail(error, "reason", resource->reason);
    return -1;
}

static uint64_t meminfo_mib(const char *meminfo, const char *name)
{
    const char *line = strstr(meminfo, name);

    return line ? strtoull(line + strlen(name), NULL, 10) / 1024 : 0;
}

int admission_check_host(struct core *core, struct quota wanted, uint64_t other_memory_mib,
                         struct error *error)
{
    AUTO_BUFFER struct buffer meminfo = {0};
    struct quota held = tenant_usage(core, NULL);
    struct statvfs filesystem;

    if (maintenance_check(core, error) < 0 ||
        file_read(AT_FDCWD, "/proc/meminfo", MEMINFO_MAX, &meminfo, error) < 0)
        return -1;
    if (statvfs(".", &filesystem) < 0)
        return FAIL_ERRNO(error, "cannot measure the data directory");

    const struct resource memory = {
        .name = "memory",
        .reason = "node_memory_capacity",
        .total_mib = meminfo_mib(buffer_text(&meminfo), "MemTotal:"),
        .free_mib = meminfo_mib(buffer_text(&meminfo), "MemAvailable:"),
        .free_min_mib = AVAILABLE_MEMORY_MIN_MIB,
        .overcommit = core->config.memory_overcommit,
    };
    const struct resource disk = {
        .name = "disk space",
        .reason = "node_disk_capacity",
        .total_mib = filesystem.f_blocks * filesystem.f_frsize / MIB(1),
        .free_mib = filesystem.f_bavail * filesystem.f_frsize / MIB(1),
        .free_min_mib = FREE_DISK_MIN_MIB,
        .overcommit = core->config.disk_overcommit,
    };
    if (check_resource(&memory, held.memory_mib + other_memory_mib + wanted.memory_mib, error) < 0)
        return -1;
    return check_resource(&disk, held.disk_mib + wanted.disk_mib, error);
}
