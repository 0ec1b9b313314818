/* Processes and statistics. The guest knows how a process is doing, the store what it runs. */
#include <signal.h>

#include "api/common/fields.h"
#include "api/common/inquiry.h"
#include "api/native/client_frame.h"
#include "api/native/page.h"
#include "api/native/relay.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"

#define CPU_PERIOD_US 100000

struct running_process {
    char id[PROCESS_ID_MAX + 1];
    uint32_t pid;
};

static json_t *process_to_json(struct call *call, const char *id, uint32_t pid, struct error *error)
{
    AUTO_COMMAND struct command command = {0};

    if (store_get_command(call->core->store, call_parameter(call, "sandbox_id"), id, &command,
                          error) < 0)
        return NULL;
    return json_pack("{so sI so so so sn}", "process_id", json_text(id), "pid", (json_int_t)pid,
                     "command", command.arguments ? json_incref(command.arguments) : json_array(),
                     "cwd", json_text(command.cwd), "user", json_text(command.user), "tag");
}

static int gather_process(struct inquiry *inquiry, const struct message *reply, struct error *error)
{
    struct running_process process = {.pid = reply->process.pid};

    text_copy(process.id, sizeof(process.id), reply->process.id);
    return inquiry_gather(inquiry, span_of(&process, sizeof(process)), error);
}

static int compare_processes(const void *a, const void *b)
{
    return strcmp(((const struct running_process *)a)->id, ((const struct running_process *)b)->id);
}

static int reply_with_page(struct call *call, struct running_process *processes, size_t count,
                           struct error *error)
{
    AUTO_JSON json_t *data = json_array();
    const char *last_id = NULL;
    size_t bytes = 0;
    struct page page;

    if (page_read(call, &page, error) < 0)
        return -1;
    if (count > 0)
        qsort(processes, count, sizeof(*processes), compare_processes);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(processes[i].id, page.after) <= 0)
            continue;
        if (json_array_size(data) == (size_t)page.limit || bytes >= PAGE_BYTES_MAX)
            return page_reply(call, TAKE(data), last_id);

        json_t *process = process_to_json(call, processes[i].id, processes[i].pid, error);
        if (!process)
            return -1;
        bytes += json_dumpb(process, NULL, 0, JSON_COMPACT);
        json_array_append_new(data, process);
        last_id = processes[i].id;
    }
    return page_reply(call, TAKE(data), NULL);
}

static void reply_with_processes(struct inquiry *inquiry)
{
    struct error error;

    if (reply_with_page(inquiry->call, (struct running_process *)inquiry->gathered.storage,
                        inquiry->gathered.length / sizeof(struct running_process), &error) < 0)
        call_fail(inquiry->call, &error);
}

static int list_processes(struct call *call, struct error *error)
{
    static const struct inquiry_handler handler = {gather_process, reply_with_processes};
    struct page page;

    if (page_read(call, &page, error) < 0)
        return -1;
    return inquiry_start(call, &(struct message){MESSAGE_PROCESSES}, &handler, error);
}

static const char *read_process_id(const struct call *call, struct error *error)
{
    const char *id = call_parameter(call, "process_id");

    if (strlen(id) <= PROCESS_ID_MAX)
        return id;
    error_set(error, ERROR_INVALID, "a process id has at most %d bytes", PROCESS_ID_MAX);
    return NULL;
}

static int reply_with_process(struct inquiry *inquiry, const struct message *reply,
                              struct error *error)
{
    struct call *call = inquiry->call;

    json_t *json =
        process_to_json(call, call_parameter(call, "process_id"), reply->process.pid, error);
    if (!json)
        return -1;
    if (reply->process.status) {
        json_object_set_new(json, "state", json_string("exited"));
        json_object_set_new(json, "exit_code", json_integer(reply->process.code));
        json_object_set_new(json, "exit_status",
                            json_string(exit_status_name(reply->process.status)));
        json_object_set_new(json, "ended_at", json_time(reply->process.ended_ms));
        if (reply->process.signal)
            json_object_set_new(json, "signal", json_integer(reply->process.signal));
    }
    return call_reply(call, 200, json);
}

static int get_process(struct call *call, struct error *error)
{
    static const struct inquiry_handler handler = {reply_with_process};
    struct message request = {MESSAGE_GET_PROCESS, .target = {read_process_id(call, error)}};

    return request.target.id ? inquiry_start(call, &request, &handler, error) : -1;
}

static void reply_ok(struct inquiry *inquiry)
{
    call_reply(inquiry->call, 200, json_pack("{sb}", "ok", true));
}

static int send_signal(struct call *call, uint32_t number, bool whole_tree, struct error *error)
{
    static const struct inquiry_handler handler = {.on_success = reply_ok};
    struct message request = {MESSAGE_SIGNAL,
                              .signal = {read_process_id(call, error), number, whole_tree}};

    return request.signal.id ? inquiry_start(call, &request, &handler, error) : -1;
}

static int kill_process(struct call *call, struct error *error)
{
    return send_signal(call, SIGKILL, true, error);
}

static int signal_process(struct call *call, struct error *error)
{
    int64_t number = 0;

    if (field_require(call->body, "signal", error) < 0 ||
        field_integer(call->body, "signal", 1, SIGNAL_NUMBER_MAX, &number, error) < 0)
        return -1;
    return send_signal(call, (uint32_t)number, false, error);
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

const struct route process_routes[] = {
    {"GET", "/v1/sandboxes/{sandbox_id}/processes", list_processes},
    {"GET", "/v1/sandboxes/{sandbox_id}/processes/{process_id}", get_process},
    {"POST", "/v1/sandboxes/{sandbox_id}/processes/{process_id}:kill", kill_process},
    {"POST", "/v1/sandboxes/{sandbox_id}/processes/{process_id}:signal", signal_process, BODY_JSON},
    {"GET", "/v1/sandboxes/{sandbox_id}/stats", get_stats},
    {0},
};
