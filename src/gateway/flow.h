/*
 * One TCP connection of the guest, as a relay sees it. By the time a relay starts, the flow has
 * judged the destination, recognised the protocol and, for TLS, shaken hands on both sides. The
 * relay judges each request. The flow owns the endpoints and the relay.
 */
#pragma once

#include "gateway/audit.h"
#include "gateway/endpoint.h"

#define FLOW_HOST_SIZE 254
#define CEILING_ADVICE                                                                             \
    "No policy allows it unless the operator changes `airlock serve --egress-ceiling`.\n"

enum upstream_state {
    UPSTREAM_UNASKED, /* plain HTTP starts here; see flow_dial */
    UPSTREAM_PENDING,
    UPSTREAM_READY,
    UPSTREAM_REFUSED, /* for good; answer with `refusal`, then close */
};

struct refusal {
    unsigned status;    /* 403 if it is forbidden, 502 if it failed, 503 past a limit */
    const char *rule;   /* for the audit, or "" */
    const char *reason; /* a short phrase, for the audit */
    const char *text;   /* the body: whole lines that name the host and say how to allow it */
};

struct relay;

/* Relays read these members and change none. */
struct flow {
    /* A lower-case name or an IPv4 address. It is "" until flow_claim_host if it is not known. */
    char host[FLOW_HOST_SIZE];
    bool is_named; /* a name flow */
    uint16_t port;
    /* TLS is terminated, so a READY upstream has proved that it is `host`. */
    bool is_tls;

    struct endpoint *guest;
    enum upstream_state upstream_state;
    struct endpoint *upstream; /* NULL unless READY */
    struct refusal refusal;    /* only if REFUSED, which a relay may find from its start */
};

/* Embed this in the relay's own state. Each is called from the loop, never from a call below. */
struct relay {
    /* Once at the start, then whenever either endpoint or `upstream_state` has changed. */
    void (*pump)(struct relay *relay);
    /*
     * `gateway` has a new policy and new credentials, which still admit the flow. Drop all pointers
     * into the old ones. Return false to abort the flow, as when a request under way is forbidden.
     */
    bool (*reconfigure)(struct relay *relay);
    /* The last call, however the flow ends. Free the relay, and touch no endpoint. */
    void (*destroy)(struct relay *relay);
};

/* The relays. They only set up; the guest's first bytes are unconsumed in `flow->guest`. */
struct relay *h1_relay_start(struct flow *flow);
struct relay *h2_relay_start(struct flow *flow);

/*
 * Whether a request's host, without its port and in any spelling, is the flow's. A flow that has
 * none yet takes this one and judges it, so look at `upstream_state` afterwards.
 */
MUST_CHECK bool flow_claim_host(struct flow *flow, struct span host);
/* Asks for the upstream, if it is UNASKED. The state is PENDING or REFUSED on return. */
void flow_dial(struct flow *flow);

/* Records the event with the flow's protocol, host and port, where it leaves those unset. */
void flow_audit(struct flow *flow, struct audit_event event);
/*
 * Aborts the flow unless this is called again within `ms`; 0 cancels. A relay starts with
 * GATEWAY_GUEST_DEADLINE_MS running, and cancels it when a request has passed.
 */
void flow_set_deadline(struct flow *flow, uint64_t ms);

/*
 * After any of these three there is no further `pump`. The relay and both endpoints stay valid
 * until you return to the loop, and `destroy` comes later. Calls after a close or abort do nothing.
 */

/* Sends what has been written to either side, then closes both. */
void flow_close(struct flow *flow);
/* Resets both sides, so that neither takes a cut message for a whole one. */
void flow_abort(struct flow *flow);
/*
 * Copies bytes both ways from now on, unconsumed input first, unread and unscrubbed. The upstream
 * must be READY. The relay is kept, and its `reconfigure` still decides whether the flow may stay.
 */
void flow_tunnel(struct flow *flow);
