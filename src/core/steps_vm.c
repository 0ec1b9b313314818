/* Steps that act on a sandbox's VM and its network. */
#include "base/clock.h"
#include "base/log.h"
#include "core/blueprint.h"
#include "core/pool.h"
#include "core/startup.h"
#include "core/steps.h"

/* How long a busy or hostile guest can hold an operation up. */
#define FLUSH_TIMEOUT_MS 30000
#define BRIEF_FLUSH_TIMEOUT_MS 2000
#define SET_CLOCK_TIMEOUT_MS 10000
#define READY_WAIT_MAX_S 60

static void go_on(struct vm *vm)
{
    const struct sandbox *sandbox = vm->owner;

    run_continue(sandbox->run, NULL);
}

/* If no step waits for the VM, the next that needs it fails, or else the VM is buried. */
static void on_vm_failure(struct vm *vm, const struct error *error)
{
    struct sandbox *sandbox = vm->owner;

    if (sandbox->run && sandbox->run->awaits_vm)
        run_continue(sandbox->run, error);
    else
        lifecycle_advance(sandbox);
}

/* Returns STEP_WAITS if the step may ask something of the VM. */
static int await_vm(struct run *run, struct error *error)
{
    const struct vm *vm = run->sandbox->vm;

    if (vm->failure.code) {
        *error = vm->failure;
        return -1;
    }
    run->awaits_vm = true;
    return STEP_WAITS;
}

void sandbox_claim_vm(struct sandbox *sandbox, struct vm *pooled)
{
    pool_claim(pooled, sandbox, on_vm_failure);
    sandbox->vm = pooled;
}

void sandbox_apply_cpu_quota(struct sandbox *sandbox)
{
    const struct sandbox_record *record = &sandbox->record;
    bool has_jail = record->state == SANDBOX_RUNNING || record->state == SANDBOX_PAUSED;

    if (has_jail && sandbox->vm && !sandbox->vm->is_stopping && record->requested.vcpu != 0)
        vm_set_cpu_quota(sandbox->vm, LESSER(record->requested.vcpu, record->shape.vcpu));
}

static void on_base_done(struct base_waiter *waiter, const struct error *error)
{
    run_continue(CONTAINER_OF(waiter, struct run, base_waiter), error);
}

int await_base(struct run *run, UNUSED struct error *error)
{
    const struct sandbox *sandbox = run->sandbox;

    if (sandbox->origin || sandbox->base->state == BASE_READY)
        return 0;
    run->base_waiter.on_done = on_base_done;
    base_wait(sandbox->base, &run->base_waiter);
    return STEP_WAITS;
}

static int start_vm(struct run *run, const struct vm_source *source, struct error *error)
{
    struct sandbox *sandbox = run->sandbox;

    if (source->saved && saved_check_host(source->saved, error) < 0)
        return -1;
    sandbox->vm = vm_start(run->core, sandbox->record.id, source, sandbox, on_vm_failure, go_on);
    return await_vm(run, error);
}

int restore_new_vm(struct run *run, struct error *error)
{
    const struct sandbox *sandbox = run->sandbox;
    struct vm_source source = {VM_RESTORE, sandbox->record.blueprint, sandbox->base,
                               .saved = sandbox->origin};

    run->shown = SANDBOX_STARTING;
    return start_vm(run, &source, error);
}

int restore_saved_vm(struct run *run, struct error *error)
{
    struct saved *saved = run->sandbox->saved;
    struct vm_source source = {VM_RESTORE, saved->blueprint, .saved = saved, .syncs_disk = true};

    return start_vm(run, &source, error);
}

/* For undoing a restore. Only trying tells whether a pinned VMM still works on this host. */
int blame_earlier_vmm(struct run *run, UNUSED struct error *error)
{
    const struct vm *vm = run->sandbox->vm;

    if (!vm || (vm->failure.code != ERROR_UNAVAILABLE && vm->failure.code != ERROR_INTERNAL))
        return 0;

    struct blueprint blueprint = blueprint_read(vm->source.blueprint);
    if (platform_uses(&run->core->platform, blueprint.vmm))
        return 0;
    error_set(&run->failure, ERROR_PRECONDITION,
              "the host has changed, and the earlier %s in %s, which saved the memory, cannot "
              "restore it here: %s",
              blueprint.runtime, blueprint.vmm, vm->failure.message);
    error_add_detail(&run->failure, "reason", "host_changed");
    return 0;
}

/* With today's VMM and kernel, on the image that the disk was written over. */
int boot_vm(struct run *run, struct error *error)
{
    run->blueprint = blueprint_renew(run->core, run->sandbox->record.blueprint);
    return start_vm(run, &(struct vm_source){VM_BOOT, run->blueprint}, error);
}

int adopt_vm(struct run *run, UNUSED struct error *error)
{
    struct sandbox *sandbox = run->sandbox;

    sandbox->vm = vm_adopt(run->core, sandbox->record.id, sandbox, on_vm_failure);
    return 0;
}

int adopt_network(struct run *run, UNUSED struct error *error)
{
    egress_adopt(run->sandbox);
    return 0;
}

static int call(struct run *run, void (*ask)(struct vm *vm, vm_step *next), struct error *error)
{
    if (await_vm(run, error) < 0)
        return -1;
    ask(run->sandbox->vm, go_on);
    return STEP_WAITS;
}

int identify_guest(struct run *run, struct error *error)
{
    return call(run, vm_identify, error);
}

int reseed_guest(struct run *run, struct error *error)
{
    return call(run, vm_reseed, error);
}

int set_clock(struct run *run, struct error *error)
{
    return call(run, vm_set_clock, error);
}

