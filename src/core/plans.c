/* The sandbox state machine, as data. docs/lifecycle.md tells users the same. */
#include "core/plans.h"

#include "core/fork.h"
#include "core/snapshot.h"
#include "core/steps.h"

#define STEPS(...) ((step *const[]){__VA_ARGS__, NULL})

static step *const no_steps[] = {NULL};
static const struct plan succeed = {.steps = no_steps, .admits_streams = true};
static const struct plan needless = {
    .steps = no_steps, .admits_streams = true, .is_needless = true};

static const struct plan create = {
    .outcome = SANDBOX_RUNNING,
    .steps = STEPS(await_base, restore_new_vm, prepare_network, identify_guest, connect_network,
                   record_running),
    .undo = STEPS(blame_earlier_vmm, erase_vm, record_failed),
};

static const struct plan create_from_pool = {
    .shown = SANDBOX_STARTING,
    .outcome = SANDBOX_RUNNING,
    .steps = STEPS(resume_vm, set_clock, connect_network, record_running),
    .undo = STEPS(erase_vm, record_failed),
};

static const struct plan abandon_create = {
    .outcome = SANDBOX_FAILED,
    .steps = STEPS(fail_as_interrupted),
    .undo = STEPS(erase_vm, record_failed),
};

static const struct plan report_failure = {.steps = STEPS(fail_as_recorded)};

/* An update is stored when it is accepted, and queued only to put a policy in force. */
static const struct plan apply_policy = {.steps = STEPS(connect_network), .admits_streams = true};

/* The flush is for a host that goes down meanwhile. */
static const struct plan pause_running = {
    .shown = SANDBOX_PAUSING,
    .outcome = SANDBOX_PAUSED,
    .steps = STEPS(try_to_flush_disk_briefly, pause_vm, record_paused),
};

static const struct plan resume = {
    .shown = SANDBOX_RESUMING,
    .outcome = SANDBOX_RUNNING,
    .steps = STEPS(resume_vm, try_to_set_clock, record_resumed),
};

/* The flush makes the disk whole by itself, for a host that cannot restore the memory. */
static const struct plan suspend_running = {
    .shown = SANDBOX_SUSPENDING,
    .outcome = SANDBOX_SUSPENDED,
    .steps = STEPS(await_turn, begin_sealed_state, try_to_flush_disk, save_vm, take_disk,
                   complete_state, record_suspended, finish_network, erase_vm, merge_state_later),
    .undo = STEPS(resume_vm, try_to_set_clock),
};

static const struct plan suspend_paused = {
    .shown = SANDBOX_SUSPENDING,
    .outcome = SANDBOX_SUSPENDED,
    .steps = STEPS(await_turn, begin_sealed_state, save_vm, take_disk, complete_state,
                   record_suspended, finish_network, erase_vm, merge_state_later),
};

static const struct plan restore = {
    .shown = SANDBOX_RESTORING,
    .outcome = SANDBOX_RUNNING,
    .steps = STEPS(admit, restore_saved_vm, prepare_network, reseed_guest, connect_network,
                   record_woken),
    .undo = STEPS(blame_earlier_vmm, erase_vm, record_failed_wake),
};

static const struct plan kill_vm = {
    .shown = SANDBOX_STOPPING,
    .outcome = SANDBOX_STOPPED,
    .steps = STEPS(finish_network, halt_vm, record_stopped),
};

static const struct plan stop_running = {
    .shown = SANDBOX_STOPPING,
    .steps = STEPS(try_to_flush_disk),
    .then = &kill_vm,
};

static const struct plan stop_paused = {
    .shown = SANDBOX_STOPPING,
    .steps = STEPS(resume_vm),
    .then = &stop_running,
};

static const struct plan stop_suspended = {
    .shown = SANDBOX_STOPPING,
    .outcome = SANDBOX_STOPPED,
    .steps = STEPS(unpack_disk, record_unpacked),
    .undo = STEPS(erase_vm),
};

static const struct plan start = {
    .shown = SANDBOX_STARTING,
    .outcome = SANDBOX_RUNNING,
    .steps = STEPS(admit, boot_vm, prepare_network, identify_guest, connect_network,
                   run_start_command, record_running),
    .undo = STEPS(halt_vm),
};

static const struct plan start_suspended = {
    .shown = SANDBOX_STARTING,
    .steps = STEPS(check_memory_is_lost, admit, unpack_disk, record_unpacked),
    .undo = STEPS(erase_vm),
    .then = &start,
};

