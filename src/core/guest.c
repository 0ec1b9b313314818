#include "core/guest.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"

/* A stream that always has more gives the others a turn after this many messages. */
#define MESSAGES_PER_TURN 8

struct guest_stream {
    struct list node; /* among its sandbox's waiting or connected streams */
    const struct guest_handler *handler;
    void *owner;
    struct presence *presence; /* or NULL */
    struct list presence_node;

    int socket; /* -1 until it is connected */
    uv_poll_t poll;
    int events; /* that `poll` waits for */
    uv_timer_t timer;
    uint64_t timeout_ms;

    struct buffer queue; /* encoded messages, each after a 32-bit length */
    bool owes_drain;
    bool peer_is_deaf; /* it has closed its end; what it sent before still has to be read */
    bool paused;
    bool is_patient;
    bool closed;
    struct error *failure;   /* for the timer to deliver */
    struct error *dismissal; /* why its VM goes away, if that is known */
};

static void fail_now(struct guest_stream *stream, const struct error *error)
{
    guest_stream_close(stream);
    stream->handler->on_failure(stream->owner, error);
}

static void on_timer(uv_timer_t *timer)
{
    struct guest_stream *stream = timer->data;
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the sandbox did not answer in time");
    fail_now(stream, stream->failure ? stream->failure : &error);
}

static void on_poll(uv_poll_t *poll, int status, int events);

/* Call it whenever something has moved or changed. */
static void rearm(struct guest_stream *stream)
{
    bool is_connected = stream->socket >= 0;
    bool is_timed =
        stream->failure || (is_connected && stream->timeout_ms > 0 && !stream->is_patient);
    int events = (stream->paused ? 0 : UV_READABLE) | (stream->queue.length ? UV_WRITABLE : 0);

    if (stream->closed)
        return;
    if (is_timed && !stream->paused)
        uv_timer_start(&stream->timer, on_timer, stream->failure ? 0 : stream->timeout_ms, 0);
    else
        uv_timer_stop(&stream->timer);
    if (is_connected && events != stream->events) {
        stream->events = events;
        uv_poll_start(&stream->poll, events, on_poll);
    }
}

static void flush(struct guest_stream *stream)
{
    struct span rest = buffer_span(&stream->queue);
    struct span message;
    uint32_t length;

    while (span_take_u32(&rest, &length) && span_take(&rest, length, &message)) {
        if (send(stream->socket, message.data, message.length, MSG_NOSIGNAL) < 0) {
            stream->peer_is_deaf = errno != EAGAIN;
            break;
        }
        buffer_consume(&stream->queue, sizeof(length) + length);
        rest = buffer_span(&stream->queue);
    }
    if (stream->peer_is_deaf)
        buffer_release(&stream->queue);
}

/* Returns whether to go on. */
static bool receive_one(struct guest_stream *stream)
{
    uint8_t bytes[MESSAGE_SIZE_MAX];
    struct message message;
    struct error error;

    /* A peer that closed with our messages unread is reported once, ahead of what it sent. */
    ssize_t size = recv(stream->socket, bytes, sizeof(bytes), 0);
    if (size < 0 && (errno == EAGAIN || errno == ECONNRESET))
        return errno == ECONNRESET;

    if (size <= 0 && stream->dismissal) {
        error = *stream->dismissal;
    } else if (size <= 0) {
        error_set(&error, ERROR_UNAVAILABLE, "the sandbox stopped before it had answered");
    } else if (!message_decode(span_of(bytes, (size_t)size), &message)) {
        error_set(&error, ERROR_UNAVAILABLE, "the sandbox sent a malformed message");
    } else if (message.type == MESSAGE_ERROR) {
        message_to_error(&message, &error);
        text_make_printable(error.message);
    } else {
        stream->handler->on_message(stream->owner, &message);
        return true;
    }
    fail_now(stream, &error);
    return false;
}

static void on_poll(uv_poll_t *poll, int status, UNUSED int events)
{
    struct guest_stream *stream = poll->data;

    /* libuv stops polling after an error, but there may be more to read. */
    if (status < 0)
        stream->events = 0;
    flush(stream);
    if (stream->owes_drain && stream->queue.length == 0 && !stream->peer_is_deaf) {
        stream->owes_drain = false;
        if (stream->handler->on_drain)
            stream->handler->on_drain(stream->owner);
    }
    for (int i = 0; i < MESSAGES_PER_TURN && !stream->closed && !stream->paused; i++) {
        if (!receive_one(stream))
            break;
    }
    rearm(stream);
}

bool guest_stream_send(struct guest_stream *stream, const struct message *message)
{
    AUTO_BUFFER struct buffer encoded = {0};
    bool was_empty = stream->queue.length == 0;

    if (stream->peer_is_deaf || stream->closed)
        return false;
    message_encode(message, &encoded);
    buffer_append_u32(&stream->queue, (uint32_t)encoded.length);
    buffer_append_span(&stream->queue, buffer_span(&encoded));
    if (was_empty && stream->socket >= 0) {
        flush(stream);
        rearm(stream);
    }
    stream->owes_drain = stream->queue.length > 0 || stream->peer_is_deaf;
    return !stream->owes_drain;
}

