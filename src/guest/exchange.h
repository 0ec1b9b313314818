/*
 * How requests are served. A handler gets the first message of a stream. It either answers at
 * once, or makes an exchange the stream's owner, which is advanced whenever the stream has news.
 * Nothing here may block, and only this module closes streams.
 */
#pragma once

#include "proto/channel.h"

enum progress {
    PROGRESS_FAILED = -1, /* the error becomes the last reply */
    PROGRESS_DONE,
    PROGRESS_WAITING,
};

struct exchange {
    enum progress (*advance)(struct exchange *exchange, struct error *error);
    /* Frees the exchange: when it is done, has failed, or would wait on a closed stream. */
    void (*release)(struct exchange *exchange);
    struct stream *stream;
};

/* The request is valid during the call. PROGRESS_WAITING means that the stream has an owner. */
typedef enum progress request_handler(struct stream *stream, const struct message *request,
                                      struct error *error);

/* Serves every stream that has news. `handlers` is indexed by message type. */
void exchanges_advance(struct channel *channel, request_handler *const handlers[UINT8_MAX + 1]);

/* Makes `exchange` the owner of its stream. Returns PROGRESS_WAITING. */
enum progress exchange_begin(struct exchange *exchange);
/* Sends the last reply. Returns PROGRESS_DONE. */
enum progress reply_with(struct stream *stream, const struct message *last);
enum progress reply_ok(struct stream *stream);

/* Decodes the next message without consuming it. Anything but DATA or END is a failure. */
enum progress peek_data(const struct stream *stream, struct message *message, struct error *error);
