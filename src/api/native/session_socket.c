#include "api/native/session_socket.h"

#include "api/native/client_frame.h"
#include "api/native/port_socket.h"
#include "api/native/relay.h"
#include "base/handle.h"
#include "base/memory.h"
#include "core/input.h"

/* Frames taken from a client that reads none of the answers. A few let its signals through. */
#define UNREAD_ANSWERS_MAX 256
/* An exit can overtake the answer to the very frame that caused it, and waits this long for it. */
#define LAST_ANSWERS_MS 5000

struct session_socket {
    struct relay relay;
    uv_timer_t deadline; /* for the first frame, and later for the last answers */
    uint64_t last_event_id;
    bool is_anonymous;
    bool has_terminal;
    struct input *input; /* once attached */
    size_t answers_due;
    bool has_exited;
    bool input_is_full;
    unsigned unread_answers;
};

static unsigned anonymous_sockets;

static void set_anonymous(struct session_socket *socket, bool is_anonymous)
{
    anonymous_sockets += is_anonymous - socket->is_anonymous;
    socket->is_anonymous = is_anonymous;
}

static void update_flow(struct session_socket *socket)
{
    if (socket->relay.has_ended)
        return;
    if (socket->input_is_full || socket->unread_answers >= UNREAD_ANSWERS_MAX)
        http_body_pause(socket->relay.call->exchange);
    else
        http_body_resume(socket->relay.call->exchange);
}

static void refuse_as_invalid(struct session_socket *socket, const char *code, const char *message)
{
    struct error error;

    error_set(&error, ERROR_INVALID, "%s", message);
    relay_refuse(&socket->relay, code, &error);
}

/* The stream goes on; `seq` says which of the client's frames had no effect. */
static void reject_frame(struct session_socket *socket, int64_t seq, const char *code,
                         const struct error *error)
{
    json_t *frame = relay_error_frame(code, error);

    json_object_set_new(frame, "seq", json_integer(seq));
    relay_send(&socket->relay, frame);
}

static void acknowledge(struct session_socket *socket, const char *type, int64_t seq)
{
    relay_send(&socket->relay, json_pack("{ss sI}", "type", type, "seq", (json_int_t)seq));
}

static void answer(struct session_socket *socket, const struct input_item *item,
                   const struct error *error)
{
    int64_t seq = (int64_t)item->tag;

    /* A resize has no answer, and fails only when the process is gone, which the client hears. */
    if (item->kind == INPUT_RESIZE)
        return;
    if (!error)
        acknowledge(socket, item->kind == INPUT_BYTES ? "input_accepted" : "control_accepted", seq);
    else if (item->kind == INPUT_SIGNAL || error_spell(error->code).retryable)
        reject_frame(socket, seq, "backend_stream_error", error);
    else
        reject_frame(socket, seq, "input_not_supported", error);
}

static void on_input_done(void *owner, const struct input_item *item, const struct error *error)
{
    struct session_socket *socket = owner;

    answer(socket, item, error);
    if (--socket->answers_due == 0 && socket->has_exited)
        relay_report_exit(&socket->relay);
}

static void on_input_drain(void *owner)
{
    struct session_socket *socket = owner;

    socket->input_is_full = false;
    update_flow(socket);
}

static void on_started(struct relay *relay)
{
    input_start(CONTAINER_OF(relay, struct session_socket, relay)->input);
}

static void on_answers_overdue(uv_timer_t *timer)
{
    struct session_socket *socket = timer->data;

    relay_report_exit(&socket->relay);
}

static void on_exited(struct relay *relay)
{
    struct session_socket *socket = CONTAINER_OF(relay, struct session_socket, relay);

    socket->has_exited = true;
    if (socket->answers_due == 0)
        relay_report_exit(relay);
    else
        uv_timer_start(&socket->deadline, on_answers_overdue, LAST_ANSWERS_MS, 0);
}

static void on_close(void *context)
{
    struct session_socket *socket = context;

    set_anonymous(socket, false);
    input_free(socket->input);
    relay_release(&socket->relay);
    uv_close((uv_handle_t *)&socket->deadline, handle_free_owner);
}

static void attach(struct session_socket *socket, const struct session_record *session)
{
    static const struct input_handler handler = {on_input_done, on_input_drain};
    struct error error;

    if (session->kind == SESSION_PORT) {
        /* Its memory lasts until the loop's next turn. */
        on_close(socket);
        port_socket_start(socket->relay.call, session);
        return;
    }
    uv_timer_stop(&socket->deadline);
    set_anonymous(socket, false);
    if (relay_attach(&socket->relay, session, socket->last_event_id, &error) < 0) {
        relay_refuse(&socket->relay, relay_refusal_code(&error), &error);
        return;
    }
    socket->has_terminal = session->has_terminal;
    socket->input = input_new(socket->relay.call->core, session, &handler, socket);
    relay_greet(&socket->relay);
}

