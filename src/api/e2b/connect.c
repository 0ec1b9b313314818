#include "api/e2b/connect.h"

#include "api/common/body.h"
#include "base/handle.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#define UNARY_TYPE "application/json"
#define STREAM_TYPE "application/connect+json"

struct rpc_state {
    struct rpc rpc;
    bool is_stream;
    bool takes_stream;
    bool has_begun; /* the reply's head has been sent */
    bool has_ended;
    bool is_blocked;
    char user[ENVD_USER_SIZE];
    const struct rpc_watcher *watcher;
    void *context;

    uv_timer_t timer;     /* for whichever of the next two comes first */
    uint64_t deadline_ms; /* in the loop's time; UINT64_MAX for none */
    uint64_t keepalive_due_ms;
    int64_t keepalive_interval_ms;
    const char *keepalive;
};

static struct rpc_state *state_of(struct rpc *rpc)
{
    return CONTAINER_OF(rpc, struct rpc_state, rpc);
}

/* Deadlines and keep-alives. */

static void on_timer(uv_timer_t *timer);

static void arm_timer(struct rpc_state *state)
{
    uint64_t due_ms = LESSER(state->deadline_ms, state->keepalive_due_ms);
    uint64_t now_ms = uv_now(state->timer.loop);

    if (due_ms != UINT64_MAX)
        uv_timer_start(&state->timer, on_timer, GREATER(due_ms, now_ms) - now_ms, 0);
}

static void postpone_keepalive(struct rpc_state *state)
{
    state->keepalive_due_ms = uv_now(state->timer.loop) + (uint64_t)state->keepalive_interval_ms;
    arm_timer(state);
}

static void on_timer(uv_timer_t *timer)
{
    struct rpc_state *state = timer->data;

    if (uv_now(timer->loop) >= state->deadline_ms)
        rpc_time_out(&state->rpc);
    else if (state->is_blocked)
        postpone_keepalive(state);
    else
        rpc_send_text(&state->rpc, span_of_text(state->keepalive));
}

/* Replies. */

static bool write_content(struct rpc_state *state, struct span content)
{
    struct http_exchange *exchange = state->rpc.call->exchange;

    if (state->has_ended)
        return false;
    if (!state->has_begun) {
        state->has_begun = true;
        http_reply_field(exchange, "Cache-Control", "no-store");
        /* Asks a reverse proxy to pass each message on at once. */
        http_reply_field(exchange, "X-Accel-Buffering", "no");
        http_stream_start(exchange, 200, state->is_stream ? STREAM_TYPE : UNARY_TYPE,
                          HTTP_LENGTH_UNKNOWN);
        if (state->is_stream)
            http_stream_be_patient(exchange);
    }
    state->is_blocked = !http_stream_write(exchange, content);
    return !state->is_blocked;
}

static bool write_frame(struct rpc_state *state, enum connect_frame_kind kind, struct span payload)
{
    AUTO_BUFFER struct buffer frame = {0};

    connect_frame_encode(&frame, kind, payload);
    return write_content(state, buffer_span(&frame));
}

/* False if the reply had ended before. */
static bool mark_ended(struct rpc_state *state)
{
    bool was_open = !state->has_ended;

    state->has_ended = true;
    uv_timer_stop(&state->timer);
    return was_open;
}

/* Takes over `message`. */
static char *to_text(json_t *message)
{
    char *text = message ? json_dumps(message, JSON_COMPACT) : xstrdup("{}");

    CHECK(text);
    json_decref(message);
    return text;
}

static int reply_whole(struct rpc_state *state, int status, struct span text)
{
    struct http_exchange *exchange = state->rpc.call->exchange;

    if (mark_ended(state)) {
        http_reply_field(exchange, "Cache-Control", "no-store");
        http_reply(exchange, status, UNARY_TYPE, text);
    }
    return 0;
}

