/*
 * The inside of the HTTP/2 relay. It is a server to the guest and a client to the upstream, and
 * trusts neither. Each stream of the guest is paired with one of the upstream. No frame is passed
 * on: settings, pings and flow control belong to each connection alone.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/list.h"
#include "gateway/http_response.h"

#define H2_STREAMS_MAX 128        /* on one connection */
#define H2_STREAMS_IN_ALL_MAX 512 /* past it, REFUSED_STREAM */
#define H2_FIELDS_MAX 256
#define H2_HEAD_MAX KIB(64)
#define H2_INTERIM_HEADS_MAX 16 /* later ones are dropped */

/*
 * A window is what a peer can make us hold for a stream, since it opens again only as the data
 * leaves. It starts small, and grows for a stream that moves while the shared allowance lasts.
 */
#define H2_WINDOW_MIN KIB(64)
#define H2_WINDOW_MAX MIB(2)
#define H2_WINDOW_GROWTH_IN_ALL_MAX MIB(32)

enum h2_peer {
    H2_GUEST,
    H2_UPSTREAM,
    H2_PEERS
};

/* The connection with one peer. */
struct h2_side {
    struct h2_relay *relay;
    enum h2_peer peer;
    struct endpoint *endpoint;
    nghttp2_session *session; /* NULL until it is opened */
    struct buffer output;
    bool has_written;
    bool is_broken;
    size_t stream_count;

    bool is_leaving; /* it sent GOAWAY, or is lost */
    uint32_t leaving_code;

    /* How many more frames that carry nothing it may send, and as of when. */
    int64_t credit;
    int64_t credit_ms;
};

struct h2_relay {
    struct relay relay;
    struct flow *flow;
    struct h2_side sides[H2_PEERS];
    struct list streams;
    bool has_answered; /* in any way */
    bool upstream_has_served;
    bool upstream_is_lost;
    bool has_sent_goaway;
};

/* A stream with one peer, and what that peer has sent on it. */
struct h2_half {
    int32_t id;
    bool is_open;
    uint32_t close_code;

    struct field_list fields; /* of a head that is arriving; in the end, the trailers */
    bool has_too_many_fields;
    bool has_head;
    struct buffer data;
    bool has_ended;
    bool is_discarded; /* the other peer takes no more */

    size_t window;
    size_t passed; /* since the window last grew */
};

struct h2_stream {
    struct list node;
    struct h2_relay *relay;
    struct h2_half halves[H2_PEERS];
    bool is_held; /* the request has neither left nor been answered */
    bool is_grpc;
    bool is_reset; /* towards the guest */
    unsigned interim_heads;

    struct request request;
    struct response response;
    struct buffer filtered; /* the response's body, if it is filtered */
    bool is_filter_finished;
};

/* h2_side.c: nghttp2's sessions. */

void h2_side_open(struct h2_side *side, struct h2_relay *relay, enum h2_peer peer,
                  struct endpoint *endpoint);
void h2_side_release(struct h2_side *side);
/* Each returns whether it moved any bytes. */
bool h2_side_receive(struct h2_side *side);
bool h2_side_transmit(struct h2_side *side);
/* Whether the connection has no further use, for good or for bad. */
bool h2_side_is_over(const struct h2_side *side);

/* h2_stream.c: what becomes of heads and of streams. */

/* NULL if there are too many. */
struct h2_stream *h2_stream_new(struct h2_relay *relay, int32_t guest_id);
void h2_stream_free(struct h2_stream *stream);
void h2_stream_take_head(struct h2_stream *stream, enum h2_peer from, bool is_end);
void h2_stream_note_close(struct h2_stream *stream, enum h2_peer peer, uint32_t code);
/* Does what has become possible, and may free the stream. Never call it from inside nghttp2. */
void h2_stream_advance(struct h2_stream *stream);
void h2_stream_reset_guest(struct h2_stream *stream, uint32_t code);
/* Submits the trailers of `from` to the other peer. False if there are none. */
bool h2_stream_pass_trailers(struct h2_stream *stream, enum h2_peer from);

/* h2_body.c: data and flow control. */

extern const nghttp2_data_provider h2_body_provider;

void h2_body_take(struct h2_stream *stream, enum h2_peer from, struct span data);
/* Says that there is news of the body of `from`: data, its end or its loss. */
void h2_body_wake(struct h2_stream *stream, enum h2_peer from);
/* Appends what the provider has promised. */
void h2_body_give(struct h2_stream *stream, enum h2_peer from, size_t size, struct buffer *to);
/* Drops what is held and all that follows, and lets the sender go on. */
void h2_body_discard(struct h2_stream *stream, enum h2_peer from);
void h2_body_release(struct h2_half *half);

static inline enum h2_peer h2_other(enum h2_peer peer)
{
    return peer == H2_GUEST ? H2_UPSTREAM : H2_GUEST;
}

static inline nghttp2_session *h2_session(const struct h2_stream *stream, enum h2_peer peer)
{
    return stream->relay->sides[peer].session;
}
