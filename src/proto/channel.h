/*
 * Streams of messages multiplexed over a link, each with its own flow control, so that a stalled
 * stream holds up no other. The host opens streams and either side closes them. No I/O happens
 * here, and nothing is called back: after input or output, the owner takes the streams that have
 * news from channel_next_ready and moves each as far as it can.
 *
 * A sender may have STREAM_WINDOW bytes, plus one message, in the peer's inbox. The peer returns
 * credit as it consumes them.
 */
#pragma once

#include "base/list.h"
#include "proto/link.h"

#define CHANNEL_STREAMS_MAX 256
#define STREAM_WINDOW KIB(256)

struct stream {
    void *owner; /* for the caller; NULL in a stream that the peer has just opened */

    struct channel *channel;
    struct list node;
    struct list ready_node;
    uint32_t id;
    bool peer_closed;
    int64_t credit;      /* what we may still send */
    size_t credit_owed;  /* consumed, but not yet returned to the peer */
    struct buffer inbox; /* messages, each after a 32-bit length */
};

struct channel {
    struct link link; /* the owner moves bytes through this */
    struct list streams;
    struct list ready;
    uint32_t last_stream_id;
};

void channel_init(struct channel *channel, enum link_role role, uint64_t session);
void channel_release(struct channel *channel);

/* Parses what has been appended to `link.input`. Fails if the peer broke the protocol. */
int channel_process_input(struct channel *channel, struct error *error);

/*
 * A stream that was opened or closed by the peer, got a message, or may send again; NULL when
 * there is none. Each piece of news is reported once.
 */
struct stream *channel_next_ready(struct channel *channel);
/* Makes channel_next_ready report the stream, for news that came from elsewhere. */
void stream_mark_ready(struct stream *stream);

/* Host only. NULL when CHANNEL_STREAMS_MAX are open. */
struct stream *channel_open(struct channel *channel);

/* The oldest unconsumed message, still encoded. It is valid until the next input. */
MUST_CHECK bool stream_peek(const struct stream *stream, struct span *message);
void stream_consume(struct stream *stream);
/* The peer has closed it, and everything that it sent has been consumed. */
bool stream_has_ended(const struct stream *stream);

bool stream_can_send(const struct stream *stream);
/*
 * Only while stream_can_send, but a last message before the close needs no credit. Messages to a
 * peer that has closed the stream are dropped.
 */
void stream_send_encoded(struct stream *stream, struct span message);
void stream_send(struct stream *stream, const struct message *message);

/* Frees the stream; every stream needs this once. What was sent still arrives. */
void stream_close(struct stream *stream);
