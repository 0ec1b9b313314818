/*
 * One end of a channel against a hostile peer. The first byte picks the role. The rest is a script
 * that mixes what the peer sends with what the owner does. Memory must stay bounded throughout.
 */
#include "proto/channel.h"

#define SESSION 1
#define STEPS_MAX 256
#define INBOX_BOUND (STREAM_WINDOW + 3 * MESSAGE_SIZE_MAX)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const uint8_t nonce[LINK_NONCE_SIZE] = "0123456789abcdef";
static const uint8_t zeros[MESSAGE_SIZE_MAX];

static uint8_t take_byte(struct span *script)
{
    uint8_t byte;

    return span_take_u8(script, &byte) ? byte : 0;
}

static struct span take_bytes(struct span *script)
{
    size_t length = take_byte(script);
    struct span bytes;

    CHECK(span_take(script, LESSER(length, script->length), &bytes));
    return bytes;
}

static void receive_frame(struct link *link, uint8_t kind, uint32_t stream, struct span payload)
{
    buffer_append_u8(&link->input, kind);
    buffer_append_u32(&link->input, stream);
    buffer_append_u32(&link->input, (uint32_t)payload.length);
    buffer_append_span(&link->input, payload);
    buffer_append_u8(&link->input, 0xA5);
}

static void receive_greeting(struct link *link, uint64_t session, uint64_t received)
{
    AUTO_BUFFER struct buffer payload = {0};

    buffer_append(&payload, nonce, sizeof(nonce));
    buffer_append_u32(&payload, GUEST_PROTOCOL_VERSION);
    buffer_append_u64(&payload, session);
    buffer_append_u64(&payload, received);
    receive_frame(link, link->role == LINK_HOST ? FRAME_WELCOME : FRAME_HELLO, 0,
                  buffer_span(&payload));
}

static void serve(struct stream *stream, uint8_t actions)
{
    struct message message;
    struct span encoded;

    while ((actions & 1) && stream_peek(stream, &encoded)) {
        if (message_decode(encoded, &message) && stream_can_send(stream))
            stream_send(stream, &message);
        stream_consume(stream);
    }
    while ((actions & 2) && !stream->peer_closed && stream_can_send(stream))
        stream_send_encoded(stream, span_of(zeros, sizeof(zeros)));
    if ((actions & 4) || stream_has_ended(stream))
        stream_close(stream);
}

static void run_step(struct channel *channel, struct span *script)
{
    struct link *link = &channel->link;
    uint8_t operation = take_byte(script);
    uint8_t argument = take_byte(script);

    switch (operation % 8) {
    case 0:
        buffer_append_span(&link->input, take_bytes(script));
        break;
    case 1:
        receive_frame(link, argument % 8, argument / 8, take_bytes(script));
        break;
    case 2:
        receive_frame(link, FRAME_MESSAGE, argument, span_of(zeros, sizeof(zeros)));
        break;
    case 3:
        receive_greeting(link, SESSION + operation / 128, argument);
        break;
    case 4:
        link_connect(link, link->role == LINK_HOST ? nonce : NULL);
        break;
    case 5:
        link_output_done(link, link_output(link).length >> (argument % 16));
        break;
    case 6:
        if (link->role == LINK_HOST)
            channel_open(channel);
        break;
    default:
        for (struct stream *stream; (stream = channel_next_ready(channel));)
            serve(stream, argument);
    }
}

static void check_bounds(const struct channel *channel)
{
    CHECK(channel->link.input.length < LINK_PAYLOAD_MAX + 16);
    CHECK(channel->link.transmitted <= channel->link.backlog.length);
    CHECK(channel->link.backlog.length < 2 * LINK_BACKLOG_HIGH);
    LIST_EACH (stream, &channel->streams, struct stream, node)
        CHECK(stream->inbox.length < INBOX_BOUND && stream->credit <= (int64_t)STREAM_WINDOW);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span script = span_of(data, size);
    bool is_host = take_byte(&script) % 2;
    struct channel channel;
    struct error error;

    channel_init(&channel, is_host ? LINK_HOST : LINK_GUEST, is_host ? SESSION : 0);
    link_connect(&channel.link, is_host ? nonce : NULL);
    for (int step = 0; step < STEPS_MAX && script.length > 0; step++) {
        run_step(&channel, &script);
        if (channel_process_input(&channel, &error) < 0) {
            /* A keeper gives up on its guest. An agent waits for the next greeting. */
            if (is_host)
                break;
            link_connect(&channel.link, NULL);
        }
        check_bounds(&channel);
    }
    channel_release(&channel);
    return 0;
}
