#include "core/usage.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/lifecycle.h"
#include "core/query.h"

/* A sample takes two readings, and the first one should not keep a client waiting. */
#define FIRST_INTERVAL_MS 1000

struct usage {
    struct core *core;
    struct list node;
    char sandbox_id[ID_SIZE];
    uint32_t vcpu;
    uv_timer_t timer;
    struct query *query;
    int64_t read_ms; /* monotonic; 0 if there is no reading to compare with */
    uint64_t read_cpu_us;
    size_t taken; /* ever */
    struct usage_sample samples[USAGE_SAMPLES_MAX];
};

static void tell_idle_rules(const struct usage *usage, bool is_busy)
{
    struct sandbox *sandbox = sandbox_lookup(usage->core, usage->sandbox_id);

    if (sandbox && sandbox->record.state == SANDBOX_RUNNING)
        idle_note_guest(sandbox, is_busy);
}

static void on_reading(void *owner, const struct message *reading)
{
    struct usage *usage = owner;
    int64_t now_ms = clock_monotonic_ms();

    /* A reboot or a rollback turns the guest's counter back. */
    if (usage->read_ms && now_ms > usage->read_ms && reading->usage.cpu_us >= usage->read_cpu_us) {
        double busy_ms = (double)(reading->usage.cpu_us - usage->read_cpu_us) / 1000;
        double offered_ms = (double)(now_ms - usage->read_ms) * usage->vcpu;

        usage->samples[usage->taken++ % USAGE_SAMPLES_MAX] = (struct usage_sample){
            .taken_ms = clock_wall_ms(),
            .cpu_percent = 100 * LESSER(busy_ms / offered_ms, 1.0),
            .memory_total = reading->usage.memory_total,
            .memory_used = reading->usage.memory_used,
            .memory_cached = reading->usage.memory_cached,
            .disk_total = reading->usage.disk_total,
            .disk_used = reading->usage.disk_used,
        };
        tell_idle_rules(usage, busy_ms >= GUEST_BUSY_CPUS * (double)(now_ms - usage->read_ms));
    }
    usage->read_ms = now_ms;
    usage->read_cpu_us = reading->usage.cpu_us;
}

static void take_reading(uv_timer_t *timer);

static void on_done(void *owner, const struct error *error)
{
    struct usage *usage = owner;

    /* A guest that does not answer may have too much to do. */
    if (TAKE(usage->query) && error)
        tell_idle_rules(usage, true);
    if (error)
        usage->read_ms = 0;
    uv_timer_start(&usage->timer, take_reading,
                   usage->taken || error ? USAGE_INTERVAL_MS : FIRST_INTERVAL_MS, 0);
}

static void free_usage(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct usage, timer));
}

static void forget(struct usage *usage)
{
    list_remove(&usage->node);
    query_cancel(usage->query);
    uv_close((uv_handle_t *)&usage->timer, free_usage);
}

static void take_reading(uv_timer_t *timer)
{
    static const struct query_handler handler = {.on_reply = on_reading, .on_done = on_done};
    struct usage *usage = CONTAINER_OF(timer, struct usage, timer);
    struct sandbox *sandbox = sandbox_lookup(usage->core, usage->sandbox_id);
    struct error error = {0};

    if (!sandbox) {
        forget(usage);
        return;
    }
    usage->vcpu = sandbox->record.shape.vcpu;
    if (sandbox->record.state == SANDBOX_RUNNING)
        usage->query =
            query_start(sandbox, &(struct message){MESSAGE_GET_USAGE}, &handler, usage, &error);
    if (!usage->query)
        on_done(usage, &error);
}

const struct usage *usage_watch(const struct sandbox *sandbox)
{
    static struct usage nothing;
    struct core *core = sandbox->core;

    LIST_EACH (usage, &core->usages, struct usage, node) {
        if (text_equal(usage->sandbox_id, sandbox->record.id))
            return usage;
    }
    if (core->stopping)
        return &nothing;

    struct usage *usage = NEW(struct usage);
    usage->core = core;
    text_copy(usage->sandbox_id, sizeof(usage->sandbox_id), sandbox->record.id);
    list_append(&core->usages, &usage->node);
    uv_timer_init(core->loop, &usage->timer);
    uv_timer_start(&usage->timer, take_reading, FIRST_INTERVAL_MS, 0);
    return usage;
}

size_t usage_count(const struct usage *usage)
{
    return LESSER(usage->taken, USAGE_SAMPLES_MAX);
}

const struct usage_sample *usage_sample(const struct usage *usage, size_t index)
{
    CHECK(index < usage_count(usage));
    return &usage->samples[(usage->taken - usage_count(usage) + index) % USAGE_SAMPLES_MAX];
}

void usages_close(struct core *core)
{
    LIST_EACH (usage, &core->usages, struct usage, node)
        forget(usage);
}
