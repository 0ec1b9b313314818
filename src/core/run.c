#include "core/run.h"

#include <signal.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

static void follow(struct run *run, const struct plan *plan)
{
    run->plan = plan;
    run->shown = plan->shown;
    run->next = plan->steps;
}

void run_begin(struct sandbox *sandbox, struct operation *operation, const struct plan *plan)
{
    struct run *run = NEW(struct run);

    run->core = sandbox->core;
    run->sandbox = sandbox;
    run->operation = operation;
    list_init(&run->base_waiter.node);
    list_init(&run->egress_waiter.node);
    list_init(&run->saver);
    follow(run, plan);
    sandbox->run = run;
}

void run_free(struct run *run)
{
    give_up_turn(run, NULL);
    saved_release(run->saved);
    json_decref(run->blueprint);
    free(run);
}

static void end_step(struct run *run, const struct error *error)
{
    run->is_waiting = false;
    run->awaits_vm = false;
    if (error && run->failure.code) {
        log_warning("%s, while undoing: %s", run->sandbox->record.id, error->message);
    } else if (error) {
        run->failure = *error;
        run->next = run->plan->undo;
    }
}

void run_continue(void *context, const struct error *error)
{
    struct run *run = context;

    CHECK(run->is_waiting);
    end_step(run, error);
    lifecycle_advance(run->sandbox);
}

/* With AIRLOCK_CRASH_AT=suspend:3 the server dies after a suspend's third step. For tests. */
static void crash_if_asked(const struct run *run)
{
    const char *wanted = getenv("AIRLOCK_CRASH_AT");

    if (!wanted || !run->operation)
        return;

    AUTO_FREE char *here =
        xprintf("%s:%u", operation_kind_name(run->operation->record.kind), run->steps_taken);
    if (text_equal(wanted, here))
        (void)raise(SIGKILL);
}

static step *take_next_step(struct run *run)
{
    if (!run->failure.code && !*run->next && run->plan->then)
        follow(run, run->plan->then);
    return run->next && *run->next ? *run->next++ : NULL;
}

bool run_advance(struct run *run)
{
    struct error error;

    while (!run->is_waiting) {
        crash_if_asked(run);

        step *next = take_next_step(run);
        if (!next)
            return true;
        run->steps_taken++;
        run->is_waiting = true;

        int result = next(run, &error);
        if (result != STEP_WAITS)
            end_step(run, result < 0 ? &error : NULL);
    }
    return false;
}