static const struct plan checkpoint_running = {
    .shown = SANDBOX_SUSPENDING,
    .admits_streams = true,
    .steps = STEPS(check_checkpoint, await_turn, begin_sealed_state, try_to_flush_disk, save_vm,
                   copy_disk, resume_vm, try_to_set_clock, complete_state, record_checkpoint),
    .undo = STEPS(resume_vm, try_to_set_clock),
};

static const struct plan checkpoint_paused = {
    .shown = SANDBOX_SUSPENDING,
    .steps = STEPS(check_checkpoint, await_turn, begin_sealed_state, save_vm, copy_disk,
                   complete_state, record_checkpoint),
};

static const struct plan checkpoint_suspended = {
    .steps = STEPS(share_own_state, record_checkpoint),
};

static step *const rollback_steps[] = {choose_checkpoint, record_suspended, finish_network,
                                       erase_vm,          record_rewound,   NULL};
static const struct plan roll_back = {
    .shown = SANDBOX_RESTORING,
    .outcome = SANDBOX_SUSPENDED,
    .steps = rollback_steps,
};

static const struct plan roll_back_and_run = {
    .shown = SANDBOX_RESTORING,
    .steps = rollback_steps,
    .then = &restore,
};

static const struct plan bear_children = {
    .admits_streams = true,
    .steps = STEPS(give_up_turn, admit_children, start_children),
    .undo = STEPS(delete_children),
};

static const struct plan fork_running = {
    .admits_streams = true,
    .steps = STEPS(admit_children, await_turn, begin_passing_state, save_vm, copy_disk, resume_vm,
                   try_to_set_clock, complete_state, merge_state),
    .undo = STEPS(resume_vm, try_to_set_clock),
    .then = &bear_children,
};

static const struct plan fork_paused = {
    .steps = STEPS(admit_children, await_turn, begin_passing_state, save_vm, copy_disk,
                   complete_state, merge_state),
    .then = &bear_children,
};

static const struct plan fork_suspended = {
    .steps = STEPS(check_host, share_own_state, merge_state),
    .then = &bear_children,
};

static const struct plan conclude_fork = {
    .admits_streams = true,
    .steps = STEPS(check_children),
    .undo = STEPS(delete_children),
};

static const struct plan delete_sandbox = {
    .outcome = SANDBOX_DELETED,
    .steps = STEPS(record_deleting, finish_network, erase_vm, record_deleted),
};

// clang-format off
static const struct plan *const plans[OPERATION_KIND_COUNT][SANDBOX_DELETED + 1] = {
    [OPERATION_CREATE] = {
        [SANDBOX_CREATING] = &create,
        [SANDBOX_RUNNING] = &succeed,
        [SANDBOX_FAILED] = &report_failure},
    [OPERATION_UPDATE] = {
        [SANDBOX_RUNNING] = &apply_policy,
        [SANDBOX_PAUSED] = &apply_policy,
        [SANDBOX_SUSPENDED] = &succeed,
        [SANDBOX_STOPPED] = &succeed,
        [SANDBOX_FAILED] = &succeed},
    [OPERATION_PAUSE] = {
        [SANDBOX_RUNNING] = &pause_running,
        [SANDBOX_PAUSED] = &needless},
    [OPERATION_RESUME] = {
        [SANDBOX_RUNNING] = &needless,
        [SANDBOX_PAUSED] = &resume},
    [OPERATION_SUSPEND] = {
        [SANDBOX_RUNNING] = &suspend_running,
        [SANDBOX_PAUSED] = &suspend_paused,
        [SANDBOX_SUSPENDED] = &needless},
    [OPERATION_RESTORE] = {
        [SANDBOX_RUNNING] = &needless,
        [SANDBOX_SUSPENDED] = &restore},
    [OPERATION_WAKE] = {
        [SANDBOX_RUNNING] = &needless,
        [SANDBOX_PAUSED] = &resume,
        [SANDBOX_SUSPENDED] = &restore,
        [SANDBOX_STOPPED] = &start},
    [OPERATION_STOP] = {
        [SANDBOX_RUNNING] = &stop_running,
        [SANDBOX_PAUSED] = &stop_paused,
        [SANDBOX_SUSPENDED] = &stop_suspended,
        [SANDBOX_STOPPED] = &needless},
    [OPERATION_KILL] = {
        [SANDBOX_RUNNING] = &kill_vm,
        [SANDBOX_PAUSED] = &kill_vm,
        [SANDBOX_SUSPENDED] = &stop_suspended,
        [SANDBOX_STOPPED] = &needless},
    [OPERATION_START] = {
        [SANDBOX_RUNNING] = &needless,
        [SANDBOX_SUSPENDED] = &start_suspended,
        [SANDBOX_STOPPED] = &start,
        [SANDBOX_FAILED] = &start},
    [OPERATION_CHECKPOINT] = {
        [SANDBOX_RUNNING] = &checkpoint_running,
        [SANDBOX_PAUSED] = &checkpoint_paused,
        [SANDBOX_SUSPENDED] = &checkpoint_suspended},
    [OPERATION_ROLLBACK] = {
        [SANDBOX_RUNNING] = &roll_back,
        [SANDBOX_PAUSED] = &roll_back,
        [SANDBOX_SUSPENDED] = &roll_back,
        [SANDBOX_STOPPED] = &roll_back,
        [SANDBOX_FAILED] = &roll_back},
    [OPERATION_FORK] = {
        [SANDBOX_RUNNING] = &fork_running,
        [SANDBOX_PAUSED] = &fork_paused,
        [SANDBOX_SUSPENDED] = &fork_suspended},
    [OPERATION_DELETE] = {
        [SANDBOX_CREATING] = &delete_sandbox,
        [SANDBOX_RUNNING] = &delete_sandbox,
        [SANDBOX_PAUSED] = &delete_sandbox,
        [SANDBOX_SUSPENDED] = &delete_sandbox,
        [SANDBOX_STOPPED] = &delete_sandbox,
        [SANDBOX_FAILED] = &delete_sandbox,
        [SANDBOX_DELETING] = &delete_sandbox,
        [SANDBOX_DELETED] = &needless},
};
// clang-format on

