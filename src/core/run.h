/*
 * A run takes one sandbox through a plan, which is a list of steps. If a step fails, the plan's
 * undo steps take it back to where it was.
 *
 * Only stable states are stored, and a step stores a change before it lets go of what the old
 * record named. So whenever the server dies, the next one finds a record whose files are whole,
 * makes the VM agree with it, and runs the interrupted operation again from its beginning.
 */
#pragma once

#include "core/lifecycle.h"

struct run;

/* Returns 0, or -1, or STEP_WAITS if run_continue is to follow. */
typedef int step(struct run *run, struct error *error);
#define STEP_WAITS 1

/* No plan leads to this state or has to show it, so it stands for the one that is recorded. */
#define STATE_UNCHANGED SANDBOX_CREATING

struct plan {
    enum sandbox_state shown;
    enum sandbox_state outcome;
    bool admits_streams; /* the VM may pause, but those that are opened meanwhile lose nothing */
    bool is_needless;
    step *const *steps; /* up to a NULL */
    step *const *undo;  /* likewise, or NULL; one of these that fails stops nothing */
    const struct plan *then;
};

struct run {
    struct core *core;
    struct sandbox *sandbox;
    struct operation *operation; /* NULL if nobody asked for it */
    const struct plan *plan;
    enum sandbox_state shown;
    struct error failure; /* its code is 0 until the undoing begins */

    step *const *next;
    unsigned steps_taken;
    bool is_waiting;

    /* What steps leave for later ones. */
    struct saved *saved; /* being written, or chosen */
    json_t *blueprint;   /* of the VM being booted */

    /* What steps wait for. */
    struct base_waiter base_waiter;
    struct egress_waiter egress_waiter;
    struct list saver; /* in core->savers or core->waiting_savers */
    bool has_turn;
    bool awaits_vm;
};

void run_begin(struct sandbox *sandbox, struct operation *operation, const struct plan *plan);
/* Takes steps until one has to wait. Returns whether the run has ended. */
bool run_advance(struct run *run);
void run_free(struct run *run);

/* Ends a step's wait. With an error the step has failed. It also serves as a job_done. */
void run_continue(void *context, const struct error *error);

/* turn.c: saves are heavy on the disk, so only a few run at once. */

step await_turn;
step give_up_turn;