static void handle_first_frame(struct session_socket *socket, const struct client_frame *frame)
{
    struct call *call = socket->relay.call;
    struct session_record session;
    struct error error;

    if (frame->type != CLIENT_FRAME_ATTACH) {
        refuse_as_invalid(socket, "attach_required", "the first frame must be `attach`");
    } else if (session_authenticate(call->core, call_parameter(call, "session_id"), frame->token,
                                    &session, &error) < 0 ||
               call_claim(call, session.tenant, &error) < 0) {
        relay_refuse(&socket->relay, relay_refusal_code(&error), &error);
    } else {
        if (frame->last_event_id >= 0)
            socket->last_event_id = (uint64_t)frame->last_event_id;
        attach(socket, &session);
    }
}

static void forward(struct session_socket *socket, enum input_kind kind,
                    const struct client_frame *frame)
{
    struct input_item item = {
        .kind = kind,
        .tag = (uint64_t)frame->seq,
        .bytes = buffer_span(&frame->data),
        .signal = (uint32_t)frame->signal,
        .columns = (uint32_t)frame->columns,
        .rows = (uint32_t)frame->rows,
    };

    if (socket->has_exited)
        return;
    socket->answers_due++;
    socket->input_is_full = !input_send(socket->input, &item);
}

static void handle_frame(struct session_socket *socket, const struct client_frame *frame)
{
    struct error error;

    switch (frame->type) {
    case CLIENT_FRAME_INPUT:
        forward(socket, INPUT_BYTES, frame);
        break;
    case CLIENT_FRAME_CLOSE_STDIN:
        forward(socket, INPUT_END, frame);
        break;
    case CLIENT_FRAME_SIGNAL:
        forward(socket, INPUT_SIGNAL, frame);
        break;
    case CLIENT_FRAME_RESIZE:
        if (socket->has_terminal) {
            forward(socket, INPUT_RESIZE, frame);
            break;
        }
        error_set(&error, ERROR_INVALID, "the process has no terminal");
        reject_frame(socket, frame->seq, "resize_not_supported", &error);
        break;
    case CLIENT_FRAME_HEARTBEAT:
        acknowledge(socket, "control_accepted", frame->seq);
        break;
    case CLIENT_FRAME_CLOSE:
        relay_close(&socket->relay, "client_closed", WEBSOCKET_NORMAL);
        break;
    default:
        error_set(&error, ERROR_INVALID, "this socket is attached already");
        reject_frame(socket, frame->seq, "already_attached", &error);
    }
}

static void on_message(void *context, enum websocket_opcode opcode, struct span payload)
{
    struct session_socket *socket = context;
    AUTO_CLIENT_FRAME struct client_frame frame = {0};
    struct error error;

    if (opcode != WEBSOCKET_TEXT) {
        refuse_as_invalid(socket, "binary_client_frames_not_supported",
                          "frames must be text, each a JSON object");
    } else if (client_frame_parse(&frame, payload, &error) == 0) {
        (socket->input ? handle_frame : handle_first_frame)(socket, &frame);
    } else if (socket->input && frame.type == CLIENT_FRAME_RESIZE) {
        reject_frame(socket, frame.seq, "invalid_resize", &error);
    } else {
        /* It may have been input, and what follows must not arrive without it. */
        relay_refuse(&socket->relay, "attach_frame_invalid", &error);
    }
    socket->unread_answers += socket->relay.is_blocked;
    update_flow(socket);
}

static void on_drain(void *context)
{
    struct session_socket *socket = context;

    socket->unread_answers = 0;
    relay_drain(&socket->relay);
    update_flow(socket);
}

static void on_attach_deadline(uv_timer_t *timer)
{
    refuse_as_invalid(timer->data, "attach_deadline_exceeded", "no `attach` frame came in time");
}

static void await_token(struct session_socket *socket)
{
    struct error error;

    if (anonymous_sockets >= ANONYMOUS_SOCKETS_MAX) {
        error_set(&error, ERROR_BUSY, "too many sockets have not shown a token; use a header");
        relay_refuse(&socket->relay, "too_many_unauthenticated_sockets", &error);
        return;
    }
    set_anonymous(socket, true);
    uv_timer_start(&socket->deadline, on_attach_deadline, ATTACH_DEADLINE_MS, 0);
}

int session_socket_start(struct call *call, const struct session_record *session,
                         const char *protocol, struct error *error)
{
    static const struct call_watcher watcher = {
        .on_drain = on_drain,
        .on_message = on_message,
        .on_close = on_close,
    };
    uint64_t last_event_id = 0;

    if (call_last_event_id(call, INT64_MAX, &last_event_id, error) < 0 ||
        call_accept_websocket(call, protocol, CLIENT_FRAME_MAX, error) < 0)
        return -1;

    struct session_socket *socket = NEW(struct session_socket);
    socket->relay = (struct relay){
        .call = call,
        .is_websocket = true,
        .on_started = on_started,
        .on_exited = on_exited,
    };
    socket->last_event_id = last_event_id;
    uv_timer_init(call->core->loop, &socket->deadline);
    socket->deadline.data = socket;
    call_watch(call, &watcher, socket);
    if (session)
        attach(socket, session);
    else
        await_token(socket);
    return 0;
}
