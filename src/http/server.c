#include "http/connection.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#define ACCEPTS_PER_TURN 32
/* Beyond the limit, this many are kept long enough to hear 503. More are just closed. */
#define SURPLUS_MAX 128
/* After running out of descriptors, since the socket stays readable. */
#define REST_MS 250

static void on_acceptable(uv_poll_t *poll, int status, int events);

void server_unreference(struct http_server *server)
{
    if (--server->references == 0)
        free(server);
}

static void on_handle_closed(uv_handle_t *handle)
{
    server_unreference(handle->data);
}

/* Streams bound themselves, but a whole reply is held for as long as its client keeps reading. */
static struct connection *find_excess(struct http_server *server)
{
    struct connection *stalest = NULL;
    size_t unsent = 0;

    LIST_EACH (connection, &server->connections, struct connection, node) {
        if (connection->is_patient || connection->output.length <= 2 * HTTP_BACKLOG_MAX)
            continue;
        unsent += connection->output.length;
        if (!stalest || connection->progress_at < stalest->progress_at)
            stalest = connection;
    }
    return unsent > server->options.limits.unsent ? stalest : NULL;
}

void server_shed_unsent(struct http_server *server)
{
    for (struct connection *connection; (connection = find_excess(server));) {
        transport_break(&connection->transport);
        buffer_release(&connection->output);
        connection_request_turn(connection);
    }
}

static void admit(struct http_server *server, struct transport *transport)
{
    bool has_room = server->connection_count < server->options.limits.connections ||
                    server_displace_one(server);

    if (has_room || server->surplus_count < SURPLUS_MAX)
        connection_open(server, transport, !has_room);
    else
        transport_close(transport);
}

static void on_rested(uv_timer_t *timer)
{
    struct http_server *server = timer->data;

    uv_poll_start(&server->poll, UV_READABLE, on_acceptable);
}

static void on_acceptable(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    struct http_server *server = poll->data;
    struct transport transport;

    for (unsigned i = 0; i < ACCEPTS_PER_TURN; i++) {
        if (transport_accept(&transport, server->listener) == 0) {
            admit(server, &transport);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            if (server_displace_one(server))
                continue;
            log_warning("cannot accept a connection: %s", strerror(errno));
            uv_poll_stop(poll);
            uv_timer_start(&server->rest, on_rested, REST_MS, 0);
            return;
        }
    }
}

static struct http_limits with_defaults(struct http_limits limits)
{
    return (struct http_limits){
        .connections = limits.connections ? limits.connections : 2048,
        .reserve = limits.reserve ? limits.reserve : 512,
        .share = limits.share ? limits.share : 16,
        .head_ms = limits.head_ms ? limits.head_ms : SECONDS_IN_MS(20),
        .body_ms = limits.body_ms ? limits.body_ms : SECONDS_IN_MS(30),
        .write_ms = limits.write_ms ? limits.write_ms : SECONDS_IN_MS(60),
        .idle_ms = limits.idle_ms ? limits.idle_ms : SECONDS_IN_MS(120),
        .unsent = limits.unsent ? limits.unsent : MIB(512),
    };
}

struct http_server *http_server_start(uv_loop_t *loop, struct http_listener *listener,
                                      const struct http_server_options *options,
                                      struct error *error)
{
    struct http_server *server = NEW(struct http_server);
    int result = uv_poll_init_socket(loop, &server->poll, http_listener_fd(listener));

    if (result < 0) {
        error_set(error, ERROR_INTERNAL, "cannot serve HTTP: %s", uv_strerror(result));
        http_listener_free(listener);
        free(server);
        return NULL;
    }
    server->options = *options;
    server->options.limits = with_defaults(options->limits);
    server->listener = listener;
    list_init(&server->connections);
    uv_timer_init(loop, &server->rest);
    server->poll.data = server;
    server->rest.data = server;
    server->references = 2;
    uv_poll_start(&server->poll, UV_READABLE, on_acceptable);
    return server;
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    server->stopped_at = (int64_t)uv_now(server->poll.loop);
    uv_close((uv_handle_t *)&server->poll, on_handle_closed);
    uv_close((uv_handle_t *)&server->rest, on_handle_closed);
    http_listener_free(TAKE(server->listener));
    LIST_EACH (connection, &server->connections, struct connection, node)
        connection_request_turn(connection);
}
