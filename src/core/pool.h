/*
 * Warm pools: VMs that are restored, identified and paused ahead of demand. A VM leaves its pool
 * for one sandbox and never returns. Pools fill one VM at a time, at low priority.
 */
#pragma once

#include "core/vm.h"

struct pool {
    struct list node; /* in core->pools */
    struct base *base;
    struct base_waiter base_waiter;
    uint32_t size;
    uint32_t count;
    struct vm **paused; /* oldest first */
    struct vm *filling;
};

int pools_start(struct core *core, struct error *error);
/* After a change of tags: each pool moves to the release that its reference now names, if any. In
 * maintenance there are no pools. */
void pools_follow_tags(struct core *core);
void pools_stop(struct core *core);

/* What has come of one of the operator's settings. */
struct pool_status {
    const struct base *base; /* NULL while the setting names no release */
    uint32_t size;           /* 0 if a later setting has replaced it */
    uint32_t ready;
};

/* `index` is that of the setting in the core's configuration. */
struct pool_status pool_status(struct core *core, size_t index);

/* The paused VM that pool_claim would take next, or NULL. Its id becomes the sandbox's. */
struct vm *pool_peek(struct core *core, const struct base *base);
void pool_claim(struct vm *vm, void *owner, vm_failure *on_owner_failure);
