/* What sandboxes have used lately of their CPU, memory and disk. */
#include "core/usage.h"

#include "api/common/call.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"

/* For a request about several sandboxes. */
#define SANDBOXES_ASKED_MAX 100
#define SAMPLES_OF_EACH_MAX 60

static json_t *sample_to_json(const struct usage_sample *sample)
{
    // clang-format off
    return json_pack("{so sf so so so so so}",
                     "time", json_time(sample->taken_ms),
                     "cpu_percent", (int)(sample->cpu_percent * 100) / 100.0,
                     "memory_used_bytes", json_unsigned(sample->memory_used),
                     "memory_cached_bytes", json_unsigned(sample->memory_cached),
                     "memory_total_bytes", json_unsigned(sample->memory_total),
                     "disk_used_bytes", json_unsigned(sample->disk_used),
                     "disk_total_bytes", json_unsigned(sample->disk_total));
    // clang-format on
}

static json_t *usage_to_json(const struct sandbox *sandbox, size_t last)
{
    const struct usage *usage = usage_watch(sandbox);
    size_t count = usage_count(usage);
    json_t *samples = json_array();

    for (size_t i = count - LESSER(last, count); i < count; i++)
        json_array_append_new(samples, sample_to_json(usage_sample(usage, i)));
    return json_pack("{ss so}", "sandbox_id", sandbox->record.id, "samples", samples);
}

static int get_usage(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);
    uint64_t last = USAGE_SAMPLES_MAX;

    if (!sandbox || call_query_number(call, "last", 1, USAGE_SAMPLES_MAX, &last, error) < 0)
        return -1;
    return call_reply(call, 200, usage_to_json(sandbox, last));
}

/* One that has just been deleted must not cost a client the others, so it is left out. */
static int list_usage(struct call *call, struct error *error)
{
    const char *list = call_query(call, "sandbox_ids");
    AUTO_FREE char *ids = xstrdup(list ? list : "");
    AUTO_JSON json_t *data = json_array();
    size_t asked = 0;
    uint64_t last = SAMPLES_OF_EACH_MAX;

    if (call_query_number(call, "last", 1, SAMPLES_OF_EACH_MAX, &last, error) < 0)
        return -1;
    for (char *rest = ids; rest;) {
        char *id = strsep(&rest, ",");

        if (++asked > SANDBOXES_ASKED_MAX || !id_is_valid(id, SANDBOX_ID_PREFIX))
            return FAIL(error, ERROR_INVALID,
                        "`sandbox_ids` must be 1 to %d ids of sandboxes, with commas between",
                        SANDBOXES_ASKED_MAX);

        const struct sandbox *sandbox =
            sandbox_find(call->core, call->tenant, text_make_lower(id), error);
        if (sandbox)
            json_array_append_new(data, usage_to_json(sandbox, last));
    }
    return call_reply(call, 200, json_pack("{sO}", "data", data));
}

const struct route usage_routes[] = {
    {"GET", "/v1/sandboxes/{sandbox_id}/usage", get_usage},
    {"GET", "/v1/usage", list_usage},
    {0},
};
