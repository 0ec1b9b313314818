/* Calls at given wall times. One timer serves them all. */
#pragma once

#include "core/core.h"

#define ALARM_NEVER INT64_MAX

/* Embed it in its owner, who initialises `node`, and removes that to cancel. */
struct alarm {
    struct list node; /* in core->alarms, soonest first */
    int64_t due_ms;
    /* Comes from the loop, once for each setting, and not after the core has begun to stop. */
    void (*ring)(struct alarm *alarm);
};

/* Replaces an earlier setting. */
void alarm_set(struct core *core, struct alarm *alarm, int64_t due_ms);
/* ALARM_NEVER unless it is set. */
int64_t alarm_due_ms(const struct alarm *alarm);
