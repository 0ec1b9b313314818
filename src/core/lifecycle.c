/*
 * The sandbox state machine. A sandbox's operations run in order, and one table says what the first
 * of them does in each state. A step either changes the state, completes the operation, or makes
 * the sandbox busy until its base, its VM or its gateway calls back.
 */
#include "core/lifecycle.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "core/pool.h"
#include "core/session.h"

static struct operation *current_operation(struct sandbox *sandbox)
{
    return LIST_FIRST(&sandbox->operations, struct operation, node);
}

/* A store that fails stops nothing: the next server reconciles its records with reality. */
static void persist(struct sandbox *sandbox)
{
    struct store *store = sandbox->core->store;
    struct operation *operation = current_operation(sandbox);
    struct error error;

    int result = store_begin(store, SURVIVES_CRASH, &error);
    if (result == 0) {
        result = sandbox->record.state == SANDBOX_DELETED
                     ? store_delete_sandbox(store, sandbox->record.id, &error)
                     : store_update_sandbox(store, &sandbox->record, &error);
        if (result >= 0 && operation)
            result = store_put_operation(store, &operation->record, &error);
        result = store_end(store, result, &error);
    }
    if (result < 0)
        log_error("cannot record the state of %s: %s", sandbox->record.id, error.message);
}

static void set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    struct error unusable;

    sandbox->record.state = state;
    sandbox->record.updated_ms = clock_wall_ms();
    if (state == SANDBOX_RUNNING)
        guest_streams_connect(&sandbox->streams, sandbox->vm->socket_path);
    else if (sandbox_check_usable(sandbox, &unusable) < 0)
        guest_streams_fail(&sandbox->streams, &unusable);
}

static void complete(struct sandbox *sandbox, const struct error *failure)
{
    struct operation *operation = current_operation(sandbox);

    operation_record_complete(&operation->record, sandbox->record.state, failure);
    persist(sandbox);
    operation_retire(operation);
}

static void go_on(struct sandbox *sandbox)
{
    sandbox->is_busy = false;
    lifecycle_advance(sandbox);
}

static void on_vm_gone(struct vm *vm)
{
    struct sandbox *sandbox = vm->owner;

    sandbox->vm = NULL;
    base_release(TAKE(sandbox->base));
    if (sandbox->record.state == SANDBOX_DELETING)
        set_state(sandbox, SANDBOX_DELETED);
    go_on(sandbox);
}

/* Even without a VM: an earlier server may have left part of one. */
static void remove_vm(struct sandbox *sandbox)
{
    if (!sandbox->vm)
        sandbox->vm = vm_adopt(sandbox->core, sandbox->record.id, sandbox, NULL);
    sandbox->is_busy = true;
    list_remove(&sandbox->egress_waiter.node);
    egress_close(sandbox);
    persist(sandbox);
    vm_stop(sandbox->vm, on_vm_gone);
}

static void fail(struct sandbox *sandbox, const char *cause)
{
    log_warning("%s failed: %s", sandbox->record.id, cause);
    sandbox->record.failure = xstrdup(cause);
    set_state(sandbox, SANDBOX_FAILED);
    remove_vm(sandbox);
}

static void on_vm_failure(struct vm *vm, const struct error *error)
{
    fail(vm->owner, error->message);
}

void lifecycle_apply_cpu_quota(struct sandbox *sandbox)
{
    const struct sandbox_record *record = &sandbox->record;

    if (record->state == SANDBOX_RUNNING && record->requested.vcpu != 0)
        vm_set_cpu_quota(sandbox->vm, LESSER(record->requested.vcpu, record->shape.vcpu));
}

static void await_network(struct sandbox *sandbox,
                          void (*on_done)(struct egress_waiter *waiter, const struct error *error))
{
    sandbox->is_busy = true;
    sandbox->egress_waiter.on_done = on_done;
    egress_update(sandbox, &sandbox->egress_waiter);
}

static void on_networked(struct egress_waiter *waiter, const struct error *error)
{
    struct sandbox *sandbox = CONTAINER_OF(waiter, struct sandbox, egress_waiter);

    if (error) {
        fail(sandbox, error->message);
        return;
    }
    set_state(sandbox, SANDBOX_RUNNING);
    if (sandbox->record.requested.vcpu < sandbox->record.shape.vcpu)
        lifecycle_apply_cpu_quota(sandbox);
    go_on(sandbox);
}

static void on_agent_ready(struct vm *vm)
{
    struct sandbox *sandbox = vm->owner;

    if (sandbox->record.network_policy)
        await_network(sandbox, on_networked);
    else
        on_networked(&sandbox->egress_waiter, NULL);
}

static void on_restored(struct vm *vm)
{
    vm_identify(vm, on_agent_ready);
}

static void on_resumed(struct vm *vm)
{
    vm_set_clock(vm, on_agent_ready);
}

void lifecycle_claim(struct sandbox *sandbox, struct vm *pooled)
{
    pool_claim(pooled, sandbox, on_vm_failure);
    sandbox->vm = pooled;
}