int rpc_reply_text(struct rpc *rpc, struct span message)
{
    return reply_whole(state_of(rpc), 200, message);
}

int rpc_reply(struct rpc *rpc, json_t *message)
{
    AUTO_FREE char *text = to_text(message);

    return rpc_reply_text(rpc, span_of_text(text));
}

bool rpc_reply_piece(struct rpc *rpc, struct span piece)
{
    return write_content(state_of(rpc), piece);
}

bool rpc_send_text(struct rpc *rpc, struct span message)
{
    struct rpc_state *state = state_of(rpc);

    if (!state->has_ended)
        postpone_keepalive(state);
    return write_frame(state, CONNECT_MESSAGE, message);
}

bool rpc_send(struct rpc *rpc, json_t *message)
{
    AUTO_FREE char *text = to_text(message);

    return rpc_send_text(rpc, span_of_text(text));
}

static void end_with(struct rpc_state *state, const char *trailer)
{
    if (state->is_stream)
        write_frame(state, CONNECT_END_OF_STREAM, span_of_text(trailer));
    if (mark_ended(state))
        http_stream_end(state->rpc.call->exchange);
}

void rpc_end(struct rpc *rpc)
{
    end_with(state_of(rpc), "{}");
}

/* Failures. */

static void drop_connection(struct rpc_state *state)
{
    if (mark_ended(state))
        http_abort(state->rpc.call->exchange);
}

void rpc_fail_as(struct rpc *rpc, enum connect_code code, const struct error *error)
{
    struct rpc_state *state = state_of(rpc);
    json_t *failure =
        json_pack("{ss so}", "code", connect_code_name(code), "message", json_text(error->message));
    AUTO_FREE char *text =
        to_text(state->is_stream ? json_pack("{so}", "error", failure) : failure);

    if (error->code == ERROR_INTERNAL && !state->has_ended)
        log_error("request %s failed: %s", rpc->call->request_id, error->message);
    /* Clients read a stream's error only from its last frame, and only under the status 200. */
    if (state->is_stream)
        end_with(state, text);
    else if (state->has_begun)
        drop_connection(state);
    else
        reply_whole(state, connect_code_status(code), span_of_text(text));
}

void rpc_fail(struct rpc *rpc, const struct error *error)
{
    struct error away;

    if (!e2b_sandbox_is_away(rpc->call, error)) {
        rpc_fail_as(rpc, connect_code_of(error->code), error);
    } else if (state_of(rpc)->has_begun) {
        drop_connection(state_of(rpc));
    } else {
        error_set(&away, ERROR_UNAVAILABLE, "The sandbox was not found");
        rpc_fail_as(rpc, CONNECT_UNAVAILABLE, &away);
    }
}

void rpc_time_out(struct rpc *rpc)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the call timed out after %lld ms",
              (long long)rpc->timeout_ms);
    rpc_fail_as(rpc, CONNECT_DEADLINE_EXCEEDED, &error);
}

/* The life of an rpc. */

struct sandbox *rpc_sandbox(const struct rpc *rpc, struct error *error)
{
    return call_sandbox(rpc->call, error);
}

void rpc_watch(struct rpc *rpc, const struct rpc_watcher *watcher, void *context)
{
    state_of(rpc)->watcher = watcher;
    state_of(rpc)->context = context;
}

static void on_drain(void *context)
{
    struct rpc_state *state = context;

    state->is_blocked = false;
    if (state->watcher && state->watcher->on_drain)
        state->watcher->on_drain(state->context);
}

static void on_body(void *context, struct span content)
{
    struct rpc_state *state = context;

    state->watcher->on_body(state->context, content);
}

static void on_body_end(void *context)
{
    struct rpc_state *state = context;

    state->watcher->on_body_end(state->context);
}

