/* Carries out a sandbox's idle rules: keeps its clocks, acts when they run out, and wakes it. */
#pragma once

#include "core/alarm.h"
#include "core/guest.h"
#include "core/idle_rules.h"
#include "store/operations.h"

struct sandbox;

struct idle {
    struct idle_rules rules; /* the record's, parsed */
    struct presence clocks[CLIENT_CLOCK_COUNT];
    bool guest_is_busy;    /* until a sample shows otherwise */
    int64_t guest_busy_ms; /* when it last was */
    struct alarm alarm;
    struct idle_tries {
        unsigned count;
        int64_t last_ms;
    } tries[IDLE_ACTION_COUNT];
    /* Of the last wake that a request caused. */
    struct error wake_failure;
    int64_t wake_failed_ms; /* monotonic; 0 if none has */
};

/* When the next action is due if nobody uses the sandbox from now on, or 0 if none will be. */
int64_t idle_deadline_ms(const struct sandbox *sandbox);
/*
 * Gives its only rule a new time, which starts now. It wakes nothing. Other rules than a single one
 * on the access clock fail with ERROR_PRECONDITION.
 */
int idle_set_timeout(struct sandbox *sandbox, uint32_t seconds, struct error *error);

/* The rest is for the core. */

void idle_init(struct sandbox *sandbox);
void idle_release(struct sandbox *sandbox);
/* Takes the rules and the clocks from the record. */
void idle_read_record(struct sandbox *sandbox);

/* Queues a wake if the sandbox is on its way to sleep, or there, and its rules or terms ask. */
int idle_wake(struct sandbox *sandbox, enum activity activity, struct error *error);
/* If such a wake has just failed, why; no other is tried meanwhile. Otherwise NULL. */
const struct error *idle_wake_failure(const struct sandbox *sandbox);
void idle_touch(struct sandbox *sandbox, enum activity activity);
/* Stops the clock until the stream is closed. */
void idle_hold(struct sandbox *sandbox, enum activity activity, struct guest_stream *stream);
/* A guest is busy with a tenth of one CPU. */
#define GUEST_BUSY_CPUS 0.1
void idle_note_guest(struct sandbox *sandbox, bool is_busy);
void idle_note_operation(struct sandbox *sandbox, const struct operation_record *completed);
/* For when its operations have all ended. */
void idle_schedule(struct sandbox *sandbox);
/* Stores every clock as it stands, once no client is left. */
void idle_store_clocks(struct core *core);
