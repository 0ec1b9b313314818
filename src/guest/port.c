#include "guest/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>

#include "base/memory.h"
#include "guest/loop.h"
#include "proto/jail.h"

/* A server may have bound any one of these. */
static const char *const addresses[] = {"127.0.0.1", "::1", GUEST_ADDRESS};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct bridge {
    struct exchange exchange;
    struct watch socket;
    uint16_t port;
    size_t attempt; /* the index of the address */
    bool is_connected;

    size_t written; /* of the stream's oldest message */
    bool is_blocked;
    int write_error; /* after which the server may still have something to say */
    bool input_has_ended;
    bool output_has_ended;
};

static void on_socket_ready(struct watch *watch)
{
    stream_mark_ready(CONTAINER_OF(watch, struct bridge, socket)->exchange.stream);
}

static union address address_of(const char *text, uint16_t port)
{
    union address v4 = {.v4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
    union address v6 = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};

    if (inet_pton(AF_INET, text, &v4.v4.sin_addr) == 1)
        return v4;
    CHECK(inet_pton(AF_INET6, text, &v6.v6.sin6_addr) == 1);
    return v6;
}

/* With nothing listening, a socket that happens to get the very port connects to itself. */
static bool has_reached_itself(const struct bridge *bridge)
{
    union address own = {0};
    socklen_t size = sizeof(own);

    return getsockname(bridge->socket.fd, &own.any, &size) == 0 &&
           ntohs(own.v4.sin_port) == bridge->port;
}

/* Connecting again tells how the first call has gone. */
static enum progress try_address(struct bridge *bridge)
{
    union address address = address_of(addresses[bridge->attempt], bridge->port);

    if (bridge->socket.fd < 0)
        bridge->socket.fd =
            socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(bridge->socket.fd, &address.any, sizeof(address)) < 0)
        return errno == EINPROGRESS || errno == EALREADY ? PROGRESS_WAITING : PROGRESS_FAILED;
    return has_reached_itself(bridge) ? PROGRESS_FAILED : PROGRESS_DONE;
}

static enum progress establish(struct bridge *bridge, struct error *error)
{
    enum progress progress;

    while ((progress = try_address(bridge)) == PROGRESS_FAILED) {
        watch_close(&bridge->socket);
        if (++bridge->attempt == ARRAY_SIZE(addresses))
            return FAIL(error, ERROR_NOT_FOUND, "nothing listens on port %u", bridge->port);
    }
    if (progress == PROGRESS_WAITING) {
        watch_set(&bridge->socket, EPOLLOUT);
        return PROGRESS_WAITING;
    }
    setsockopt(bridge->socket.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    bridge->is_connected = true;
    return reply_ok(bridge->exchange.stream);
}

/* Returns whether all of `data` has been dealt with. */
static bool write_data(struct bridge *bridge, struct span data)
{
    while (bridge->written < data.length && !bridge->write_error) {
        ssize_t count = send(bridge->socket.fd, data.data + bridge->written,
                             data.length - bridge->written, MSG_NOSIGNAL);
        if (count >= 0)
            bridge->written += (size_t)count;
        else if (errno == EAGAIN)
            return false;
        else
            bridge->write_error = errno;
    }
    bridge->written = 0;
    return true;
}

static int carry_input(struct bridge *bridge, struct error *error)
{
    struct stream *stream = bridge->exchange.stream;
    struct message message;

    bridge->is_blocked = false;
    while (!bridge->input_has_ended) {
        enum progress progress = peek_data(stream, &message, error);

        if (progress != PROGRESS_DONE)
            return progress == PROGRESS_FAILED ? -1 : 0;
        if (message.type == MESSAGE_END) {
            shutdown(bridge->socket.fd, SHUT_WR);
            bridge->input_has_ended = true;
        } else if (!write_data(bridge, message.data)) {
            bridge->is_blocked = true;
            break;
        }
        stream_consume(stream);
    }
    return 0;
}

static bool wants_output(const struct bridge *bridge)
{
    const struct stream *stream = bridge->exchange.stream;

    return !bridge->output_has_ended && !stream->peer_closed && stream_can_send(stream);
}

static int fail_as_broken(const struct bridge *bridge, int number, struct error *error)
{
    return FAIL(error, ERROR_UNAVAILABLE, "the connection to port %u broke: %s", bridge->port,
                strerror(number));
}

static int carry_output(struct bridge *bridge, struct error *error)
{
    static uint8_t bytes[MESSAGE_DATA_MAX];

    while (wants_output(bridge)) {
        ssize_t count = recv(bridge->socket.fd, bytes, sizeof(bytes), 0);
        struct message message = {MESSAGE_END};

        if (count < 0)
            return errno == EAGAIN ? 0 : fail_as_broken(bridge, errno, error);
        /* A reset is reported once. If a write got it, this end is not the server's own. */
        if (count == 0 && bridge->write_error == ECONNRESET)
            return fail_as_broken(bridge, ECONNRESET, error);
        if (count > 0)
            message = (struct message){MESSAGE_DATA, .data = span_of(bytes, (size_t)count)};
        bridge->output_has_ended = count == 0;
        stream_send(bridge->exchange.stream, &message);
    }
    return 0;
}

static enum progress advance(struct exchange *exchange, struct error *error)
{
    struct bridge *bridge = CONTAINER_OF(exchange, struct bridge, exchange);
    enum progress progress = bridge->is_connected ? PROGRESS_DONE : establish(bridge, error);

    if (progress != PROGRESS_DONE)
        return progress;
    if (carry_input(bridge, error) < 0 || carry_output(bridge, error) < 0)
        return PROGRESS_FAILED;
    if (bridge->output_has_ended && bridge->write_error)
        return fail_as_broken(bridge, bridge->write_error, error);
    if (bridge->output_has_ended && bridge->input_has_ended)
        return reply_ok(exchange->stream);
    watch_set(&bridge->socket,
              (wants_output(bridge) ? EPOLLIN : 0) | (bridge->is_blocked ? EPOLLOUT : 0));
    return PROGRESS_WAITING;
}

static void release(struct exchange *exchange)
{
    static const struct linger reset = {.l_onoff = 1};
    struct bridge *bridge = CONTAINER_OF(exchange, struct bridge, exchange);

    /* The server must not take input that was cut short for all of it. */
    if (bridge->is_connected && !bridge->input_has_ended)
        setsockopt(bridge->socket.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    watch_close(&bridge->socket);
    free(bridge);
}

enum progress handle_connect(struct stream *stream, const struct message *request,
                             UNUSED struct error *error)
{
    struct bridge *bridge = NEW(struct bridge);

    bridge->exchange = (struct exchange){advance, release, stream};
    bridge->socket = (struct watch){.fd = -1, .on_ready = on_socket_ready};
    bridge->port = (uint16_t)request->connect.port;
    return exchange_begin(&bridge->exchange);
}
