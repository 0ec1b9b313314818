/* process.Process. The agent finds a process by its pid or tag, so each call is one request. */
#include "api/common/process_strings.h"
#include "api/e2b/process_fields.h"
#include "api/e2b/process_input.h"
#include "api/e2b/process_stream.h"
#include "base/memory.h"
#include "core/query.h"

#define LIST_START "{\"processes\":["

struct process_call {
    struct rpc *rpc;
    struct query *query;
    bool has_listed_any;
};

static void on_drain(void *context)
{
    struct process_call *call = context;

    if (call->query)
        query_resume(call->query);
}

static void on_close(void *context)
{
    struct process_call *call = context;

    query_cancel(call->query);
    free(call);
}

static struct query *ask(struct rpc *rpc, const struct message *request,
                         const struct query_handler *handler, struct error *error)
{
    static const struct rpc_watcher watcher = {on_drain, on_close};

    struct sandbox *sandbox = rpc_sandbox(rpc, error);
    if (!sandbox)
        return NULL;

    struct process_call *call = NEW(struct process_call);
    call->rpc = rpc;
    rpc_watch(rpc, &watcher, call);
    call->query = query_start(sandbox, request, handler, call, error);
    return call->query;
}

/* Listing. Arguments can be long, so each process is passed on as it comes. */

static json_t *text_if_any(const char *text)
{
    return *text ? json_text(text) : NULL;
}

static json_t *process_to_json(const struct message *reply)
{
    json_t *arguments = process_arguments(reply);
    json_t *program = json_incref(json_array_get(arguments, 0));

    json_array_remove(arguments, 0);
    return json_pack("{sI so* s{so* so so so*}}", "pid", (json_int_t)reply->process.pid, "tag",
                     text_if_any(reply->process.tag), "config", "cmd", program, "args", arguments,
                     "envs", process_variables(reply), "cwd", text_if_any(reply->process.cwd));
}

static void on_listed(void *owner, const struct message *reply)
{
    struct process_call *call = owner;
    AUTO_JSON json_t *process = process_to_json(reply);
    AUTO_FREE char *text = json_dumps(process, JSON_COMPACT);

    CHECK(text);
    AUTO_FREE char *piece = xprintf("%s%s", call->has_listed_any ? "," : LIST_START, text);
    call->has_listed_any = true;
    if (!rpc_reply_piece(call->rpc, span_of_text(piece)))
        query_pause(call->query);
}

static void on_list_done(void *owner, const struct error *error)
{
    struct process_call *call = owner;

    call->query = NULL;
    if (error) {
        rpc_fail(call->rpc, error);
        return;
    }
    rpc_reply_piece(call->rpc, span_of_text(call->has_listed_any ? "]}" : LIST_START "]}"));
    rpc_end(call->rpc);
}

static int list(struct rpc *rpc, struct error *error)
{
    static const struct query_handler handler = {.on_reply = on_listed, .on_done = on_list_done};

    return ask(rpc, &(struct message){MESSAGE_PROCESSES}, &handler, error) ? 0 : -1;
}

/* Steering. */

static void on_steered(void *owner, const struct error *error)
{
    struct process_call *call = owner;

    call->query = NULL;
    if (error)
        process_fail(call->rpc, error);
    else
        rpc_reply(call->rpc, NULL);
}

static struct query *steer(struct rpc *rpc, const struct message *request, struct error *error)
{
    static const struct query_handler handler = {.on_done = on_steered};

    return ask(rpc, request, &handler, error);
}

static int update(struct rpc *rpc, struct error *error)
{
    struct message request;

    if (process_read_update(rpc->request, &request, error) < 0)
        return -1;
    return steer(rpc, &request, error) ? 0 : -1;
}

static int send_signal(struct rpc *rpc, struct error *error)
{
    struct message request;

    if (process_read_signal(rpc->request, &request, error) < 0)
        return -1;
    return steer(rpc, &request, error) ? 0 : -1;
}

static int write_input(struct rpc *rpc, const struct message *request, struct span bytes,
                       struct error *error)
{
    struct query *query = steer(rpc, request, error);
    if (!query)
        return -1;

    query_write(query, bytes);
    query_write_end(query);
    return 0;
}

static int send_input(struct rpc *rpc, struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct message request;

    if (process_read_input(rpc->request, &request, &bytes, error) < 0 ||
        write_input(rpc, &request, buffer_span(&bytes), error) < 0)
        return -1;
    /* The process may take long to read, and this is one more copy of it all. */
    json_object_clear(rpc->request);
    return 0;
}

static int close_stdin(struct rpc *rpc, struct error *error)
{
    struct message request = {MESSAGE_INPUT, .input.closes = true};

    if (process_read_selector(rpc->request, &request.input.process, error) < 0)
        return -1;
    return write_input(rpc, &request, span_of("", 0), error);
}

static int serve(struct call *call, struct error *error)
{
    static const struct rpc_method methods[] = {
        {"Start", process_stream_start, PROCESS_KEEPALIVE},
        {"Connect", process_stream_connect, PROCESS_KEEPALIVE},
        {"List", list},
        {"Update", update},
        {"SendSignal", send_signal},
        {"SendInput", send_input},
        {"CloseStdin", close_stdin},
        {0},
    };

    return rpc_dispatch(call, methods, error);
}

static int serve_input_stream(struct call *call, struct error *error)
{
    static const struct rpc_method method = {"StreamInput", process_input_stream,
                                             .takes_stream = true};

    return rpc_serve(call, &method, error);
}

const struct route envd_process_routes[] = {
    {"POST", "/process.Process/StreamInput", serve_input_stream},
    {"POST", "/process.Process/{method}", serve, BODY_BYTES, .body_max = PROCESS_MESSAGE_MAX},
    {0},
};