/* Whatever a user has done to the disk, they must be able to get at it again. */
static void on_started(void *context, const struct error *error)
{
    struct run *run = context;

    if (error)
        log_info("%s starts without being ready: %s", run->sandbox->record.id, error->message);
    run_continue(run, NULL);
}

int run_start_command(struct run *run, UNUSED struct error *error)
{
    static const struct startup_handler handler = {.on_done = on_started};
    uint32_t timeout_s = LESSER(blueprint_config(run->blueprint).ready_timeout_s, READY_WAIT_MAX_S);

    return startup_begin(run->sandbox->vm, timeout_s, &handler, run) ? STEP_WAITS : 0;
}

static int request(struct run *run, enum message_type type, struct error *error)
{
    if (await_vm(run, error) < 0)
        return -1;
    vm_request(run->sandbox->vm, &(struct message){type}, go_on);
    return STEP_WAITS;
}

int pause_vm(struct run *run, struct error *error)
{
    return request(run, MESSAGE_PAUSE, error);
}

int resume_vm(struct run *run, struct error *error)
{
    return request(run, MESSAGE_RESUME, error);
}

static int try(struct run *run, const struct message *message, uint64_t timeout_ms, vm_step *next,
               struct error *error)
{
    if (await_vm(run, error) < 0)
        return -1;
    vm_try(run->sandbox->vm, message, timeout_ms, next);
    return STEP_WAITS;
}

int try_to_set_clock(struct run *run, struct error *error)
{
    struct message message = {MESSAGE_SET_CLOCK, .set_clock = {clock_wall_ns()}};

    return try(run, &message, SET_CLOCK_TIMEOUT_MS, go_on, error);
}

int try_to_flush_disk(struct run *run, struct error *error)
{
    return try(run, &(struct message){MESSAGE_QUIESCE}, FLUSH_TIMEOUT_MS, go_on, error);
}

int try_to_flush_disk_briefly(struct run *run, struct error *error)
{
    return try(run, &(struct message){MESSAGE_QUIESCE}, BRIEF_FLUSH_TIMEOUT_MS, go_on, error);
}

static void on_saved(struct vm *vm)
{
    const struct sandbox *sandbox = vm->owner;

    run_continue(sandbox->run, vm->refusal.code ? &vm->refusal : NULL);
}

/* Leaves the VM paused, whether it succeeds or not. */
int save_vm(struct run *run, struct error *error)
{
    return try(run, &(struct message){MESSAGE_SAVE}, VM_STEP_TIMEOUT_MS, on_saved, error);
}

static void on_connected(struct egress_waiter *waiter, const struct error *error)
{
    run_continue(CONTAINER_OF(waiter, struct run, egress_waiter), error);
}

int prepare_network(struct run *run, UNUSED struct error *error)
{
    if (run->sandbox->record.network_policy)
        egress_stand_by(run->sandbox->vm);
    return 0;
}

int connect_network(struct run *run, UNUSED struct error *error)
{
    bool is_wanted_or_in_use = run->sandbox->record.network_policy || run->sandbox->egress;

    egress_take_standby(run->sandbox);
    if (!is_wanted_or_in_use)
        return 0;
    run->egress_waiter.on_done = on_connected;
    egress_update(run->sandbox, &run->egress_waiter);
    return STEP_WAITS;
}

static void on_finished(struct egress_waiter *waiter, UNUSED const struct error *error)
{
    on_connected(waiter, NULL);
}

int finish_network(struct run *run, UNUSED struct error *error)
{
    if (!run->sandbox->egress)
        return 0;
    run->egress_waiter.on_done = on_finished;
    egress_finish(run->sandbox, &run->egress_waiter);
    return STEP_WAITS;
}

static void on_vm_gone(struct vm *vm)
{
    struct sandbox *sandbox = vm->owner;

    sandbox->vm = NULL;
    sandbox->kept_disk_size = vm_disk_usage(vm->id);
    run_continue(sandbox->run, NULL);
}

static void dismiss_streams(const struct run *run)
{
    static const struct {
        const char *what;
        const char *reason;
    } endings[OPERATION_KIND_COUNT] = {
        [OPERATION_SUSPEND] = {"suspended", "sandbox_suspended"},
        [OPERATION_STOP] = {"stopped", "sandbox_stopped"},
        [OPERATION_KILL] = {"stopped", "sandbox_stopped"},
        [OPERATION_ROLLBACK] = {"rolled back", "sandbox_rolled_back"},
    };
    const struct operation *operation = run->operation;
    struct error why;

    if (!operation || !endings[operation->record.kind].what) {
        guest_streams_dismiss(&run->sandbox->connected, NULL);
        return;
    }
    error_set(&why, ERROR_UNAVAILABLE, "the sandbox was %s", endings[operation->record.kind].what);
    error_add_detail(&why, "reason", endings[operation->record.kind].reason);
    guest_streams_dismiss(&run->sandbox->connected, &why);
}

/* Even without a VM: an earlier server or a failed step may have left part of one. */
static int end_vm(struct run *run, void (*end)(struct vm *vm, vm_step *next))
{
    struct sandbox *sandbox = run->sandbox;

    if (!sandbox->vm)
        sandbox->vm = vm_adopt(run->core, sandbox->record.id, sandbox, NULL);
    dismiss_streams(run);
    egress_close(sandbox);
    end(sandbox->vm, on_vm_gone);
    return STEP_WAITS;
}

int halt_vm(struct run *run, UNUSED struct error *error)
{
    return end_vm(run, vm_halt);
}

int erase_vm(struct run *run, UNUSED struct error *error)
{
    return end_vm(run, vm_stop);
}