static void on_interrupt(void *context)
{
    struct rpc_state *state = context;
    struct error error;

    /* While a body arrives there are other causes too, which the server's own refusal names. */
    if (state->takes_stream)
        return;
    error_set(&error, ERROR_UNAVAILABLE, "the server is stopping");
    rpc_fail_as(&state->rpc, CONNECT_UNAVAILABLE, &error);
}

static void on_close(void *context)
{
    struct rpc_state *state = context;

    mark_ended(state);
    if (state->watcher)
        state->watcher->on_close(state->context);
    json_decref(state->rpc.request);
    uv_close((uv_handle_t *)&state->timer, handle_free_owner);
}

static bool has_type(const struct call *call, const char *type)
{
    return http_head_lists(http_request_head(call->exchange), "Content-Type", type);
}

static struct rpc_state *open_state(struct call *call, bool is_stream)
{
    static const struct call_watcher watcher = {
        .on_body = on_body,
        .on_body_end = on_body_end,
        .on_drain = on_drain,
        .on_interrupt = on_interrupt,
        .on_close = on_close,
    };
    struct rpc_state *state = NEW(struct rpc_state);

    state->rpc = (struct rpc){.call = call, .user = state->user};
    state->is_stream = is_stream;
    state->deadline_ms = UINT64_MAX;
    state->keepalive_due_ms = UINT64_MAX;
    uv_timer_init(call->core->loop, &state->timer);
    state->timer.data = state;
    call_watch(call, &watcher, state);
    return state;
}

static int read_head(struct rpc_state *state, struct error *error)
{
    struct rpc *rpc = &state->rpc;

    if (connect_parse_timeout(call_header(rpc->call, "Connect-Timeout-Ms"), &rpc->timeout_ms,
                              error) < 0 ||
        connect_parse_keepalive(call_header(rpc->call, "Keepalive-Ping-Interval"),
                                &state->keepalive_interval_ms, error) < 0 ||
        envd_user(rpc->call, state->user, error) < 0)
        return -1;
    if (rpc->timeout_ms > 0)
        state->deadline_ms = uv_now(state->timer.loop) + (uint64_t)rpc->timeout_ms;
    arm_timer(state);
    return 0;
}

static int read_request(struct rpc_state *state, struct error *error)
{
    struct span message = http_body_collected(state->rpc.call->exchange);

    if (state->is_stream && connect_frame_decode_request(message, &message, error) < 0)
        return -1;
    return body_parse(message, &state->rpc.request, error);
}

/* The protocol prescribes this status, which E2B's other routes never give. */
static int refuse_media_type(struct call *call, const char *wanted)
{
    json_t *advice =
        json_sprintf("only Connect with JSON is supported: send \"Content-Type: %s\"", wanted);

    return call_reply(call, 415, json_pack("{si so}", "code", 415, "message", advice));
}

int rpc_serve(struct call *call, const struct rpc_method *method, struct error *error)
{
    bool is_stream = method->keepalive || method->takes_stream;
    const char *type = is_stream ? STREAM_TYPE : UNARY_TYPE;

    if (!has_type(call, type))
        return refuse_media_type(call, type);

    struct rpc_state *state = open_state(call, is_stream);
    state->keepalive = method->keepalive;
    state->takes_stream = method->takes_stream;
    if (read_head(state, error) < 0 || (!method->takes_stream && read_request(state, error) < 0) ||
        method->serve(&state->rpc, error) < 0)
        rpc_fail(&state->rpc, error);
    return 0;
}

int rpc_dispatch(struct call *call, const struct rpc_method *methods, struct error *error)
{
    const char *name = call_parameter(call, "method");

    for (const struct rpc_method *method = methods; method->name; method++) {
        if (text_equal(method->name, name))
            return rpc_serve(call, method, error);
    }
    error_set(error, ERROR_NOT_FOUND, "the method %s is not supported", name);
    rpc_fail_as(&open_state(call, has_type(call, STREAM_TYPE))->rpc, CONNECT_UNIMPLEMENTED, error);
    return 0;
}
