#include "http/connection.h"

#include "base/memory.h"

/* Read ahead of the parser this far, which is also how a client's leaving is seen. */
#define READ_AHEAD_MAX KIB(64)
#define LINGER_MS 10000
#define SURPLUS_MS 2000
/* For last replies and close frames to go out when the server stops. */
#define STOP_GRACE_MS 1000
#define NEVER INT64_MAX

static void take_turn(struct connection *connection, bool may_receive);

int64_t connection_now(const struct connection *connection)
{
    return (int64_t)uv_now(connection->poll.loop);
}

void connection_consume_up_to(struct connection *connection, struct span rest)
{
    buffer_consume(&connection->input, connection->input.length - rest.length);
}

static void on_turn(uv_idle_t *turn)
{
    take_turn(turn->data, false);
}

static void on_timer(uv_timer_t *timer)
{
    /* If the loop itself was held up, what the client sent meanwhile still counts. */
    take_turn(timer->data, true);
}

static void on_socket_ready(uv_poll_t *poll, int status, UNUSED int events)
{
    struct connection *connection = poll->data;

    if (status < 0)
        connection->transport.has_failed = true;
    take_turn(connection, true);
}

void connection_request_turn(struct connection *connection)
{
    if (!uv_is_closing((uv_handle_t *)&connection->turn))
        uv_idle_start(&connection->turn, on_turn);
}

static void send_output(struct connection *connection)
{
    if (transport_send(&connection->transport, &connection->output) > 0)
        connection->progress_at = connection_now(connection);
    if (connection->output.length > 0 && !connection->is_blocked)
        connection->progress_at = connection_now(connection);
    connection->is_blocked = connection->output.length > 0;
}

void connection_flush(struct connection *connection)
{
    if (!connection->is_blocked)
        send_output(connection);
    connection_request_turn(connection);
}

static bool wants_input(const struct connection *connection)
{
    return !connection->transport.has_ended &&
           (connection->is_starved || connection->input.length < READ_AHEAD_MAX);
}

static void receive_input(struct connection *connection)
{
    if (wants_input(connection))
        transport_receive(&connection->transport, &connection->input);
}

static void enter(struct connection *connection, enum connection_phase phase)
{
    connection->phase = phase;
    connection->waiting_since = connection_now(connection);
    connection->is_starved = false;
}

static void await_request(struct connection *connection)
{
    size_t skipped = LESSER(connection->unread_body, connection->input.length);

    buffer_consume(&connection->input, skipped);
    connection->unread_body -= skipped;
    if (!connection->server->listener) {
        enter(connection, CONNECTION_FLUSHING);
        return;
    }
    /* A client that does not take its replies gets no more of them. */
    if (connection->output.length > HTTP_BACKLOG_MAX)
        return;
    if (connection->input.length == 0) {
        buffer_release(&connection->input);
    } else if (!connection->exchange) {
        connection->exchange = exchange_new(connection);
        connection->is_patient = false;
        if (connection->is_reused)
            connection->waiting_since = connection_now(connection);
    }
    if (connection->exchange && exchange_read_head(connection->exchange))
        enter(connection, CONNECTION_SERVING);
    else if (connection->transport.has_ended)
        enter(connection, CONNECTION_FLUSHING);
    else
        connection->is_starved = true;
}

/* A client that only shut its sending side looks the same, so what it sent is still served. */
static bool has_client_left(const struct connection *connection)
{
    const struct http_exchange *exchange = connection->exchange;
    bool has_unread_body = exchange->reply == REPLY_NONE && !exchange->has_read_all &&
                           exchange->body.state != HTTP_BODY_ENDED && !connection->is_starved &&
                           connection->input.length > 0;

    return connection->transport.has_ended && !has_unread_body && !exchange->is_tunnel;
}

