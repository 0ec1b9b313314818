/*
 * What all parts of a gateway share. A gateway is one thread that serves one sandbox. It trusts the
 * server and the dialer, and nothing that comes from the guest or from upstream.
 */
#pragma once

#include <uv.h>

#include "base/error.h"
#include "base/json.h"
#include "proto/egress.h"

/* Past each of these, the newcomer is refused at once. */
#define GATEWAY_TCP_FLOWS_MAX 1024
#define GATEWAY_UDP_FLOWS_MAX 256
#define GATEWAY_HANDSHAKES_MAX 256
#define GATEWAY_QUERIES_MAX 128
/* Past this much in all endpoints together, each reads and queues only a little at a time. */
#define GATEWAY_BUFFERED_EASY MIB(16)
/* Past this much, an endpoint that needs more fails. */
#define GATEWAY_BUFFERED_MAX MIB(64)
/* Two for a TCP flow, one for a UDP flow, and our own. */
#define GATEWAY_OPEN_FILES (2 * GATEWAY_TCP_FLOWS_MAX + GATEWAY_UDP_FLOWS_MAX + 64)

/* For a guest to say what it wants, to finish a handshake, or to ask for its refusal. */
#define GATEWAY_GUEST_DEADLINE_MS 30000
/* For the handshake with upstream, and for the last bytes of a closed flow to move on. */
#define GATEWAY_PEER_DEADLINE_MS 30000

struct credentials;
struct policy;

struct gateway {
    uv_loop_t *loop;
    /*
     * NULL while there is no usable configuration, and then no HTTP relay runs. A new configuration
     * frees it once every relay's `reconfigure` has returned.
     */
    struct policy *policy;
    struct credentials *credentials;
};

extern struct gateway gateway;

/* Confines the process, then serves on the descriptors of egress.h until the dialer is gone. */
int gateway_run(const char *roots_directory, struct error *error);
/* The seccomp filter. Any call that is not on its list fails with EPERM. */
int gateway_confine(struct error *error);
/* Puts a configuration in force. On failure, or with NULL, nothing is allowed. */
int gateway_configure(json_t *configuration, struct error *error);

/* uv_poll_init and uv_timer_init on the gateway's loop, with the handle's `data`. */
void gateway_poll_init(uv_poll_t *poll, int fd, void *data);
void gateway_timer_init(uv_timer_t *timer, void *data);