static void start_vm(struct sandbox *sandbox)
{
    sandbox->is_busy = true;
    if (sandbox->vm)
        vm_request(sandbox->vm, &(struct message){MESSAGE_RESUME}, on_resumed);
    else
        sandbox->vm = vm_start(sandbox->base, sandbox->record.id, VM_RESTORE, sandbox,
                               on_vm_failure, on_restored);
}

static void on_base_done(struct base_waiter *waiter, const struct error *error)
{
    struct sandbox *sandbox = CONTAINER_OF(waiter, struct sandbox, base_waiter);

    if (error) {
        fail(sandbox, error->message);
        return;
    }
    set_state(sandbox, SANDBOX_STARTING);
    persist(sandbox);
    go_on(sandbox);
}

static void await_base(struct sandbox *sandbox)
{
    sandbox->is_busy = true;
    sandbox->base_waiter.on_done = on_base_done;
    base_wait(sandbox->base, &sandbox->base_waiter);
}

static void succeed(struct sandbox *sandbox)
{
    complete(sandbox, NULL);
}

static void report_failure(struct sandbox *sandbox)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "%s", sandbox->record.failure);
    complete(sandbox, &error);
}

static void on_policy_applied(struct egress_waiter *waiter, const struct error *error)
{
    struct sandbox *sandbox = CONTAINER_OF(waiter, struct sandbox, egress_waiter);

    complete(sandbox, error);
    go_on(sandbox);
}

static void apply_policy(struct sandbox *sandbox)
{
    await_network(sandbox, on_policy_applied);
}

static void on_network_gone(struct egress_waiter *waiter, UNUSED const struct error *error)
{
    remove_vm(CONTAINER_OF(waiter, struct sandbox, egress_waiter));
}

static void begin_delete(struct sandbox *sandbox)
{
    set_state(sandbox, SANDBOX_DELETING);
    if (sandbox->egress)
        await_network(sandbox, on_network_gone);
    else
        remove_vm(sandbox);
}

/* An update is stored when it is accepted, and queued only to put a policy in force. */
static void (*const steps[OPERATION_KIND_COUNT][SANDBOX_STATE_COUNT])(struct sandbox *sandbox) = {
    [OPERATION_CREATE][SANDBOX_CREATING] = await_base,
    [OPERATION_CREATE][SANDBOX_STARTING] = start_vm,
    [OPERATION_CREATE][SANDBOX_RUNNING] = succeed,
    [OPERATION_CREATE][SANDBOX_FAILED] = report_failure,

    [OPERATION_UPDATE][SANDBOX_RUNNING] = apply_policy,

    [OPERATION_DELETE][SANDBOX_CREATING] = begin_delete,
    [OPERATION_DELETE][SANDBOX_RUNNING] = begin_delete,
    [OPERATION_DELETE][SANDBOX_FAILED] = begin_delete,
    [OPERATION_DELETE][SANDBOX_DELETED] = succeed,
};

static void refuse(struct sandbox *sandbox)
{
    struct error error;

    error_set(&error, ERROR_CONFLICT, "the sandbox is %s",
              sandbox_state_name(sandbox->record.state));
    complete(sandbox, &error);
}

void lifecycle_advance(struct sandbox *sandbox)
{
    for (struct operation *operation;
         !sandbox->is_busy && (operation = current_operation(sandbox));) {
        void (*step)(struct sandbox *) = steps[operation->record.kind][sandbox->record.state];

        if (operation->record.state == OPERATION_QUEUED) {
            operation->record.state = OPERATION_RUNNING;
            operation->record.started_ms = clock_wall_ms();
        }
        (step ? step : refuse)(sandbox);
    }
    if (sandbox->record.state == SANDBOX_DELETED) {
        sessions_forget_sandbox(sandbox->core, sandbox->record.id);
        sandbox_free(sandbox);
    }
}

void lifecycle_cancel_create(struct sandbox *sandbox)
{
    struct operation *create = current_operation(sandbox);
    struct error error;

    if (list_is_empty(&sandbox->base_waiter.node))
        return;
    list_remove(&sandbox->base_waiter.node);
    sandbox->is_busy = false;

    error_set(&error, ERROR_CONFLICT, "the sandbox was deleted before it started");
    operation_record_complete(&create->record, sandbox->record.state, &error);
    create->record.state = OPERATION_CANCELED;
    persist(sandbox);
    operation_retire(create);
}

void lifecycle_recover(struct sandbox *sandbox)
{
    switch (sandbox->record.state) {
    case SANDBOX_RUNNING:
        sandbox->vm = vm_adopt(sandbox->core, sandbox->record.id, sandbox, on_vm_failure);
        egress_adopt(sandbox);
        lifecycle_advance(sandbox);
        break;
    case SANDBOX_CREATING:
    case SANDBOX_STARTING:
        fail(sandbox, "the server ended while the sandbox was starting");
        break;
    default:
        remove_vm(sandbox);
    }
}
