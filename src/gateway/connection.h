/*
 * A guest's TCP connection in full, of which relays see only the flow. connection.c gives it its
 * life and end, opening.c takes it from its first bytes to a relay or a tunnel, and flow.c holds
 * its upstream, its refusal and its audit.
 */
#pragma once

#include <netinet/in.h>

#include "gateway/classify.h"
#include "gateway/dial.h"
#include "gateway/flow.h"
#include "gateway/gateway.h"
#include "gateway/hello.h"
#include "gateway/tls.h"
#include "proto/policy.h"

enum stage {
    STAGE_LISTENING, /* for the guest's first bytes; again inside terminated TLS */
    STAGE_DIALLING,
    STAGE_UPSTREAM_HANDSHAKE,
    STAGE_GUEST_HANDSHAKE,
    STAGE_RELAYING,
    STAGE_TUNNELLING,
    STAGE_CLOSING,
    STAGE_ENDED,
};

struct connection {
    struct flow flow;
    struct list link;
    enum stage stage;
    uv_timer_t deadline;
    struct in_addr destination;
    bool is_dns;
    struct relay *relay;

    /* What the guest said first, and how the policy took it. */
    enum speech speech;
    struct hello hello;
    bool is_inspected;
    bool carries_other; /* bytes pass unread, in the clear or inside terminated TLS */
    char rule[sizeof(((struct verdict *)0)->rule)];
    /* While listening: whether any bytes have passed already, and how many of the guest's. */
    bool has_passed_bytes;
    size_t passed;
    bool is_in_doubt;
    bool counts_as_handshake;

    struct dial dial;
    char dialled[ADDRESS_TEXT_SIZE];
    struct endpoint *upstream; /* `flow.upstream` once a relay may use it */

    char *refusal_reason;
    char *refusal_text;
    bool is_audited;
};

static inline struct connection *connection_of(struct flow *flow)
{
    return CONTAINER_OF(flow, struct connection, flow);
}

/* connection.c */

/* Starts to accept. */
void connections_start(void);
/* Closes those that the configuration in force would not admit in the same way. */
void connections_reconfigure(void);
/* The callback of both endpoints, whose context is the connection. */
void connection_advance(void *context);

/* opening.c */

void opening_start(struct connection *connection);
/* One step of a stage before STAGE_RELAYING. */
void opening_advance(struct connection *connection);
/* When its deadline passes in such a stage. */
void opening_expire(struct connection *connection);
/* Gives back its place among the handshakes, if it has one. */
void opening_release(struct connection *connection);
/* Whether the policy in force admits all that the connection has been found to be. */
struct verdict opening_judge(const struct connection *connection);

/* flow.c */

enum {
    STATUS_FORBIDDEN = 403,
    STATUS_BAD_GATEWAY = 502,
    STATUS_UNAVAILABLE = 503
};

/* Each drops the upstream for good. Only the first refusal counts, unless a later one forbids. */
void flow_refuse(struct flow *flow, unsigned status, const char *format, ...) PRINTF(3);
void flow_forbid(struct flow *flow, const struct verdict *verdict);
/* Records the flow's refusal or, if it was dialled, its admission, unless it has had an event. */
void flow_audit_outcome(struct flow *flow);
