/*
 * What all parts of a gateway share. A gateway is one thread that serves one sandbox. It trusts the
 * server and the dialer, and nothing that comes from the guest or from upstream.
 */
#pragma once

#include <uv.h>

#include "proto/egress.h"

/* Past each of these, the newcomer is refused at once. */
#define GATEWAY_TCP_FLOWS_MAX 1024
#define GATEWAY_UDP_FLOWS_MAX 256
#define GATEWAY_HANDSHAKES_MAX 256
#define GATEWAY_QUERIES_MAX 128
/* Past this much in all endpoints together, each reads and queues only a little at a time. */
#define GATEWAY_BUFFERED_MAX MIB(16)

/* For a guest to say what it wants, to finish a handshake, or to ask for its refusal. */
#define GATEWAY_GUEST_DEADLINE_MS 30000
/* For the handshake with upstream, and for the last bytes of a closed flow to move on. */
#define GATEWAY_PEER_DEADLINE_MS 30000

struct credentials;
struct policy;

struct gateway {
    uv_loop_t *loop;
    /*
     * Both are NULL while there is no usable configuration, and then no relay runs. A new
     * configuration frees them once every relay's `reconfigure` has returned.
     */
    struct policy *policy;
    struct credentials *credentials;
};

extern struct gateway gateway;
