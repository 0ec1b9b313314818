/* Connections from the server. The first message says who answers: the keeper or the agent. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/memory.h"
#include "keeper/keeper.h"

/* Well above the channel's streams, so that control requests get in when those are all taken. */
#define CLIENTS_MAX (3 * (size_t)CHANNEL_STREAMS_MAX)

struct client {
    struct list node;
    int fd;
    bool has_hung_up;
    bool is_watcher;
    bool was_told_ready;
    struct stream *stream; /* once it has made a request of the agent */
};

enum outcome {
    CLIENT_WAITS,
    CLIENT_IS_DONE,
};

static void client_free(struct client *client)
{
    if (client->stream)
        stream_close(client->stream);
    list_remove(&client->node);
    fd_close(&client->fd);
    free(client);
}

/* For a client that has been sent nothing yet, so there is room. */
static void reply(struct client *client, const struct message *message)
{
    AUTO_BUFFER struct buffer encoded = {0};

    message_encode(message, &encoded);
    send(client->fd, buffer_span(&encoded).data, encoded.length, MSG_NOSIGNAL);
}

static enum outcome refuse(struct client *client, const struct error *error)
{
    struct message message = message_from_error(error);

    reply(client, &message);
    return CLIENT_IS_DONE;
}

static enum outcome begin(struct keeper *keeper, struct client *client, struct span encoded)
{
    struct message request;
    struct error error;

    if (!message_decode(encoded, &request)) {
        error_set(&error, ERROR_INVALID, "this VM's keeper cannot read the request");
        return refuse(client, &error);
    }
    if (request.type == MESSAGE_WATCH) {
        client->is_watcher = true;
        return CLIENT_WAITS;
    }
    if (!message_is_guest_request(request.type)) {
        if (control_perform(keeper, request.type, &error) < 0)
            return refuse(client, &error);
        reply(client, &(struct message){MESSAGE_OK});
        return CLIENT_IS_DONE;
    }

    client->stream = channel_open(&keeper->channel);
    if (!client->stream) {
        error_set(&error, ERROR_BUSY, "the sandbox has %d requests in progress already",
                  CHANNEL_STREAMS_MAX);
        return refuse(client, &error);
    }
    client->stream->owner = client;
    stream_send_encoded(client->stream, encoded);
    return CLIENT_WAITS;
}

static enum outcome carry_to_guest(struct keeper *keeper, struct client *client)
{
    uint8_t bytes[MESSAGE_SIZE_MAX];

    while (!client->stream || stream_can_send(client->stream)) {
        ssize_t got = recv(client->fd, bytes, sizeof(bytes), 0);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? CLIENT_WAITS : CLIENT_IS_DONE;

        struct span message = span_of(bytes, (size_t)got);
        if (client->stream)
            stream_send_encoded(client->stream, message);
        else if (client->is_watcher || begin(keeper, client, message) == CLIENT_IS_DONE)
            return CLIENT_IS_DONE;
    }
    return client->has_hung_up ? CLIENT_IS_DONE : CLIENT_WAITS;
}

static enum outcome carry_from_guest(struct keeper *keeper, struct client *client)
{
    struct message message;
    struct span encoded;

    while (stream_peek(client->stream, &encoded)) {
        if (!message_decode(encoded, &message) || !message_may_come_from_guest(message.type)) {
            struct error error;
            error_set(&error, ERROR_UNAVAILABLE, "the guest sent a malformed message");
            keeper_fail(keeper, &error);
        }
        if (send(client->fd, encoded.data, encoded.length, MSG_NOSIGNAL) < 0)
            return errno == EAGAIN ? CLIENT_WAITS : CLIENT_IS_DONE;
        stream_consume(client->stream);
    }
    return stream_has_ended(client->stream) ? CLIENT_IS_DONE : CLIENT_WAITS;
}

/* Events are edges, so each direction goes on until it cannot. */
static void client_advance(struct keeper *keeper, struct client *client)
{
    if (carry_to_guest(keeper, client) == CLIENT_IS_DONE ||
        (client->stream && carry_from_guest(keeper, client) == CLIENT_IS_DONE))
        client_free(client);
}

void client_on_event(struct keeper *keeper, struct client *client, uint32_t events)
{
    if (events & EPOLLHUP)
        client->has_hung_up = true;
    client_advance(keeper, client);
}

void client_accept(struct keeper *keeper)
{
    AUTO_CLOSE int fd = accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0 || list_count(&keeper->clients) >= CLIENTS_MAX)
        return;

    struct client *client = NEW(struct client);
    client->fd = fd_take(&fd);
    list_append(&keeper->clients, &client->node);
    keeper_watch(keeper, EPOLL_CTL_ADD, client->fd, EPOLLIN | EPOLLOUT | EPOLLET, client);
}

void clients_advance(struct keeper *keeper)
{
    for (struct stream *stream; (stream = channel_next_ready(&keeper->channel));)
        client_advance(keeper, stream->owner);

    LIST_EACH (client, &keeper->clients, struct client, node) {
        if (client->is_watcher && !client->was_told_ready && keeper->agent_has_answered) {
            client->was_told_ready = true;
            reply(client, &(struct message){
                              MESSAGE_READY,
                              .ready = {KEEPER_PROTOCOL_VERSION, keeper->channel.link.peer_version},
                          });
        }
    }
}
