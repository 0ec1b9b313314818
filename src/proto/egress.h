/*
 * What the server, a sandbox's gateway and its dialer say to each other, over SOCK_SEQPACKET. The
 * gateway faces the guest, so the other two trust nothing that it sends. Both outlive upgrades of
 * the server: released layouts never change, new types are added.
 */
#pragma once

#include "proto/wire.h"

#define EGRESS_PROTOCOL_VERSION 1
#define EGRESS_MESSAGE_MAX KIB(8)
#define EGRESS_CONFIGURATION_MAX MIB(4)

/* Each is the first process of a jail of its own, and exits when the other's socket closes. */
enum {
    EGRESS_FD_LISTENER = 3, /* for the server; a new connection replaces the last */
    EGRESS_FD_PEER = 4,     /* between the gateway and the dialer */
    /* All that the guest sends arrives on these two, with its original destination. */
    GATEWAY_FD_TCP = 5, /* listening; see getsockname on a connection */
    GATEWAY_FD_UDP = 6, /* see IP_ORIGDSTADDR; answer from a socket that is bound to that address */
};

/* Read-only: the program, its libraries and, for a gateway, trusted roots named as in a CApath. */
#define EGRESS_TOOLS "/tools"
/* The host's own, at the same paths. */
#define DIALER_RESOLV_CONF "/etc/resolv.conf"
#define DIALER_HOSTS "/etc/hosts"

enum egress_type {
    /* To the server. */
    EGRESS_GREETING = 1,   /* first on every connection */
    EGRESS_CONFIGURED = 2, /* it is in force, and the flows that it forbids are closed */
    EGRESS_AUDIT = 3,      /* gateway only */
    EGRESS_COUNTERS = 4,   /* gateway only; at most every second, and only after a change */

    /*
     * From the server, with a descriptor whose file holds JSON. Until the first, nothing is
     * allowed. One that cannot be used leaves nothing allowed. Unknown members are ignored.
     *
     *   dialer   {"policy": POLICY, "ceiling": POLICY if there is one, "allow_private": [CIDR...]}
     *   gateway  {"policy": POLICY with no part sealed, "ceiling": POLICY if there is one,
     *             "certificate": PEM, "key": PEM,      the intermediate
     *             "secrets": [{"id", "name", "placeholder" or null, "hosts": [...],
     *                          "value" or null if it is deleted, "former_values": [...],
     *                          "expires_ms" or 0, "per_minute" or 0}...]}
     */
    EGRESS_CONFIGURE = 16,
    EGRESS_FINISH = 17, /* gateway only: send the audit events that are queued, and exit */

    /* From the gateway to the dialer; each gets an ANSWER with its serial, not always in order. */
    EGRESS_RESOLVE = 32, /* only whether the name has an address that may be dialled */
    EGRESS_DIAL = 33,
    /*
     * After a DIAL that is DONE, with a descriptor: a connected TCP socket or, for UDP, a
     * SOCK_SEQPACKET socket whose messages the dialer relays, since a UDP socket can send anywhere.
     */
    EGRESS_ANSWER = 34,
};

enum dial_outcome {
    DIAL_DONE,
    DIAL_DENIED,          /* by the policy */
    DIAL_BLOCKED_ADDRESS, /* private, or the host's own */
    DIAL_NO_SUCH_NAME,
    DIAL_FAILED, /* no answer from DNS, refused, unreachable or timed out */
    DIAL_BUSY,
    DIAL_OUTCOME_END,
};

enum audit_decision {
    AUDIT_ALLOW,
    AUDIT_DENY,
    AUDIT_INJECT,
    AUDIT_SCRUB,   /* a secret came back and was masked */
    AUDIT_DROPPED, /* `count` events were lost to a full queue */
    AUDIT_DECISION_END,
};

struct egress_counters {
    uint64_t tcp_active;
    uint64_t tcp_total;
    uint64_t tcp_denied;
    uint64_t udp_active;
    uint64_t bytes_forwarded;
};

struct egress_message {
    enum egress_type type;
    uint32_t serial;
    union {
        struct {
            uint32_t version;
        } greeting;
        struct {
            const char *problem; /* or "" */
        } configured;
        /* Text is printable, at most AUDIT_TEXT_MAX bytes each, and "" where it does not apply. */
        struct {
            int64_t time_ms;
            uint32_t decision;
            const char *protocol; /* dns, tcp, udp, tls, http or https */
            const char *host;     /* a name or an address */
            uint32_t port;
            const char *method;
            const char *path;   /* without its query */
            const char *rule;   /* as in "allow[2]", "default" or a credential rule's id */
            const char *secret; /* its name */
            const char *reason;
            uint32_t count;
        } audit;
        struct egress_counters counters;
        /* RESOLVE has only `host`. */
        struct {
            const char *host; /* a name or an address */
            uint32_t port;
            bool is_udp;
        } dial;
        struct {
            uint32_t outcome;
            const char *address; /* that was dialled or refused, or "" */
            const char *reason;  /* for people, unless DONE */
        } answer;
    };
};

#define AUDIT_TEXT_MAX 512

void egress_encode(const struct egress_message *message, struct buffer *to);
/* Checks the layout and each field's range. Text points into `from`. */
MUST_CHECK bool egress_decode(struct span from, struct egress_message *message);
