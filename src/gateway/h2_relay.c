#include "base/memory.h"
#include "gateway/h2.h"

static void lose_upstream(struct h2_relay *relay)
{
    struct h2_side *upstream = &relay->sides[H2_UPSTREAM];

    relay->upstream_is_lost = upstream->is_leaving = true;
    endpoint_finish(upstream->endpoint);
    LIST_EACH (stream, &relay->streams, struct h2_stream, node)
        h2_stream_note_close(stream, H2_UPSTREAM, NGHTTP2_INTERNAL_ERROR);
}

static bool has_upstream(const struct h2_relay *relay)
{
    return relay->sides[H2_UPSTREAM].session && !relay->upstream_is_lost;
}

/* Returns whether anything happened. */
static bool turn(struct h2_relay *relay)
{
    struct h2_side *guest = &relay->sides[H2_GUEST];
    struct h2_side *upstream = &relay->sides[H2_UPSTREAM];
    bool has_moved = h2_side_receive(guest);

    /* Whatever the upstream says is for the guest, so it waits while the guest reads nothing. */
    if (has_upstream(relay) && !endpoint_is_congested(guest->endpoint))
        has_moved |= h2_side_receive(upstream);
    if (!guest->is_broken) {
        LIST_EACH (stream, &relay->streams, struct h2_stream, node)
            h2_stream_advance(stream);
    }
    has_moved |= h2_side_transmit(guest);
    if (!has_upstream(relay))
        return has_moved;
    has_moved |= h2_side_transmit(upstream);
    if (!h2_side_is_over(upstream))
        return has_moved;
    lose_upstream(relay);
    return true;
}

/* Only once the guest has had an answer, or it would connect again and never learn why. */
static bool should_go_away(const struct h2_relay *relay)
{
    return !relay->has_sent_goaway && relay->has_answered &&
           (relay->flow->upstream_state == UPSTREAM_REFUSED ||
            relay->sides[H2_UPSTREAM].is_leaving);
}

static void close_flow(struct h2_relay *relay)
{
    struct h2_side *upstream = &relay->sides[H2_UPSTREAM];

    if (has_upstream(relay)) {
        nghttp2_session_terminate_session(upstream->session, NGHTTP2_NO_ERROR);
        h2_side_transmit(upstream);
    }
    flow_close(relay->flow);
}

static void pump(struct relay *base)
{
    struct h2_relay *relay = CONTAINER_OF(base, struct h2_relay, relay);
    struct h2_side *guest = &relay->sides[H2_GUEST];
    struct h2_side *upstream = &relay->sides[H2_UPSTREAM];

    if (!upstream->session && relay->flow->upstream_state == UPSTREAM_READY)
        h2_side_open(upstream, relay, H2_UPSTREAM, relay->flow->upstream);
    while (turn(relay))
        continue;
    /* It goes last, since some clients read nothing after it. */
    if (should_go_away(relay)) {
        relay->has_sent_goaway = true;
        nghttp2_submit_goaway(guest->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(guest->session),
                              upstream->leaving_code, NULL, 0);
        while (turn(relay))
            continue;
    }
    if (h2_side_is_over(guest))
        close_flow(relay);
}

static bool reconfigure(struct relay *base)
{
    struct h2_relay *relay = CONTAINER_OF(base, struct h2_relay, relay);

    LIST_EACH (stream, &relay->streams, struct h2_stream, node) {
        if (stream->halves[H2_GUEST].has_head && !request_is_still_allowed(&stream->request))
            return false;
    }
    return true;
}

static void destroy(struct relay *base)
{
    struct h2_relay *relay = CONTAINER_OF(base, struct h2_relay, relay);

    for (size_t peer = 0; peer < H2_PEERS; peer++)
        h2_side_release(&relay->sides[peer]);
    LIST_EACH (stream, &relay->streams, struct h2_stream, node)
        h2_stream_free(stream);
    free(relay);
}

struct relay *h2_relay_start(struct flow *flow)
{
    struct h2_relay *relay = NEW(struct h2_relay);

    relay->relay = (struct relay){pump, reconfigure, destroy};
    relay->flow = flow;
    list_init(&relay->streams);
    h2_side_open(&relay->sides[H2_GUEST], relay, H2_GUEST, flow->guest);
    return &relay->relay;
}
