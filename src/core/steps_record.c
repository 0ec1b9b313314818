/* Steps that check a sandbox's record, and those that change it. */
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/blueprint.h"
#include "core/reserve.h"
#include "core/snapshot.h"
#include "core/steps.h"
#include "core/vm.h"
#include "store/sessions.h"

static bool is_in_a_snapshot(const struct saved *saved)
{
    LIST_EACH (snapshot, &saved->core->snapshots, struct snapshot, node) {
        if (snapshot->saved == saved)
            return true;
    }
    return false;
}

/* For one at rest. Its VM's disk takes the place of what it alone has stored. */
int admit(struct run *run, struct error *error)
{
    const struct sandbox *sandbox = run->sandbox;
    const struct saved *saved = sandbox->saved;
    uint64_t freed =
        sandbox->kept_disk_size + (saved && !is_in_a_snapshot(saved) ? saved->size : 0);
    struct quota wanted = quota_of_shape(sandbox->record.shape, 1);

    wanted.sandboxes = 0;
    wanted.disk_mib -= LESSER(wanted.disk_mib, (freed + MIB(1) - 1) / MIB(1));
    return admission_check(run->core, sandbox->record.tenant, wanted, error);
}

int check_host(struct run *run, struct error *error)
{
    return saved_check_host(run->sandbox->saved, error);
}

/* Memory that could still be woken is given up only by an explicit stop. */
int check_memory_is_lost(struct run *run, struct error *error)
{
    if (run->sandbox->record.failure || saved_check_host(run->sandbox->saved, error) < 0)
        return 0;
    return FAIL(error, ERROR_CONFLICT,
                "the sandbox is suspended: wake it, or stop it first to discard its memory");
}

int fail_as_recorded(struct run *run, struct error *error)
{
    const char *failure = run->sandbox->record.failure;

    return FAIL(error, ERROR_UNAVAILABLE, "%s", failure ? failure : "the sandbox has failed");
}

int fail_as_interrupted(UNUSED struct run *run, struct error *error)
{
    return FAIL(error, ERROR_UNAVAILABLE, "the server ended while the sandbox was starting");
}

struct change {
    enum sandbox_state state;
    struct saved *saved; /* NULL if the disk is in the VM's directory */
    json_t *blueprint;   /* NULL keeps it */
    const char *failure;
    const struct operation_record *ended; /* recorded with it, or NULL */
};

static int store(const struct sandbox *sandbox, const struct change *change,
                 enum durability durability, struct error *error)
{
    struct store *store = sandbox->core->store;
    struct sandbox_record record = sandbox->record;

    record.state = change->state;
    record.failure = (char *)change->failure;
    record.blueprint = change->blueprint ? change->blueprint : record.blueprint;
    record.updated_ms = clock_wall_ms();
    text_copy(record.saved, sizeof(record.saved), change->saved ? change->saved->id : "");
    if (store_begin(store, durability, error) < 0)
        return -1;
    int result = store_update_sandbox(store, &record, error);
    if (result >= 0 && change->ended)
        result = store_put_operation(store, change->ended, error);
    return store_end(store, result, error);
}

static void apply(struct sandbox *sandbox, const struct change *change)
{
    struct sandbox_record *record = &sandbox->record;
    struct saved *old_saved = sandbox->saved;
    char *old_failure = record->failure;

    record->state = change->state;
    record->failure = change->failure ? xstrdup(change->failure) : NULL;
    record->updated_ms = clock_wall_ms();
    text_copy(record->saved, sizeof(record->saved), change->saved ? change->saved->id : "");
    sandbox->saved = saved_hold(change->saved);
    if (change->blueprint) {
        struct base *old_base = sandbox->base;

        json_incref(change->blueprint);
        json_decref(record->blueprint);
        record->blueprint = change->blueprint;
        sandbox->base = base_find(sandbox->core, blueprint_read(record->blueprint).base);
        base_release(old_base);
    }
    saved_release(old_saved);
    free(old_failure);
}

