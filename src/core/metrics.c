#include "core/metrics.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "core/audit.h"
#include "core/maintenance.h"
#include "core/pool.h"
#include "core/release.h"
#include "core/sandbox.h"
#include "core/tenant.h"

#define PREFIX "airlock_"

const char *const pool_use_names[POOL_USE_COUNT] = {"hit", "miss", "none"};

/* From a pool's claim to the boot of a new shape. */
static const double bounds_s[HISTOGRAM_BUCKETS] = {0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                                   0.5,    1,     2.5,  5,     10,   30,  120};

void histogram_add(struct histogram *histogram, int64_t duration_ns)
{
    double seconds = (double)duration_ns / NS_PER_SECOND;
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BUCKETS && seconds > bounds_s[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_s += seconds;
}

void metrics_heading(struct buffer *to, const char *name, const char *type, const char *help)
{
    buffer_printf(to, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

void metrics_sample(struct buffer *to, const char *name, const char *labels, uint64_t value)
{
    buffer_printf(to, PREFIX "%s%s%s%s %" PRIu64 "\n", name, *labels ? "{" : "", labels,
                  *labels ? "}" : "", value);
}

void metrics_labelled(struct buffer *to, const char *name, const char *label, const char *choice,
                      uint64_t value)
{
    AUTO_FREE char *labels = xprintf("%s=\"%s\"", label, choice);

    metrics_sample(to, name, labels, value);
}

static void write_gauge(struct buffer *to, const char *name, const char *help, uint64_t value)
{
    metrics_heading(to, name, "gauge", help);
    metrics_sample(to, name, "", value);
}

static void write_histogram(struct buffer *to, const char *name, const char *label,
                            const char *choice, const struct histogram *histogram)
{
    AUTO_FREE char *labels = xprintf("%s=\"%s\"", label, choice);
    uint64_t count = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += histogram->counts[i];
        buffer_printf(to, PREFIX "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, labels, bounds_s[i],
                      count);
    }
    count += histogram->counts[HISTOGRAM_BUCKETS];
    buffer_printf(to, PREFIX "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, labels, count);
    buffer_printf(to, PREFIX "%s_sum{%s} %.6f\n", name, labels, histogram->sum_s);
    buffer_printf(to, PREFIX "%s_count{%s} %" PRIu64 "\n", name, labels, count);
}

static void write_server(struct core *core, struct buffer *to)
{
    AUTO_FREE char *labels =
        xprintf("version=\"" AIRLOCK_VERSION "\",runtime=\"%s\",isolation=\"%s\"",
                core_runtime_name(core), core_isolation_name(core));

    metrics_heading(to, "info", "gauge", "Always 1. Its labels describe the server.");
    metrics_sample(to, "info", labels, 1);
    write_gauge(to, "maintenance", "1 while the host is in maintenance.", maintenance_is_on(core));
}

static void write_operations(const struct metrics *metrics, struct buffer *to)
{
    metrics_heading(to, "create_duration_seconds", "histogram",
                    "From accepting a create until the sandbox runs.");
    for (enum pool_use use = 0; use < POOL_USE_COUNT; use++)
        write_histogram(to, "create_duration_seconds", "pool", pool_use_names[use],
                        &metrics->creates[use]);
    metrics_heading(to, "operation_duration_seconds", "histogram",
                    "From accepting an operation until it has succeeded.");
    for (enum operation_kind kind = 0; kind <= OPERATION_FORK; kind++)
        write_histogram(to, "operation_duration_seconds", "kind", operation_kind_name(kind),
                        &metrics->operations[kind]);
    metrics_heading(to, "operation_failures_total", "counter",
                    "Operations that began and did not succeed.");
    for (enum operation_kind kind = 0; kind <= OPERATION_FORK; kind++)
        metrics_labelled(to, "operation_failures_total", "kind", operation_kind_name(kind),
                         metrics->failed_operations[kind]);
}

static void write_sandboxes(struct core *core, struct buffer *to)
{
    struct quota promised = tenant_usage(core, NULL);
    uint64_t counts[SANDBOX_STATE_COUNT] = {0};

    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node)
        counts[sandbox_state(sandbox)]++;
    metrics_heading(to, "sandboxes", "gauge", "Sandboxes in each state.");
    for (enum sandbox_state state = 0; state < SANDBOX_STATE_COUNT; state++) {
        if (state != SANDBOX_DELETED)
            metrics_labelled(to, "sandboxes", "state", sandbox_state_name(state), counts[state]);
    }
    write_gauge(to, "checkpoints", "Checkpoints of all kinds.", list_count(&core->snapshots));
    write_gauge(to, "promised_vcpus", "Of all live sandboxes and builds.", promised.vcpu);
    write_gauge(to, "promised_memory_bytes", "What admission counts against the host's memory.",
                MIB(promised.memory_mib));
    write_gauge(to, "promised_disk_bytes", "What admission counts against the host's disk.",
                MIB(promised.disk_mib));
}

/* The names of tenants and templates have no character that a label would have to escape. */
static void write_pool_family(struct core *core, struct buffer *to, const char *name,
                              bool is_target)
{
    LIST_EACH (pool, &core->pools, struct pool, node) {
        const struct base *base = pool->base;
        const struct release *release = base->release;
        AUTO_FREE char *labels = xprintf(
            "template=\"%s%s%s\",release=\"%.12s\",vcpu=\"%u\",memory_mib=\"%u\",disk_mib=\"%u\"",
            release->tenant, *release->tenant ? "/" : "", release->name, release->digest,
            base->shape.vcpu, base->shape.memory_mib, base->shape.disk_mib);

        metrics_sample(to, name, labels, is_target ? pool->size : pool->count);
    }
}

static void write_pools(struct core *core, struct buffer *to)
{
    metrics_heading(to, "pool_depth", "gauge", "VMs that wait in a pool.");
    write_pool_family(core, to, "pool_depth", false);
    metrics_heading(to, "pool_target", "gauge", "VMs that a pool should hold.");
    write_pool_family(core, to, "pool_target", true);
}

static void write_decisions(const struct metrics *metrics, struct buffer *to)
{
    metrics_heading(to, "gateway_decisions_total", "counter", "What gateways have reported.");
    for (enum audit_decision decision = 0; decision < AUDIT_DROPPED; decision++)
        metrics_labelled(to, "gateway_decisions_total", "decision", audit_decision_names[decision],
                         metrics->decisions[decision]);
    metrics_heading(to, "gateway_unreported_total", "counter",
                    "Decisions that gateways had no room to report.");
    metrics_sample(to, "gateway_unreported_total", "", metrics->decisions[AUDIT_DROPPED]);
}

static void write_disk(struct core *core, struct buffer *to)
{
    struct statvfs filesystem;
    uint64_t disks = 0;
    uint64_t states = 0;
    uint64_t bases = 0;
    uint64_t images = 0;

    if (statvfs(".", &filesystem) == 0) {
        write_gauge(to, "disk_size_bytes", "Of the data directory's file system.",
                    filesystem.f_blocks * filesystem.f_frsize);
        write_gauge(to, "disk_available_bytes", "What the server may still write there.",
                    filesystem.f_bavail * filesystem.f_frsize);
    }
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node)
        disks += sandbox->vm ? vm_disk_usage(sandbox->record.id) : sandbox->kept_disk_size;
    LIST_EACH (saved, &core->states, struct saved, node)
        states += saved->size;
    LIST_EACH (base, &core->bases, struct base, node)
        bases += base->size;
    LIST_EACH (image, &core->images, struct image, node)
        images += image->size;

    metrics_heading(to, "disk_used_bytes", "gauge", "Blocks that files share count for each.");
    metrics_labelled(to, "disk_used_bytes", "use", "disks", disks);
    metrics_labelled(to, "disk_used_bytes", "use", "states", states);
    metrics_labelled(to, "disk_used_bytes", "use", "bases", bases);
    metrics_labelled(to, "disk_used_bytes", "use", "images", images);
    metrics_labelled(to, "disk_used_bytes", "use", "database",
                     file_usage(DATABASE_FILE) + file_usage(DATABASE_FILE "-wal"));
}

void metrics_write(struct core *core, struct buffer *to)
{
    write_server(core, to);
    write_operations(&core->metrics, to);
    write_sandboxes(core, to);
    write_pools(core, to);
    write_decisions(&core->metrics, to);
    write_disk(core, to);
}
