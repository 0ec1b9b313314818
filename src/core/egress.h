/*
 * Keeps each networked sandbox's gateway and dialer running, with its current policy and secrets.
 * Whatever goes wrong with either ends both, so the sandbox has no network until they are back.
 */
#pragma once

#include "core/core.h"
#include "proto/egress.h"

struct sandbox;
struct vm;

struct egress_waiter {
    struct list node; /* remove it from its list to stop waiting */
    /*
     * From the loop, once nothing follows an older policy or holds an older secret. With an error,
     * that is because the sandbox has no network for now.
     */
    void (*on_done)(struct egress_waiter *waiter, const struct error *error);
};

/*
 * Starts the two for a VM that has answered and has had none, since that takes far longer than to
 * configure them. Until then the guest's traffic waits.
 */
void egress_stand_by(struct vm *vm);
/* Makes those, if any, the sandbox's, for egress_update. It ends them if they are of no use. */
void egress_take_standby(struct sandbox *sandbox);
/* Brings the network of a sandbox whose VM runs into line with its record. */
void egress_update(struct sandbox *sandbox, struct egress_waiter *waiter);
/* Ends it for good, once the gateway has sent its last events. egress_close follows. */
void egress_finish(struct sandbox *sandbox, struct egress_waiter *waiter);
/* As egress_update, for one that an earlier server left. */
void egress_adopt(struct sandbox *sandbox);
/* Lets go of the two, and leaves them running. Harmless if there are none. */
void egress_close(struct sandbox *sandbox);

/* The gateway's last EGRESS_COUNTERS, or NULL if it is not running. */
const struct egress_message *egress_counters(const struct sandbox *sandbox);

/* Embed it in whatever waits. */
struct egress_refresh {
    void (*on_done)(struct egress_refresh *refresh);

    struct list parts;
};

/*
 * Sends their secrets again to the tenant's gateways. Returns false, and never calls, if there are
 * none; otherwise on_done comes once, later. Canceling is harmless at any time after this.
 */
bool egress_refresh_tenant(struct core *core, const char *tenant, struct egress_refresh *refresh);
void egress_refresh_cancel(struct egress_refresh *refresh);
