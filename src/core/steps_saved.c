/* Steps that write, choose and read saved states. `run->saved` is the one in hand. */
#include "core/admission.h"
#include "core/job.h"
#include "core/merged.h"
#include "core/snapshot.h"
#include "core/steps.h"
#include "core/vm.h"

static int in_background(struct run *run, job_work *work)
{
    job_start_for(run->core, run->sandbox->record.tenant, work, run_continue, run);
    return STEP_WAITS;
}

static int begin_state(struct run *run, bool is_sealed, struct error *error)
{
    const struct sandbox *sandbox = run->sandbox;
    const struct sandbox_record *record = &sandbox->record;

    if (base_is_lost(sandbox->base, record->blueprint))
        return FAIL(error, ERROR_PRECONDITION,
                    "the sandbox cannot be saved, since its base is gone from the data directory; "
                    "stop it and start it again first");
    if (admission_check_save(error) < 0) {
        merged_drop_unused();
        if (admission_check_save(error) < 0)
            return -1;
    }
    run->saved = saved_new(run->core, record->tenant, record->blueprint, is_sealed);
    return 0;
}

int begin_sealed_state(struct run *run, struct error *error)
{
    return begin_state(run, true, error);
}

int begin_passing_state(struct run *run, struct error *error)
{
    if (begin_state(run, false, error) < 0)
        return -1;
    merged_begin(run->saved);
    return 0;
}

static int verify(void *context, struct error *error)
{
    const struct run *run = context;

    return saved_verify(run->saved, NULL, error);
}

int share_own_state(struct run *run, UNUSED struct error *error)
{
    run->saved = saved_hold(run->sandbox->saved);
    return in_background(run, verify);
}

/* The sandbox gives up its present only for a past that is whole. */
int choose_checkpoint(struct run *run, struct error *error)
{
    const struct operation_arguments *arguments = &run->operation->record.arguments;
    const struct snapshot *snapshot =
        snapshot_of_sandbox(run->core, run->sandbox->record.id, arguments->snapshot, error);

    if (!snapshot || (arguments->restarts && saved_check_host(snapshot->saved, error) < 0))
        return -1;
    run->saved = saved_hold(snapshot->saved);
    return in_background(run, verify);
}

static int capture_by_copy(void *context, struct error *error)
{
    const struct run *run = context;

    return saved_capture_disk(run->saved, run->sandbox->vm->directory, false, error);
}

int copy_disk(struct run *run, UNUSED struct error *error)
{
    return in_background(run, capture_by_copy);
}

static int capture_by_link(void *context, struct error *error)
{
    const struct run *run = context;

    return saved_capture_disk(run->saved, run->sandbox->vm->directory, true, error);
}

int take_disk(struct run *run, UNUSED struct error *error)
{
    return in_background(run, capture_by_link);
}

static int complete(void *context, struct error *error)
{
    const struct run *run = context;

    return saved_complete(run->saved, run->sandbox->vm->directory, error);
}

static void on_completed(void *context, const struct error *error)
{
    struct run *run = context;

    saved_measure(run->saved);
    run_continue(run, error);
}

int complete_state(struct run *run, UNUSED struct error *error)
{
    job_start_for(run->core, run->sandbox->record.tenant, complete, on_completed, run);
    return STEP_WAITS;
}

static int merge(void *context, struct error *error)
{
    const struct run *run = context;

    return merged_link(run->saved, NULL, error);
}

/* Once, or each child would hold a thread while it waits for the first. */
int merge_state(struct run *run, UNUSED struct error *error)
{
    return in_background(run, merge);
}

/* A sandbox that was idle for long enough to be suspended is unlikely to be wanted soon. */
int merge_state_later(struct run *run, UNUSED struct error *error)
{
    if (!run->operation->record.arguments.is_automatic)
        merged_prepare(run->saved);
    return 0;
}

static int unpack(void *context, struct error *error)
{
    const struct run *run = context;

    return vm_unpack_disk(run->sandbox->record.id, run->sandbox->saved, error);
}

int unpack_disk(struct run *run, UNUSED struct error *error)
{
    return in_background(run, unpack);
}
