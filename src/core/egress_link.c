#include "core/egress_link.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/handle.h"
#include "base/memory.h"
#include "base/socket.h"

/*
 * A gateway that always has more to say is heard this often, so that it cannot keep the server
 * busy. It queues its events meanwhile.
 */
#define MESSAGES_PER_TURN 64
#define TURN_INTERVAL_MS 20
/* More than a socket holds. */
#define LAST_MESSAGES_MAX 1024

struct egress_link {
    uv_poll_t poll;
    uv_timer_t rest;
    int socket; /* -1 once closed */
    const struct egress_link_handler *handler;
    void *owner;
};

enum received {
    RECEIVED_MESSAGE,
    RECEIVED_NOTHING,
    RECEIVED_END,
};

static enum received receive(int socket, uint8_t bytes[EGRESS_MESSAGE_MAX],
                             struct egress_message *message)
{
    ssize_t size = recv(socket, bytes, EGRESS_MESSAGE_MAX, 0);

    if (size < 0 && errno == EAGAIN)
        return RECEIVED_NOTHING;
    return size > 0 && egress_decode(span_of(bytes, (size_t)size), message) ? RECEIVED_MESSAGE
                                                                            : RECEIVED_END;
}

static void on_readable(uv_poll_t *poll, int status, int events);

static void on_rested(uv_timer_t *timer)
{
    struct egress_link *link = timer->data;

    uv_poll_start(&link->poll, UV_READABLE, on_readable);
}

static void on_readable(uv_poll_t *poll, int status, UNUSED int events)
{
    struct egress_link *link = poll->data;
    uint8_t bytes[EGRESS_MESSAGE_MAX];
    struct egress_message message;

    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        enum received received = status < 0 ? RECEIVED_END : receive(link->socket, bytes, &message);

        if (received == RECEIVED_MESSAGE)
            link->handler->on_message(link->owner, link, &message);
        else if (received == RECEIVED_END)
            link->handler->on_loss(link->owner, link);
        if (received != RECEIVED_MESSAGE || link->socket < 0)
            return;
    }
    uv_poll_stop(poll);
    uv_timer_start(&link->rest, on_rested, TURN_INTERVAL_MS, 0);
}

struct egress_link *egress_link_open(uv_loop_t *loop, const char *socket_path,
                                     const struct egress_link_handler *handler, void *owner,
                                     struct error *error)
{
    int socket = unix_connect(socket_path, SOCK_SEQPACKET);

    if (socket < 0) {
        error_set_errno(error, "cannot connect to %s", socket_path);
        return NULL;
    }

    struct egress_link *link = NEW(struct egress_link);
    link->socket = socket;
    link->handler = handler;
    link->owner = owner;
    CHECK(uv_poll_init(loop, &link->poll, socket) == 0);
    uv_timer_init(loop, &link->rest);
    link->poll.data = link->rest.data = link;
    uv_poll_start(&link->poll, UV_READABLE, on_readable);
    return link;
}

/* In memory, and through a descriptor, secrets touch neither a disk nor a size limit. */
int egress_link_configure(struct egress_link *link, uint32_t serial, const json_t *configuration,
                          struct error *error)
{
    AUTO_CLOSE int file = memfd_create("configuration", MFD_CLOEXEC);
    AUTO_BUFFER struct buffer encoded = {0};
    json_free_t wipe_and_free;

    char *text = json_dumps(configuration, JSON_COMPACT);
    CHECK(text);
    int written = fd_write_all(file, span_of_text(text));
    json_get_alloc_funcs(NULL, &wipe_and_free);
    wipe_and_free(text);

    egress_encode(&(struct egress_message){EGRESS_CONFIGURE, serial}, &encoded);
    if (written < 0 || lseek(file, 0, SEEK_SET) < 0 ||
        unix_send(link->socket, buffer_span(&encoded), &file, 1) < 0)
        return FAIL_ERRNO(error, "cannot pass on the configuration");
    return 0;
}

void egress_link_finish(struct egress_link *link)
{
    AUTO_BUFFER struct buffer encoded = {0};

    egress_encode(&(struct egress_message){EGRESS_FINISH}, &encoded);
    unix_send(link->socket, buffer_span(&encoded), NULL, 0);
}

static void on_poll_closed(uv_handle_t *handle)
{
    struct egress_link *link = handle->data;

    uv_close((uv_handle_t *)&link->rest, handle_free_owner);
}

void egress_link_close(struct egress_link *link)
{
    uint8_t bytes[EGRESS_MESSAGE_MAX];
    struct egress_message message;

    if (!link)
        return;
    shutdown(link->socket, SHUT_RD);
    for (int i = 0;
         i < LAST_MESSAGES_MAX && receive(link->socket, bytes, &message) == RECEIVED_MESSAGE; i++) {
        if (message.type == EGRESS_AUDIT)
            link->handler->on_message(link->owner, link, &message);
    }
    uv_timer_stop(&link->rest);
    uv_close((uv_handle_t *)&link->poll, on_poll_closed);
    fd_close(&link->socket);
}
