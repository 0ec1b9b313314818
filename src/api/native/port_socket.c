#include "api/native/port_socket.h"

#include "api/native/client_frame.h"
#include "api/native/relay.h"
#include "base/memory.h"
#include "base/text.h"

struct port_socket {
    struct relay relay;                 /* only for its frames: it attaches to no process */
    struct port_connection *connection; /* NULL once the socket is closing */
    /* The client wants to go on sending after the server's output has ended. */
    bool stays_half_open;
};

static void refuse(struct port_socket *socket, const char *code, const struct error *error)
{
    port_close(TAKE(socket->connection));
    relay_refuse(&socket->relay, code, error);
}

static void finish(struct port_socket *socket, const char *reason)
{
    port_finish(TAKE(socket->connection));
    relay_close(&socket->relay, reason, WEBSOCKET_NORMAL);
}

static void on_connected(void *owner)
{
    struct port_socket *socket = owner;

    relay_greet(&socket->relay);
}

static void on_data(void *owner, struct span bytes)
{
    struct port_socket *socket = owner;

    if (!websocket_send(socket->relay.call->exchange, WEBSOCKET_BINARY, bytes))
        port_pause(socket->connection);
}

static void on_data_end(void *owner)
{
    struct port_socket *socket = owner;

    if (socket->stays_half_open)
        relay_send(&socket->relay, json_pack("{ss}", "type", "output_closed"));
    else
        finish(socket, "backend_closed");
}

static void on_port_drain(void *owner)
{
    struct port_socket *socket = owner;

    http_body_resume(socket->relay.call->exchange);
}

static void on_end(void *owner, const struct error *error)
{
    struct port_socket *socket = owner;

    socket->connection = NULL;
    if (!error)
        finish(socket, "backend_closed");
    else if (error->code == ERROR_FORBIDDEN)
        relay_close(&socket->relay, "revoked", WEBSOCKET_POLICY_VIOLATION);
    else if (socket->relay.call->core->stopping)
        relay_close(&socket->relay, "backend_reconnecting", WEBSOCKET_RESTARTING);
    else
        refuse(socket, "backend_stream_error", error);
}

static int handle_frame(struct port_socket *socket, const struct client_frame *frame,
                        struct error *error)
{
    switch (frame->type) {
    case CLIENT_FRAME_CLOSE_STDIN:
        port_send_end(socket->connection);
        return 0;
    case CLIENT_FRAME_CLOSE:
        finish(socket, "client_closed");
        return 0;
    case CLIENT_FRAME_HEARTBEAT:
        /* A client that reads nothing must not fill our memory with answers. */
        if (!socket->relay.is_blocked)
            relay_send(&socket->relay, json_pack("{ss sI}", "type", "control_accepted", "seq",
                                                 (json_int_t)frame->seq));
        return 0;
    default:
        return FAIL(error, ERROR_INVALID,
                    "a port takes binary messages, `close_stdin`, `heartbeat` and `close`");
    }
}

static void on_message(void *context, enum websocket_opcode opcode, struct span payload)
{
    struct port_socket *socket = context;
    AUTO_CLIENT_FRAME struct client_frame frame = {0};
    struct error error;

    if (opcode == WEBSOCKET_BINARY) {
        if (!port_send(socket->connection, payload))
            http_body_pause(socket->relay.call->exchange);
    } else if (client_frame_parse(&frame, payload, &error) < 0 ||
               handle_frame(socket, &frame, &error) < 0) {
        refuse(socket, "attach_frame_invalid", &error);
    }
}

static void on_client_drain(void *context)
{
    struct port_socket *socket = context;

    relay_drain(&socket->relay);
    if (socket->connection)
        port_resume(socket->connection);
}

static void on_close(void *context)
{
    struct port_socket *socket = context;

    if (websocket_client_has_closed(socket->relay.call->exchange))
        port_finish(socket->connection);
    else
        port_close(socket->connection);
    free(socket);
}

static int connect_to_port(struct port_socket *socket, const struct session_record *session,
                           struct error *error)
{
    static const struct port_handler handler = {on_connected, on_data, on_data_end, on_port_drain,
                                                on_end};
    struct port_request request;
    struct sandbox *sandbox = session_use_port(socket->relay.call->core, session, &request, error);

    socket->connection = sandbox ? port_connect(sandbox, &request, &handler, socket, error) : NULL;
    return socket->connection ? 0 : -1;
}

void port_socket_start(struct call *call, const struct session_record *session)
{
    static const struct call_watcher watcher = {
        .on_drain = on_client_drain,
        .on_message = on_message,
        .on_close = on_close,
    };
    const char *half_open = call_query(call, "half_open");
    struct port_socket *socket = NEW(struct port_socket);
    struct error error;

    socket->relay = (struct relay){.call = call, .is_websocket = true};
    socket->stays_half_open = half_open && text_equal(half_open, "true");
    text_copy(socket->relay.session_id, sizeof(socket->relay.session_id), session->id);
    call_watch(call, &watcher, socket);
    if (session_is_proxied(session)) {
        error_set(&error, ERROR_INVALID, "an `http` port session is used through its /proxy URL");
        refuse(socket, "unsupported_session_kind", &error);
    } else if (connect_to_port(socket, session, &error) < 0) {
        refuse(socket, relay_refusal_code(&error), &error);
    }
}