/* For a change of where the sandbox's data is. It happens only once it survives a power cut. */
static int commit(struct run *run, const struct change *change, struct error *error)
{
    if (store(run->sandbox, change, SURVIVES_POWER_CUT, error) < 0)
        return -1;
    apply(run->sandbox, change);
    return 0;
}

/* For a change that has happened anyway. If it is lost, it is stored with the operation's end. */
static int note(struct run *run, struct change change)
{
    struct sandbox *sandbox = run->sandbox;
    struct error error;

    change.saved = sandbox->saved;
    sandbox->is_unrecorded = store(sandbox, &change, SURVIVES_CRASH, &error) < 0;
    if (sandbox->is_unrecorded)
        log_error("cannot record the state of %s: %s", sandbox->record.id, error.message);
    apply(sandbox, &change);
    return 0;
}

/* Without its memory, it needs its base no more. */
static int note_without_vm(struct run *run, enum sandbox_state state, const struct error *cause)
{
    AUTO_JSON json_t *blueprint = blueprint_renew(run->core, run->sandbox->record.blueprint);

    return note(run, (struct change){state, .blueprint = blueprint,
                                     .failure = cause->code ? cause->message : NULL});
}

static int limit_cpu(struct sandbox *sandbox)
{
    if (sandbox->record.requested.vcpu < sandbox->record.shape.vcpu)
        sandbox_apply_cpu_quota(sandbox);
    return 0;
}

/* For a new VM, which the next server would end unless the record owns up to it. */
int record_running(struct run *run, struct error *error)
{
    struct change change = {SANDBOX_RUNNING, .blueprint = run->blueprint};

    if (store(run->sandbox, &change, SURVIVES_CRASH, error) < 0)
        return -1;
    apply(run->sandbox, &change);
    return limit_cpu(run->sandbox);
}

int record_resumed(struct run *run, UNUSED struct error *error)
{
    note(run, (struct change){SANDBOX_RUNNING});
    return limit_cpu(run->sandbox);
}

/* It ends the operation too. A rollback that ran again after a power cut would undo later work. */
int record_woken(struct run *run, struct error *error)
{
    struct operation_record ended = run->operation->record;

    operation_record_complete(&ended, SANDBOX_RUNNING, NULL);
    *error = run->sandbox->vm->failure;
    if (error->code || commit(run, &(struct change){SANDBOX_RUNNING, .ended = &ended}, error) < 0)
        return -1;
    return limit_cpu(run->sandbox);
}

int record_paused(struct run *run, UNUSED struct error *error)
{
    return note(run, (struct change){SANDBOX_PAUSED});
}

int record_suspended(struct run *run, struct error *error)
{
    return commit(run, &(struct change){SANDBOX_SUSPENDED, run->saved, run->saved->blueprint},
                  error);
}

int record_stopped(struct run *run, UNUSED struct error *error)
{
    return note_without_vm(run, SANDBOX_STOPPED, &run->failure);
}

int record_unpacked(struct run *run, struct error *error)
{
    struct sandbox *sandbox = run->sandbox;
    AUTO_JSON json_t *blueprint = blueprint_renew(run->core, sandbox->record.blueprint);

    if (commit(run, &(struct change){SANDBOX_STOPPED, .blueprint = blueprint}, error) < 0)
        return -1;
    sandbox->kept_disk_size = vm_disk_usage(sandbox->record.id);
    return 0;
}

int record_failed(struct run *run, UNUSED struct error *error)
{
    return note_without_vm(run, SANDBOX_FAILED, &run->failure);
}

int record_lost(struct run *run, UNUSED struct error *error)
{
    const struct error *cause = &run->sandbox->vm->failure;

    log_warning("%s failed: %s", run->sandbox->record.id, cause->message);
    return note_without_vm(run, SANDBOX_FAILED, cause);
}

