/*
 * Host maintenance. Beginning it suspends every live sandbox and lets no VM start; ending it wakes
 * the same ones. It is stored, so it lasts through restarts and reboots. Until the last of them is
 * back no timeout acts, since no client could have kept its sandbox in use.
 */
#pragma once

#include "base/json.h"
#include "base/list.h"
#include "store/operations.h"

/* Enough to keep the disk busy, and few enough that none misses a deadline. */
#define MAINTENANCE_WAKES_MAX 4
#define MAINTENANCE_FAILURES_MAX 100

struct core;
struct sandbox;

struct maintenance {
    int64_t began_ms;      /* 0 unless it is on */
    struct list absentees; /* the sandboxes that are to come back */
    json_t *failures;      /* since the last begin or end: {sandbox_id, message} */
};

enum maintenance_state {
    MAINTENANCE_OFF,
    MAINTENANCE_SUSPENDING,
    MAINTENANCE_ON,
    MAINTENANCE_WAKING,
};

struct maintenance_status {
    enum maintenance_state state;
    size_t live;      /* sandboxes that have a VM */
    size_t returning; /* those that are to be woken */
};

bool maintenance_is_on(const struct core *core);
bool maintenance_holds_timeouts(const struct core *core);
/* Fails with ERROR_CAPACITY and the reason `maintenance` while it is on. */
int maintenance_check(const struct core *core, struct error *error);
struct maintenance_status maintenance_status(struct core *core);

/* Both only start the work. Beginning again tries those once more that could not be suspended. */
int maintenance_begin(struct core *core, struct error *error);
int maintenance_end(struct core *core, struct error *error);

/* The rest is for the core. */

/* Before any sandbox advances. maintenance_continue follows once they have been taken over. */
int maintenance_load(struct core *core, struct error *error);
void maintenance_continue(struct core *core);
/* For a sandbox that its client has asked to be suspended, and which therefore stays so. */
void maintenance_forget(struct sandbox *sandbox);
/* Before the sandboxes are freed. */
void maintenance_release(struct core *core);
