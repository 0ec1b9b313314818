/* What sandboxes use of their CPU, memory and disk. */
#include "api/e2b/control.h"
#include "base/memory.h"
#include "core/usage.h"

#define SANDBOXES_ASKED_MAX 100

static json_t *metric_of(const struct sandbox *sandbox, const struct usage_sample *sample)
{
    // clang-format off
    return json_pack("{so sI si sf so so so so so}",
                     "timestamp", json_time(sample->taken_ms),
                     "timestampUnix", (json_int_t)(sample->taken_ms / 1000),
                     "cpuCount", (int)sandbox->record.shape.vcpu,
                     "cpuUsedPct", (int)(sample->cpu_percent * 100) / 100.0,
                     "memUsed", json_unsigned(sample->memory_used),
                     "memTotal", json_unsigned(sample->memory_total),
                     "memCache", json_unsigned(sample->memory_cached),
                     "diskUsed", json_unsigned(sample->disk_used),
                     "diskTotal", json_unsigned(sample->disk_total));
    // clang-format on
}

static int get_history(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox(call, error);
    uint64_t first_second = 0;
    uint64_t last_second = INT64_MAX;

    if (!sandbox || call_query_number(call, "start", 0, INT64_MAX, &first_second, error) < 0 ||
        call_query_number(call, "end", 0, INT64_MAX, &last_second, error) < 0)
        return -1;

    const struct usage *usage = usage_watch(sandbox);
    json_t *metrics = json_array();
    for (size_t i = 0; i < usage_count(usage); i++) {
        const struct usage_sample *sample = usage_sample(usage, i);
        uint64_t second = (uint64_t)sample->taken_ms / 1000;

        if (second >= first_second && second <= last_second)
            json_array_append_new(metrics, metric_of(sandbox, sample));
    }
    return call_reply(call, 200, metrics);
}

static void add_latest(json_t *metrics, const char *id, const struct sandbox *sandbox)
{
    const struct usage *usage = usage_watch(sandbox);
    size_t count = usage_count(usage);

    if (count > 0)
        json_object_set_new(metrics, id, metric_of(sandbox, usage_sample(usage, count - 1)));
}

/* A sandbox that is unknown, or has no sample yet, is left out. */
static int get_latest(struct call *call, struct error *error)
{
    const struct http_target *target = http_request_target(call->exchange);
    AUTO_JSON json_t *metrics = json_object();
    size_t asked = 0;

    for (size_t i = 0; i < target->parameter_count; i++) {
        AUTO_FREE char *ids = xstrdup(target->parameters[i].value);

        if (strcmp(target->parameters[i].name, "sandbox_ids") != 0)
            continue;
        for (char *rest = ids; rest && asked++ < SANDBOXES_ASKED_MAX;) {
            const char *id = strsep(&rest, ",");
            struct sandbox *sandbox = e2b_sandbox_named(call, id, error);

            if (sandbox)
                add_latest(metrics, id, sandbox);
        }
    }
    if (asked == 0 || asked > SANDBOXES_ASKED_MAX)
        return FAIL(error, ERROR_INVALID, "`sandbox_ids` must list 1 to %d sandboxes",
                    SANDBOXES_ASKED_MAX);
    return call_reply(call, 200, json_pack("{sO}", "sandboxes", metrics));
}

const struct route e2b_metric_routes[] = {
    {"GET", "/sandboxes/metrics", get_latest},
    {"GET", "/sandboxes/{sandbox_id}/metrics", get_history},
    {0},
};
