/* What becomes of a sandbox that nobody uses, and what wakes it. No I/O. */
#pragma once

#include "base/json.h"
#include "base/macro.h"

/* Why a sandbox is not idle. Each but the last has a clock, and the first two are clients'. */
enum activity {
    ACTIVITY_ACCESS,
    ACTIVITY_COMMAND, /* which is access too */
    ACTIVITY_GUEST,   /* access, or work that the guest does by itself */
    ACTIVITY_NONE,    /* it only observes: that keeps nothing awake, and wakes nothing */
};
#define CLIENT_CLOCK_COUNT ACTIVITY_GUEST
#define IDLE_CLOCK_COUNT ACTIVITY_NONE

/* By rising severity. */
enum idle_action {
    IDLE_NONE,
    IDLE_PAUSE,
    IDLE_SUSPEND,
    IDLE_STOP,
    IDLE_DELETE,
    IDLE_ACTION_COUNT,
};

/* For clients and for the store. Both end with NULL. */
extern const char *const activity_names[];
extern const char *const idle_action_names[];

struct idle_rules {
    bool wakes_on[CLIENT_CLOCK_COUNT];
    /* The seconds on each clock after which an action is due. 0 is never, as IDLE_NONE always is.
     */
    uint32_t after_s[IDLE_CLOCK_COUNT][IDLE_ACTION_COUNT];
    /* How long after the last access a busy guest can still hold its clock. 0 is for ever. */
    uint32_t guest_extension_s;
};

extern const struct idle_rules idle_rules_none;
extern const struct idle_rules idle_rules_default;

bool idle_rules_use_clock(const struct idle_rules *rules, enum activity clock);
/* If the rules have just one action, and that on the access clock. Otherwise IDLE_NONE. */
enum idle_action idle_rules_sole_action(const struct idle_rules *rules);

/* As a record holds them. NULL reads as the default. */
json_t *idle_rules_to_stored(const struct idle_rules *rules);
struct idle_rules idle_rules_from_stored(const json_t *stored);
