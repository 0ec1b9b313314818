#include "guest/exchange.h"

enum progress exchange_begin(struct exchange *exchange)
{
    exchange->stream->owner = exchange;
    return PROGRESS_WAITING;
}

enum progress reply_with(struct stream *stream, const struct message *last)
{
    stream_send(stream, last);
    return PROGRESS_DONE;
}

enum progress reply_ok(struct stream *stream)
{
    return reply_with(stream, &(struct message){.type = MESSAGE_OK});
}

enum progress peek_data(const struct stream *stream, struct message *message, struct error *error)
{
    struct span encoded;

    if (!stream_peek(stream, &encoded))
        return PROGRESS_WAITING;
    if (!message_decode(encoded, message) ||
        (message->type != MESSAGE_DATA && message->type != MESSAGE_END))
        return FAIL(error, ERROR_INVALID, "the guest agent expected data");
    return PROGRESS_DONE;
}

static enum progress take_request(struct stream *stream, request_handler *const *handlers,
                                  struct error *error)
{
    struct message request;
    struct span encoded;

    if (!stream_peek(stream, &encoded) || !stream_can_send(stream))
        return PROGRESS_WAITING;
    if (!message_decode(encoded, &request) || !handlers[request.type])
        return FAIL(error, ERROR_INVALID, "this sandbox's agent does not understand the request");

    enum progress progress = handlers[request.type](stream, &request, error);
    stream_consume(stream);
    return progress;
}

static void serve(struct stream *stream, request_handler *const *handlers)
{
    enum progress progress = PROGRESS_WAITING;
    struct error error;

    if (!stream->owner)
        progress = take_request(stream, handlers, &error);

    struct exchange *exchange = stream->owner;
    if (exchange)
        progress = exchange->advance(exchange, &error);
    if (progress == PROGRESS_WAITING && !stream->peer_closed)
        return;

    if (exchange)
        exchange->release(exchange);
    if (progress == PROGRESS_FAILED) {
        struct message failure = message_from_error(&error);
        stream_send(stream, &failure);
    }
    stream_close(stream);
}

void exchanges_advance(struct channel *channel, request_handler *const handlers[UINT8_MAX + 1])
{
    for (struct stream *stream; (stream = channel_next_ready(channel));)
        serve(stream, handlers);
}