static bool has_checkpoint(struct core *core, const struct operation_record *checkpoint)
{
    char id[ID_SIZE];
    struct error ignored;

    operation_snapshot_id(checkpoint, id);
    return snapshot_find(core, checkpoint->tenant, id, &ignored);
}

/* For the operations that cannot simply be run again. */
static const struct plan *plan_to_conclude(struct core *core, const struct operation_record *record,
                                           enum sandbox_state state)
{
    if (record->kind == OPERATION_CREATE && state == SANDBOX_CREATING)
        return &abandon_create;
    if (record->kind == OPERATION_CHECKPOINT && has_checkpoint(core, record))
        return &succeed;
    if (record->kind == OPERATION_FORK && fork_has_children(core, record))
        return &conclude_fork;
    return NULL;
}

const struct plan *plan_for(const struct sandbox *sandbox, const struct operation *operation,
                            enum sandbox_state state)
{
    const struct operation_record *record = &operation->record;
    const struct plan *plan = plans[record->kind][state];
    const struct plan *conclusion =
        operation->is_inherited ? plan_to_conclude(sandbox->core, record, state) : NULL;

    if (conclusion)
        return conclusion;
    if (plan == &create && sandbox->vm)
        return &create_from_pool;
    if (plan == &roll_back && record->arguments.restarts)
        return &roll_back_and_run;
    return plan;
}

/* A VM that is gone, as after a reboot, leaves its sandbox stopped. */
static const struct plan adopt_running = {
    .outcome = SANDBOX_RUNNING,
    .steps = STEPS(adopt_vm, resume_vm, adopt_network),
    .undo = STEPS(halt_vm, record_stopped),
};

static const struct plan adopt_paused = {
    .steps = STEPS(adopt_vm, pause_vm, adopt_network),
    .undo = STEPS(halt_vm, record_stopped),
};

static const struct plan erase_remains = {.steps = STEPS(erase_vm)};
static const struct plan halt_remains = {.steps = STEPS(halt_vm)};

const struct plan *plan_to_recover(enum sandbox_state state)
{
    static const struct plan *const recoveries[SANDBOX_DELETED + 1] = {
        [SANDBOX_RUNNING] = &adopt_running,   [SANDBOX_PAUSED] = &adopt_paused,
        [SANDBOX_SUSPENDED] = &erase_remains, [SANDBOX_STOPPED] = &halt_remains,
        [SANDBOX_FAILED] = &halt_remains,     [SANDBOX_DELETING] = &delete_sandbox,
    };

    return recoveries[state];
}

static const struct plan bury = {.outcome = SANDBOX_FAILED, .steps = STEPS(record_lost, halt_vm)};

const struct plan *plan_to_bury(void)
{
    return &bury;
}