bool guest_stream_send_data(struct guest_stream *stream, struct span bytes)
{
    struct message message = {MESSAGE_DATA};
    bool has_room = true;

    while (bytes.length > 0 &&
           span_take(&bytes, LESSER(bytes.length, MESSAGE_DATA_MAX), &message.data))
        has_room = guest_stream_send(stream, &message);
    return has_room;
}

void guest_stream_pause(struct guest_stream *stream)
{
    stream->paused = true;
    rearm(stream);
}

void guest_stream_resume(struct guest_stream *stream)
{
    stream->paused = false;
    rearm(stream);
}

void guest_stream_set_timeout(struct guest_stream *stream, uint64_t timeout_ms)
{
    stream->timeout_ms = timeout_ms;
    rearm(stream);
}

static void on_timer_closed(uv_handle_t *handle)
{
    struct guest_stream *stream = handle->data;

    buffer_release(&stream->queue);
    free(stream->failure);
    free(stream->dismissal);
    free(stream);
}

static void on_poll_closed(uv_handle_t *handle)
{
    struct guest_stream *stream = handle->data;

    uv_close((uv_handle_t *)&stream->timer, on_timer_closed);
}

void guest_stream_close(struct guest_stream *stream)
{
    if (!stream || stream->closed)
        return;
    stream->closed = true;
    if (stream->presence) {
        stream->presence->last_ms = clock_wall_ms();
        list_remove(&stream->presence_node);
    }
    list_remove(&stream->node);
    uv_timer_stop(&stream->timer);
    if (stream->socket >= 0)
        uv_close((uv_handle_t *)&stream->poll, on_poll_closed);
    else
        uv_close((uv_handle_t *)&stream->timer, on_timer_closed);
    fd_close(&stream->socket);
}

struct guest_stream *guest_stream_new(uv_loop_t *loop, struct list *waiting,
                                      const struct message *request,
                                      const struct guest_handler *handler, void *owner)
{
    struct guest_stream *stream = NEW(struct guest_stream);

    stream->handler = handler;
    stream->owner = owner;
    stream->socket = -1;
    stream->timeout_ms = GUEST_REPLY_TIMEOUT_MS;
    uv_timer_init(loop, &stream->timer);
    stream->timer.data = stream;
    list_append(waiting, &stream->node);
    guest_stream_send(stream, request);
    stream->owes_drain = false;
    return stream;
}

static void fail_soon(struct guest_stream *stream, const struct error *error)
{
    list_remove(&stream->node);
    stream->failure = NEW(struct error);
    *stream->failure = *error;
    stream->peer_is_deaf = true;
    rearm(stream);
}

void guest_streams_connect(struct list *waiting, const char *socket_path, struct list *connected)
{
    struct error error;

    LIST_EACH (stream, waiting, struct guest_stream, node) {
        stream->socket = unix_connect(socket_path, SOCK_SEQPACKET);
        if (stream->socket < 0) {
            error_set_errno(&error, "cannot reach the sandbox's VM");
            error.code = ERROR_UNAVAILABLE;
            fail_soon(stream, &error);
            continue;
        }
        list_remove(&stream->node);
        if (connected)
            list_append(connected, &stream->node);
        CHECK(uv_poll_init(stream->timer.loop, &stream->poll, stream->socket) == 0);
        stream->poll.data = stream;
        /* An owner that waits for on_drain has to get it from the loop. */
        if (!stream->owes_drain)
            flush(stream);
        rearm(stream);
    }
}

void guest_streams_fail(struct list *waiting, const struct error *error)
{
    LIST_EACH (stream, waiting, struct guest_stream, node)
        fail_soon(stream, error);
}

void guest_streams_set_patient(struct list *connected, bool is_patient)
{
    LIST_EACH (stream, connected, struct guest_stream, node) {
        if (stream->is_patient != is_patient) {
            stream->is_patient = is_patient;
            rearm(stream);
        }
    }
}

void guest_streams_dismiss(struct list *connected, const struct error *why)
{
    guest_streams_set_patient(connected, false);
    LIST_EACH (stream, connected, struct guest_stream, node) {
        list_remove(&stream->node);
        if (why) {
            stream->dismissal = NEW(struct error);
            *stream->dismissal = *why;
        }
    }
}

void presence_add(struct presence *presence, struct guest_stream *stream)
{
    stream->presence = presence;
    list_append(&presence->streams, &stream->presence_node);
}

void presence_release(struct presence *presence)
{
    LIST_EACH (stream, &presence->streams, struct guest_stream, presence_node)
        stream->presence = NULL;
    list_init(&presence->streams);
}
