/* A sandbox's operations run one at a time, in order, each by the plan for the state it meets. */
#include "core/lifecycle.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "core/plans.h"
#include "core/session.h"
#include "core/terms.h"
#include "core/vm.h"

/* Whoever asked for an operation that long ago no longer expects it. */
#define QUEUED_MS_MAX ((int64_t)30 * 60 * 1000)

enum sandbox_state sandbox_state(const struct sandbox *sandbox)
{
    const struct run *run = sandbox->run;

    return run && run->shown != STATE_UNCHANGED ? run->shown : sandbox->record.state;
}

static enum sandbox_state state_after(const struct plan *plan, enum sandbox_state state)
{
    for (; plan; plan = plan->then) {
        if (plan->outcome != STATE_UNCHANGED)
            state = plan->outcome;
    }
    return state;
}

enum sandbox_state sandbox_destination(const struct sandbox *sandbox)
{
    const struct run *run = sandbox->run;
    enum sandbox_state state = sandbox->record.state;

    if (run)
        state = state_after(run->plan, state);
    LIST_EACH (operation, &sandbox->operations, struct operation, node) {
        if (!run || operation != run->operation)
            state = state_after(plan_for(sandbox, operation, state), state);
    }
    return state;
}

bool sandbox_is_reachable(const struct sandbox *sandbox)
{
    const struct run *run = sandbox->run;

    if (sandbox->record.state != SANDBOX_RUNNING || !sandbox->vm || sandbox->vm->failure.code ||
        (run && !run->plan->admits_streams))
        return false;
    /* Nor may a stream slip in just ahead of an operation that would cut it. */
    LIST_EACH (operation, &sandbox->operations, struct operation, node) {
        const struct plan *plan = plan_for(sandbox, operation, SANDBOX_RUNNING);

        if ((!run || operation != run->operation) && plan && !plan->admits_streams)
            return false;
    }
    return true;
}

static void end_early(struct sandbox *sandbox, struct operation *operation,
                      enum operation_state state, const struct error *error)
{
    operation_record_complete(&operation->record, sandbox->record.state, error);
    operation->record.state = state;
    operation_retire(sandbox->core, operation);
}

static void refuse(struct sandbox *sandbox, struct operation *operation)
{
    struct error error;

    error_set(&error, ERROR_CONFLICT, "cannot %s a sandbox that is %s",
              operation_kind_name(operation->record.kind),
              sandbox_state_name(sandbox->record.state));
    error_add_detail(&error, "reason", "sandbox_not_running");
    end_early(sandbox, operation, OPERATION_FAILED, &error);
}

/* A delete is always wanted, and an update is in the record already. */
static bool has_expired(const struct operation *operation)
{
    const struct operation_record *record = &operation->record;

    return record->kind != OPERATION_DELETE && record->kind != OPERATION_UPDATE &&
           !operation->is_inherited && clock_wall_ms() - record->created_ms > QUEUED_MS_MAX;
}

static void begin_operation(struct sandbox *sandbox, struct operation *operation)
{
    const struct plan *plan = plan_for(sandbox, operation, sandbox->record.state);
    struct error error;

    if (has_expired(operation)) {
        error_set(&error, ERROR_UNAVAILABLE, "the operation waited too long for those before it");
        error_add_detail(&error, "reason", "operation_deadline_exceeded");
        end_early(sandbox, operation, OPERATION_EXPIRED, &error);
    } else if (!plan) {
        refuse(sandbox, operation);
    } else {
        operation->record.state = OPERATION_RUNNING;
        operation->record.started_ms = clock_wall_ms();
        run_begin(sandbox, operation, plan);
    }
}

static void end_run(struct sandbox *sandbox)
{
    struct run *run = TAKE(sandbox->run);
    struct operation *operation = run->operation;
    const struct error *failure = run->failure.code ? &run->failure : NULL;

    if (failure && !operation)
        log_warning("%s: cannot take over: %s", sandbox->record.id, failure->message);
    if (operation) {
        operation_record_complete(&operation->record, sandbox->record.state, failure);
        operation->record.was_needless = run->plan->is_needless;
        idle_note_operation(sandbox, &operation->record);
    }
    saved_release(TAKE(sandbox->origin));
    run_free(run);
    terms_follow(sandbox);
    if (operation)
        operation_retire(sandbox->core, operation);
}

/* Returns false if there is nothing to do for now. */
static bool take_one_stride(struct sandbox *sandbox)
{
    struct operation *operation = LIST_FIRST(&sandbox->operations, struct operation, node);

    if (sandbox->run) {
        if (!run_advance(sandbox->run))
            return false;
        end_run(sandbox);
    } else if (sandbox->vm && sandbox->vm->failure.code) {
        run_begin(sandbox, NULL, plan_to_bury());
    } else if (operation) {
        begin_operation(sandbox, operation);
    } else {
        return false;
    }
    return true;
}

void lifecycle_advance(struct sandbox *sandbox)
{
    /* Whoever is told that an operation has ended may ask for another. */
    if (sandbox->is_advancing)
        return;
    sandbox->is_advancing = true;
    while (take_one_stride(sandbox))
        sandbox_settle_streams(sandbox);
    sandbox_settle_streams(sandbox);
    sandbox->is_advancing = false;

    if (sandbox->record.state == SANDBOX_DELETED) {
        sessions_forget_sandbox(sandbox->core, sandbox->record.id);
        sandbox_free(sandbox);
    } else {
        idle_schedule(sandbox);
        rolling_schedule(sandbox);
    }
}

void lifecycle_cancel_create(struct sandbox *sandbox)
{
    struct run *run = sandbox->run;
    struct error error;

    if (!run || list_is_empty(&run->base_waiter.node))
        return;

    struct operation *create = run->operation;
    list_remove(&run->base_waiter.node);
    run_free(TAKE(sandbox->run));
    error_set(&error, ERROR_CONFLICT, "the sandbox was deleted before it started");
    end_early(sandbox, create, OPERATION_CANCELED, &error);
}

void lifecycle_recover(struct sandbox *sandbox)
{
    const struct plan *plan = plan_to_recover(sandbox->record.state);

    if (plan)
        run_begin(sandbox, NULL, plan);
}