static void end_exchange(struct connection *connection)
{
    struct http_exchange *exchange = TAKE(connection->exchange);

    connection->unread_body = exchange->body.remaining;
    connection->is_reused = true;
    if (!exchange->owner)
        free(TAKE(connection->owner));
    enter(connection, exchange->keeps_alive ? CONNECTION_AWAITING : CONNECTION_FLUSHING);
    exchange_free(exchange);
    if (connection->output.length == 0)
        buffer_release(&connection->output);
    /* One request a turn, so that a long pipeline does not hold up other clients. */
    connection_request_turn(connection);
}

static void serve(struct connection *connection)
{
    struct http_exchange *exchange = connection->exchange;

    if (!connection->is_upgraded)
        exchange_read_body(exchange);
    if (connection->is_upgraded)
        websocket_read_messages(exchange);

    if (exchange->reply == REPLY_STREAMING && exchange->awaits_drain &&
        connection->output.length <= HTTP_BACKLOG_MAX / 2) {
        exchange->awaits_drain = false;
        if (exchange->watcher->on_drain)
            exchange->watcher->on_drain(exchange->context);
    }
    if (!connection->server->listener && connection->is_upgraded)
        websocket_close(exchange, WEBSOCKET_RESTARTING, "the server is restarting");
    else if (!connection->server->listener)
        exchange_refuse(exchange, 503, "the server is stopping");
    else if (has_client_left(connection) && exchange->reply != REPLY_FINISHED)
        http_abort(exchange);
    if (exchange->reply == REPLY_FINISHED)
        end_exchange(connection);
}

static void wind_down(struct connection *connection)
{
    buffer_clear(&connection->input);
    if (connection->phase == CONNECTION_FLUSHING && connection->output.length == 0) {
        transport_end(&connection->transport);
        enter(connection, CONNECTION_LINGERING);
    }
}

/* When the client must have sent what is being waited for. */
static int64_t input_deadline(const struct connection *connection)
{
    const struct http_limits *limits = &connection->server->options.limits;
    int64_t since = connection->waiting_since;

    if (connection->phase == CONNECTION_FLUSHING)
        return NEVER;
    if (connection->phase == CONNECTION_SERVING) {
        bool awaits_body =
            connection->is_starved && !connection->is_upgraded && !connection->exchange->is_tunnel;
        int64_t allowed_ms = GREATER(limits->body_ms, connection->exchange->silence_ms);
        return awaits_body ? since + allowed_ms : NEVER;
    }
    if (connection->is_surplus)
        return since + SURPLUS_MS;
    if (connection->phase == CONNECTION_LINGERING)
        return since + LINGER_MS;
    if (connection->is_blocked)
        return NEVER;
    return since +
           (connection->is_reused && !connection->exchange ? limits->idle_ms : limits->head_ms);
}

static int64_t output_deadline(const struct connection *connection)
{
    if (!connection->is_blocked || connection->is_patient)
        return NEVER;
    return connection->progress_at + connection->server->options.limits.write_ms;
}

static int64_t stop_deadline(const struct connection *connection)
{
    return connection->server->listener ? NEVER : connection->server->stopped_at + STOP_GRACE_MS;
}

static int64_t quiet_deadline(const struct connection *connection)
{
    const struct http_exchange *exchange = connection->exchange;

    if (!exchange || !exchange->on_quiet || connection->is_blocked)
        return NEVER;
    return connection->progress_at + exchange->quiet_ms;
}

static void on_input_late(struct connection *connection)
{
    int64_t now = connection_now(connection);

    if (connection->is_patient && !connection->exchange &&
        transport_is_delivering(&connection->transport)) {
        /* The kernel soon gives up on what a closed socket still holds. */
        connection->waiting_since = now;
    } else if (connection->phase == CONNECTION_LINGERING) {
        bool may_go_on =
            transport_is_delivering(&connection->transport) &&
            now < connection->progress_at + connection->server->options.limits.write_ms;
        connection->waiting_since = now;
        connection->transport.has_failed = !may_go_on;
    } else if (connection->exchange) {
        exchange_refuse(connection->exchange, 408, "the request took too long to arrive");
        enter(connection, CONNECTION_SERVING);
    } else {
        connection->transport.has_failed = true;
    }
}