/* It stays suspended, since the cause may pass. A lack of room says nothing about its state. */
int record_failed_wake(struct run *run, UNUSED struct error *error)
{
    struct error *failure = &run->failure;

    if (failure->code == ERROR_QUOTA || failure->code == ERROR_CAPACITY ||
        failure->code == ERROR_DISK_FULL)
        return 0;

    AUTO_FREE char *cause = xstrdup(failure->message);
    text_format(failure->message, sizeof(failure->message),
                "%s; 'start' boots the sandbox from its disk instead, without its processes",
                cause);
    return note(run, (struct change){SANDBOX_SUSPENDED, .failure = cause});
}

static enum snapshot_tier tier_of(const struct operation_arguments *arguments)
{
    if (arguments->is_automatic)
        return SNAPSHOT_ROLLING;
    return arguments->is_lasting ? SNAPSHOT_LASTING : SNAPSHOT_MANUAL;
}

int check_checkpoint(struct run *run, struct error *error)
{
    const struct sandbox_record *record = &run->sandbox->record;
    enum snapshot_tier tier = tier_of(&run->operation->record.arguments);

    if (snapshots_check_room(run->core, record, tier, error) < 0)
        return -1;
    return admission_check_stored(run->core, record->tenant, error);
}

int record_checkpoint(struct run *run, struct error *error)
{
    const struct operation_arguments *arguments = &run->operation->record.arguments;
    const struct sandbox_record *sandbox = &run->sandbox->record;
    struct store *store = run->core->store;
    struct snapshot_record record = {
        .tenant = xstrdup(sandbox->tenant),
        .ordinal = core_next_ordinal(run->core),
        .name = arguments->snapshot[0] ? xstrdup(arguments->snapshot) : NULL,
        .tier = tier_of(arguments),
        .blueprint = json_incref(run->saved->blueprint),
        .template_name = xstrdup(sandbox->template_name),
        .template_digest = xstrdup(sandbox->template_digest),
        .user = xstrdup(sandbox->user),
        .env = json_incref(sandbox->env),
        .created_ms = clock_wall_ms(),
    };

    operation_snapshot_id(&run->operation->record, record.id);
    text_copy(record.sandbox_id, sizeof(record.sandbox_id), sandbox->id);
    text_copy(record.saved, sizeof(record.saved), run->saved->id);
    /* Only now is its size known. */
    if (check_checkpoint(run, error) < 0 || store_begin(store, SURVIVES_POWER_CUT, error) < 0 ||
        store_end(store, store_insert_snapshot(store, &record, error), error) < 0) {
        snapshot_record_release(&record);
        return -1;
    }
    snapshot_add(run->core, &record);
    return 0;
}

int record_rewound(struct run *run, struct error *error)
{
    return store_rewind_sessions(run->core->store, run->sandbox->record.id, error) < 0 ? -1 : 0;
}

int record_deleting(struct run *run, UNUSED struct error *error)
{
    return note(run, (struct change){SANDBOX_DELETING});
}

static bool names_saved_states(const struct sandbox *sandbox)
{
    LIST_EACH (snapshot, &sandbox->core->snapshots, struct snapshot, node) {
        if (snapshot_goes_with(snapshot, sandbox->record.id))
            return true;
    }
    return sandbox->saved;
}

int record_deleted(struct run *run, struct error *error)
{
    struct sandbox *sandbox = run->sandbox;
    struct store *store = run->core->store;
    enum durability durability = names_saved_states(sandbox) ? SURVIVES_POWER_CUT : SURVIVES_CRASH;

    reserve_draw();
    if (store_begin(store, durability, error) < 0 ||
        store_end(store, store_delete_sandbox(store, sandbox->record.id, error), error) < 0)
        return -1;
    LIST_EACH (snapshot, &run->core->snapshots, struct snapshot, node) {
        if (snapshot_goes_with(snapshot, sandbox->record.id))
            snapshot_free(snapshot);
    }
    apply(sandbox, &(struct change){SANDBOX_DELETED});
    return 0;
}
