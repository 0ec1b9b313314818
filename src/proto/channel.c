#include "proto/channel.h"

#include "base/memory.h"

#define LENGTH_SIZE sizeof(uint32_t)
/* The window, the message that overshoots it, and a last one. */
#define INBOX_MAX (STREAM_WINDOW + 2 * (LENGTH_SIZE + MESSAGE_SIZE_MAX))
/* The guest still holds streams that the host has closed and that it is finishing with. */
#define GUEST_STREAMS_MAX (2 * (size_t)CHANNEL_STREAMS_MAX)

void channel_init(struct channel *channel, enum link_role role, uint64_t session)
{
    link_init(&channel->link, role, session);
    list_init(&channel->streams);
    list_init(&channel->ready);
    channel->last_stream_id = 0;
}

static void stream_free(struct stream *stream)
{
    list_remove(&stream->node);
    list_remove(&stream->ready_node);
    buffer_release(&stream->inbox);
    free(stream);
}

void channel_release(struct channel *channel)
{
    LIST_EACH (stream, &channel->streams, struct stream, node)
        stream_free(stream);
    link_release(&channel->link);
}

static struct stream *stream_new(struct channel *channel, uint32_t id)
{
    struct stream *stream = NEW(struct stream);

    stream->channel = channel;
    stream->id = id;
    stream->credit = STREAM_WINDOW;
    list_init(&stream->ready_node);
    list_append(&channel->streams, &stream->node);
    return stream;
}

static struct stream *find_open(struct channel *channel, uint32_t id)
{
    LIST_EACH (stream, &channel->streams, struct stream, node) {
        if (stream->id == id && !stream->peer_closed)
            return stream;
    }
    return NULL;
}

void stream_mark_ready(struct stream *stream)
{
    if (list_is_empty(&stream->ready_node))
        list_append(&stream->channel->ready, &stream->ready_node);
}

static void send_frame(struct stream *stream, enum frame_kind kind, struct span payload)
{
    if (!stream->peer_closed)
        link_send(&stream->channel->link, &(struct frame){kind, stream->id, payload});
}

static int on_open(struct channel *channel, uint32_t id, struct error *error)
{
    if (channel->link.role != LINK_GUEST || find_open(channel, id))
        return FAIL(error, ERROR_INVALID, "opened stream %u out of turn", id);
    if (list_count(&channel->streams) < GUEST_STREAMS_MAX)
        stream_mark_ready(stream_new(channel, id));
    else
        link_send(&channel->link, &(struct frame){.kind = FRAME_CLOSE, .stream = id});
    return 0;
}

static int on_frame(struct channel *channel, struct frame *frame, struct error *error)
{
    if (frame->kind == FRAME_OPEN)
        return on_open(channel, frame->stream, error);

    /* Frames that were in flight when we closed the stream are dropped. */
    struct stream *stream = find_open(channel, frame->stream);
    if (!stream)
        return 0;

    if (frame->kind == FRAME_MESSAGE) {
        if (stream->inbox.length + LENGTH_SIZE + frame->payload.length > INBOX_MAX)
            return FAIL(error, ERROR_INVALID, "overran the window of stream %u", stream->id);
        buffer_append_u32(&stream->inbox, (uint32_t)frame->payload.length);
        buffer_append_span(&stream->inbox, frame->payload);
    } else if (frame->kind == FRAME_CREDIT) {
        uint32_t credit;
        if (!span_take_u32(&frame->payload, &credit) ||
            stream->credit + credit > (int64_t)STREAM_WINDOW)
            return FAIL(error, ERROR_INVALID, "gave undue credit on stream %u", stream->id);
        stream->credit += credit;
    } else {
        stream->peer_closed = true;
    }
    stream_mark_ready(stream);
    return 0;
}

static void abandon_streams(struct channel *channel)
{
    LIST_EACH (stream, &channel->streams, struct stream, node) {
        stream->peer_closed = true;
        buffer_clear(&stream->inbox);
        stream_mark_ready(stream);
    }
}

static bool is_congested(const struct channel *channel)
{
    return channel->link.backlog.length >= LINK_BACKLOG_HIGH;
}

int channel_process_input(struct channel *channel, struct error *error)
{
    bool was_congested = is_congested(channel);
    enum link_event event;
    struct frame frame;

    while ((event = link_next(&channel->link, &frame, error)) != LINK_NEEDS_INPUT) {
        if (event == LINK_NEW_SESSION)
            abandon_streams(channel);
        else if (event == LINK_FAILED || on_frame(channel, &frame, error) < 0)
            return -1;
    }
    if (was_congested && !is_congested(channel)) {
        LIST_EACH (stream, &channel->streams, struct stream, node)
            stream_mark_ready(stream);
        /* Take turns at being first, or the oldest streams would fill the link every time. */
        struct stream *first = LIST_FIRST(&channel->streams, struct stream, node);
        if (first) {
            list_remove(&first->node);
            list_append(&channel->streams, &first->node);
        }
    }
    return 0;
}

struct stream *channel_next_ready(struct channel *channel)
{
    struct stream *stream = LIST_FIRST(&channel->ready, struct stream, ready_node);

    if (stream)
        list_remove(&stream->ready_node);
    return stream;
}

struct stream *channel_open(struct channel *channel)
{
    CHECK(channel->link.role == LINK_HOST);
    if (list_count(&channel->streams) >= CHANNEL_STREAMS_MAX)
        return NULL;
    do
        channel->last_stream_id++;
    while (find_open(channel, channel->last_stream_id));

    struct stream *stream = stream_new(channel, channel->last_stream_id);
    send_frame(stream, FRAME_OPEN, span_of(NULL, 0));
    return stream;
}

bool stream_peek(const struct stream *stream, struct span *message)
{
    struct span inbox = buffer_span(&stream->inbox);
    uint32_t length;

    return span_take_u32(&inbox, &length) && span_take(&inbox, length, message);
}

void stream_consume(struct stream *stream)
{
    struct span message;

    CHECK(stream_peek(stream, &message));
    buffer_consume(&stream->inbox, LENGTH_SIZE + message.length);
    stream->credit_owed += LENGTH_SIZE + message.length;
    if (stream->credit_owed >= STREAM_WINDOW / 2) {
        uint32_t credit = (uint32_t)stream->credit_owed;
        send_frame(stream, FRAME_CREDIT, span_of(&credit, sizeof(credit)));
        stream->credit_owed = 0;
    }
}

bool stream_has_ended(const struct stream *stream)
{
    return stream->peer_closed && stream->inbox.length == 0;
}

bool stream_can_send(const struct stream *stream)
{
    return stream->credit > 0 && !is_congested(stream->channel);
}

void stream_send_encoded(struct stream *stream, struct span message)
{
    if (stream->peer_closed)
        return;
    stream->credit -= (int64_t)(LENGTH_SIZE + message.length);
    send_frame(stream, FRAME_MESSAGE, message);
}

void stream_send(struct stream *stream, const struct message *message)
{
    AUTO_BUFFER struct buffer encoded = {0};

    message_encode(message, &encoded);
    stream_send_encoded(stream, buffer_span(&encoded));
}

void stream_close(struct stream *stream)
{
    send_frame(stream, FRAME_CLOSE, span_of(NULL, 0));
    stream_free(stream);
}