static void meet_deadlines(struct connection *connection)
{
    int64_t now = connection_now(connection);

    if (now >= output_deadline(connection))
        transport_break(&connection->transport);
    else if (now >= stop_deadline(connection))
        connection->transport.has_failed = true;
    else if (now >= input_deadline(connection))
        on_input_late(connection);
    else if (now >= quiet_deadline(connection))
        connection->exchange->on_quiet(connection->exchange);
}

static void wait_for_events(struct connection *connection)
{
    int64_t deadline = LESSER(LESSER(input_deadline(connection), output_deadline(connection)),
                              LESSER(stop_deadline(connection), quiet_deadline(connection)));
    bool wants_room = connection->is_blocked || connection->transport.waits_to_write;
    int events = (wants_input(connection) ? UV_READABLE : 0) | (wants_room ? UV_WRITABLE : 0);

    if (events != connection->polled_events)
        uv_poll_start(&connection->poll, events, on_socket_ready);
    connection->polled_events = events;
    if (deadline == NEVER)
        uv_timer_stop(&connection->timer);
    else
        uv_timer_start(&connection->timer, on_timer,
                       (uint64_t)GREATER(deadline - connection_now(connection), 1), 0);
}

static bool is_over(const struct connection *connection)
{
    bool is_dispensable = !connection->server->listener && !connection->is_upgraded;

    return connection->transport.has_failed ||
           (connection->phase == CONNECTION_LINGERING &&
            (connection->transport.has_ended || is_dispensable));
}

static void take_turn(struct connection *connection, bool may_receive)
{
    bool was_blocked = connection->is_blocked;

    uv_idle_stop(&connection->turn);
    send_output(connection);
    if (was_blocked && connection->phase == CONNECTION_AWAITING)
        connection->waiting_since = connection_now(connection);
    if (may_receive)
        receive_input(connection);
    connection->is_starved = false;

    if (!connection->transport.has_failed) {
        if (connection->phase == CONNECTION_AWAITING)
            await_request(connection);
        if (connection->phase == CONNECTION_SERVING)
            serve(connection);
        if (connection->phase >= CONNECTION_FLUSHING)
            wind_down(connection);
    }
    if (!is_over(connection))
        meet_deadlines(connection);
    if (is_over(connection))
        connection_close(connection);
    else
        wait_for_events(connection);
}

void connection_open(struct http_server *server, struct transport *transport, bool is_surplus)
{
    struct connection *connection = NEW(struct connection);
    uv_loop_t *loop = server->poll.loop;

    if (uv_poll_init_socket(loop, &connection->poll, transport->fd) < 0) {
        transport_close(transport);
        free(connection);
        return;
    }
    uv_timer_init(loop, &connection->timer);
    uv_idle_init(loop, &connection->turn);
    connection->poll.data = connection;
    connection->timer.data = connection;
    connection->turn.data = connection;
    connection->open_handles = 3;
    connection->server = server;
    connection->transport = *transport;
    connection->is_surplus = is_surplus;
    list_append(&server->connections, &connection->node);
    ++*(is_surplus ? &server->surplus_count : &server->connection_count);
    server->references++;
    enter(connection, CONNECTION_AWAITING);
    wait_for_events(connection);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;

    if (--connection->open_handles > 0)
        return;
    server_unreference(connection->server);
    buffer_release(&connection->input);
    buffer_release(&connection->output);
    free(connection->owner);
    free(connection);
}

void connection_close(struct connection *connection)
{
    struct http_server *server = connection->server;

    list_remove(&connection->node);
    --*(connection->is_surplus ? &server->surplus_count : &server->connection_count);
    uv_close((uv_handle_t *)&connection->poll, on_handle_closed);
    uv_close((uv_handle_t *)&connection->timer, on_handle_closed);
    uv_close((uv_handle_t *)&connection->turn, on_handle_closed);
    transport_close(&connection->transport);
    if (connection->exchange)
        exchange_free(TAKE(connection->exchange));
}
