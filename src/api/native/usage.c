/* What sandboxes use now, and have used lately, of their CPU, memory, disk and network. */
#include "core/usage.h"

#include "api/common/inquiry.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"

/* For a request about several sandboxes. */
#define SANDBOXES_ASKED_MAX 100
#define SAMPLES_OF_EACH_MAX 60
#define CPU_PERIOD_US 100000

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

static int reply_with_stats(struct inquiry *inquiry, const struct message *reply,
                            struct error *error)
{
    struct sandbox *sandbox = call_sandbox(inquiry->call, error);
    if (!sandbox)
        return -1;

    const struct egress_message *gateway = egress_counters(sandbox);
    const struct egress_message traffic = gateway ? *gateway : (struct egress_message){0};
    const struct {
        const char *name;
        uint64_t value;
    } measures[] = {
        {"memory_max", reply->usage.memory_total},
        {"memory_current", reply->usage.memory_used},
        {"pids_max", reply->usage.pids_max},
        {"pids_current", reply->usage.pids_used},
        {"cpu_usage_usec", reply->usage.cpu_us},
        {"network_tx_bytes", reply->usage.network_sent},
        {"network_rx_bytes", reply->usage.network_received},
        {"tcp_active_connections", traffic.counters.tcp_active},
        {"tcp_total_connections", traffic.counters.tcp_total},
        {"tcp_denied_connections", traffic.counters.tcp_denied},
        {"udp_active_mappings", traffic.counters.udp_active},
        {"bytes_forwarded", traffic.counters.bytes_forwarded},
    };
    uint32_t vcpu = shape_or(sandbox->record.requested, sandbox->record.shape).vcpu;
    uint32_t quota_us = LESSER(vcpu, sandbox->record.shape.vcpu) * CPU_PERIOD_US;
    json_t *stats = json_pack("{ss so sb}", "sandbox_id", sandbox->record.id, "cpu_max",
                              json_sprintf("%u %u", quota_us, CPU_PERIOD_US),
                              "net_gateway_reachable", gateway != NULL);
    for (size_t i = 0; i < ARRAY_SIZE(measures); i++)
        json_object_set_new(stats, measures[i].name, json_unsigned(measures[i].value));
    return call_reply(inquiry->call, 200, stats);
}

static void unreachable_is_conflict(struct error *error)
{
    if (error->code == ERROR_UNAVAILABLE)
        error->code = ERROR_CONFLICT;
}

static int get_stats(struct call *call, struct error *error)
{
    static const struct inquiry_handler handler = {reply_with_stats,
                                                   .on_failure = unreachable_is_conflict};

    return inquiry_start(call, &(struct message){MESSAGE_GET_USAGE}, &handler, error);
}

const struct route usage_routes[] = {
    {"GET", "/v1/sandboxes/{sandbox_id}/stats", get_stats},
    {"GET", "/v1/sandboxes/{sandbox_id}/usage", get_usage},
    {"GET", "/v1/usage", list_usage},
    {0},
};
