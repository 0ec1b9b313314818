/*
 * Stands in for a gateway's flow and endpoints, in memory, so that a test can be both the guest and
 * the upstream of a relay. The policy, the credentials and the scrubber are the real ones.
 */
#pragma once

#include "base/buffer.h"
#include "gateway/flow.h"

/* Both are allowed, but for DELETE and for /private. The secret is bound to the first. */
#define BOUND_HOST "api.example.com"
#define PLAIN_HOST "www.example.com"
#define SECRET "sk-Zq81xWv7Lp30"
#define MASKED "***************"
#define PLACEHOLDER "airlock-placeholder-0123456789abcdef"

/* It is congested until the test takes its output. */
struct endpoint {
    struct buffer input;
    struct buffer output;
    bool has_ended;
    bool was_cut;
    const char *failure;
    bool is_finished;
    bool is_finished_abruptly;
};

struct rig {
    struct flow flow;
    struct endpoint guest;
    struct endpoint upstream;
    struct relay *relay;
    enum {
        RIG_RELAYING,
        RIG_TUNNELLING,
        RIG_CLOSED,
        RIG_ABORTED
    } state;
    struct buffer audit; /* a line for each event: decision, method, path, rule, secret */
    struct buffer taken;
    bool has_changed_secret;
};

extern struct rig rig;

/* With TLS the upstream is ready, and without it is unasked. It ends the last rig. */
void rig_start(struct relay *(*start)(struct flow *), const char *host, bool is_tls);
void rig_stop(void);
void rig_pump(void);
void rig_connect(void);
void rig_refuse(unsigned status);
/* Denies `path_prefix` in place of /private, and returns what the relay says to that. */
bool rig_reconfigure(const char *path_prefix);
/* The same for a new value of the secret, or NULL to delete it, and a new host. */
bool rig_change_secret(const char *value, const char *host);

void rig_send(struct endpoint *from, struct span bytes);
void rig_end(struct endpoint *from);
/* What the relay has written, valid until the next call. The relay may then write more. */
const char *rig_take(struct endpoint *endpoint);
