/* Accepting requests about sandboxes, as operations. lifecycle.c carries those out. */
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/audit.h"
#include "core/blueprint.h"
#include "core/lifecycle.h"
#include "core/pool.h"
#include "core/reserve.h"
#include "core/secret.h"
#include "core/snapshot.h"
#include "core/template.h"
#include "core/terms.h"
#include "core/trust.h"

#define QUEUED_OPERATIONS_MAX 64

static int put_operation(struct store *store, const struct operation_record *operation,
                         const struct idempotency *idempotency, struct error *error)
{
    if (store_put_operation(store, operation, error) < 0)
        return -1;
    return store_put_idempotent(store, idempotency, operation->id, IDEMPOTENCY_LIFETIME_MS, error);
}

/* In one transaction: the operation, its idempotency key, and `changed` if there is one. */
static int accept_operation(struct core *core, const struct operation_record *operation,
                            const struct idempotency *idempotency,
                            const struct sandbox_record *changed, struct error *error)
{
    struct store *store = core->store;

    /* A rule that a power cut brought back could delete the sandbox, or let it reach too far. */
    if (store_begin(store, changed ? SURVIVES_POWER_CUT : SURVIVES_CRASH, error) < 0)
        return -1;
    int result = put_operation(store, operation, idempotency, error);
    if (result >= 0 && changed)
        result = store_update_sandbox(store, changed, error);
    return store_end(store, result, error);
}

struct prompt_end {
    struct operation_waiter waiter;
    struct operation_record *record;
};

static void on_prompt_end(struct operation_waiter *waiter, const struct operation_record *record)
{
    *CONTAINER_OF(waiter, struct prompt_end, waiter)->record = *record;
}

/* An operation that has nothing to wait for ends here, and `record` then says how. */
static void begin(struct sandbox *sandbox, struct operation_record *record)
{
    struct prompt_end end = {{.on_complete = on_prompt_end}, record};

    operation_enqueue(sandbox, record);
    operation_wait(sandbox->core, record, &end.waiter);
    if (record->kind == OPERATION_DELETE)
        lifecycle_cancel_create(sandbox);
    lifecycle_advance(sandbox);
    operation_cancel_wait(&end.waiter);
}

/* What a new sandbox is made from: a template's base, or a snapshot. */
struct mould {
    json_t *blueprint;
    const char *user;
    json_t *env;
    struct base *base;
    struct saved *saved;
};

static struct sandbox_record record_new(struct core *core, const struct sandbox_request *request,
                                        const struct mould *mould, const char *id)
{
    struct blueprint blueprint = blueprint_read(mould->blueprint);
    int64_t now_ms = clock_wall_ms();
    struct sandbox_record record = {
        .tenant = xstrdup(request->tenant),
        .ordinal = core_next_ordinal(core),
        .name = request->name ? xstrdup(request->name) : NULL,
        .state = SANDBOX_CREATING,
        .template_name = xstrdup(request->template_reference),
        .template_digest = xprintf("sha256:%s", blueprint.template_digest),
        .blueprint = json_incref(mould->blueprint),
        .user = xstrdup(mould->user),
        .env = json_copy(mould->env),
        .metadata = request->metadata ? json_incref(request->metadata) : json_object(),
        .network_policy = json_incref(request->network_policy),
        .requested = request->shape,
        .shape = blueprint.shape,
        .idle_policy = request->idle ? idle_rules_to_stored(request->idle) : NULL,
        .accessed_ms = now_ms,
        .commanded_ms = now_ms,
        .created_ms = now_ms,
        .updated_ms = now_ms,
    };

    text_copy(record.id, sizeof(record.id), id);
    json_object_update(record.env, request->env);
    trust_guest_variables(record.env);
    return record;
}

static int accept_create(struct store *store, const struct operation_record *operation,
                         const struct idempotency *idempotency, const struct sandbox_record *record,
                         const struct terms_record *terms, struct error *error)
{
    if (store_begin(store, SURVIVES_CRASH, error) < 0)
        return -1;
    int result = put_operation(store, operation, idempotency, error);
    if (result >= 0)
        result = store_insert_sandbox(store, record, error);
    if (result >= 0 && terms)
        result = terms_insert(store, record->id, *terms, error);
    return store_end(store, result, error);
}

static int create_from(struct core *core, const struct mould *mould,
                       const struct sandbox_request *request, const struct idempotency *idempotency,
                       struct operation_record *operation, struct error *error)
{
    struct quota wanted = quota_of_shape(blueprint_read(mould->blueprint).shape, 1);
    struct vm *pooled = mould->base ? pool_peek(core, mould->base) : NULL;

    if ((mould->base ? admission_check_for_base(mould->base, request->tenant, wanted, error)
                     : admission_check(core, request->tenant, wanted, error)) < 0)
        return -1;
    if (pooled)
        text_copy(operation->sandbox_id, sizeof(operation->sandbox_id), pooled->id);
    operation->state = OPERATION_RUNNING;
    operation->started_ms = operation->created_ms;

    struct sandbox_record record = record_new(core, request, mould, operation->sandbox_id);
    record.grants = secrets_grant(core, record.tenant, request->secrets, record.env, error);
    if (!record.grants ||
        secrets_check_policy(core, record.tenant, record.network_policy, error) < 0 ||
        accept_create(core->store, operation, idempotency, &record, request->terms, error) < 0) {
        sandbox_record_release(&record);
        return -1;
    }

    struct sandbox *sandbox = sandbox_add(core, &record);
    sandbox->origin = saved_hold(mould->saved);
    if (pooled)
        sandbox_claim_vm(sandbox, pooled);
    begin(sandbox, operation);
    return 0;
}

static int mould_from_template(struct core *core, const struct sandbox_request *request,
                               struct mould *mould, struct error *error)
{
    if (template_provide(core, request->template_reference, error) < 0)
        return -1;

    const struct release *release =
        template_resolve(core, request->tenant, request->template_reference, error);
    if (!release)
        return -1;

    struct base *base =
        base_get_for(request->tenant, release, shape_or(request->shape, release->config.shape));
    *mould =
        (struct mould){base->blueprint, release->config.user, release->config.env, .base = base};
    return 0;
}

static int mould_from_snapshot(struct core *core, const struct sandbox_request *request,
                               struct mould *mould, struct error *error)
{
    const struct snapshot *snapshot =
        snapshot_find(core, request->tenant, request->template_reference, error);

    if (!snapshot || saved_check_host(snapshot->saved, error) < 0)
        return -1;

    const struct snapshot_record *record = &snapshot->record;
    struct shape shape = blueprint_read(record->blueprint).shape;
    struct shape wanted = shape_or(request->shape, shape);
    if (!shape_equal(wanted, shape))
        return FAIL(
            error, ERROR_PRECONDITION,
            "a sandbox made from this snapshot has its %u vCPU, %u MiB of memory and %u MiB "
            "of disk",
            shape.vcpu, shape.memory_mib, shape.disk_mib);
    *mould = (struct mould){record->blueprint, record->user, record->env, .saved = snapshot->saved};
    return 0;
}

int sandbox_create(struct core *core, const struct sandbox_request *request,
                   const struct idempotency *idempotency, struct operation_record *operation,
                   struct error *error)
{
    bool is_snapshot = id_is_valid(request->template_reference, SNAPSHOT_ID_PREFIX);
    struct mould mould;
    struct error unusable;
    char id[ID_SIZE];

    if (core->stopping)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is stopping");
    id_generate(id, SANDBOX_ID_PREFIX);
    *operation = operation_record_new(OPERATION_CREATE, request->tenant, id);
    if ((is_snapshot ? mould_from_snapshot : mould_from_template)(core, request, &mould,
                                                                  &unusable) < 0) {
        operation_record_complete(operation, SANDBOX_FAILED, &unusable);
        return accept_operation(core, operation, idempotency, NULL, error);
    }

    int result = create_from(core, &mould, request, idempotency, operation, error);
    base_release(mould.base);
    return result;
}

static bool is_to_be_deleted(const struct sandbox *sandbox)
{
    LIST_EACH (operation, &sandbox->operations, struct operation, node) {
        if (operation->record.kind == OPERATION_DELETE)
            return true;
    }
    return false;
}

static const struct operation *last_queued(const struct sandbox *sandbox)
{
    return list_entry(&sandbox->operations, sandbox->operations.previous,
                      offsetof(struct operation, node));
}

/* The next server orders a queue by these times, so they rise even within a millisecond. */
static struct operation_record next_operation(const struct sandbox *sandbox,
                                              enum operation_kind kind)
{
    const struct operation *last = last_queued(sandbox);
    struct operation_record record =
        operation_record_new(kind, sandbox->record.tenant, sandbox->record.id);

    if (last)
        record.created_ms = GREATER(record.created_ms, last->record.created_ms + 1);
    return record;
}

static int check_queue(const struct sandbox *sandbox, struct error *error)
{
    if (list_count(&sandbox->operations) < QUEUED_OPERATIONS_MAX)
        return 0;
    return FAIL(error, ERROR_BUSY, "the sandbox has %d operations queued already",
                QUEUED_OPERATIONS_MAX);
}

/* `changed` borrows its JSON. */
static void take_changes(struct sandbox *sandbox, const struct sandbox_record *changed)
{
    json_incref(changed->metadata);
    json_incref(changed->network_policy);
    json_incref(changed->idle_policy);
    json_incref(changed->rolling);
    json_decref(sandbox->record.metadata);
    json_decref(sandbox->record.network_policy);
    json_decref(sandbox->record.idle_policy);
    json_decref(sandbox->record.rolling);
    sandbox->record = *changed;
}

static enum operation_kind kind_of(const struct sandbox_changes *changes)
{
    if (!changes->rolling)
        return OPERATION_UPDATE;
    return changes->rolling->interval_s ? OPERATION_ENABLE_SNAPSHOTS : OPERATION_DISABLE_SNAPSHOTS;
}

int sandbox_update(struct sandbox *sandbox, const struct sandbox_changes *changes,
                   const struct idempotency *idempotency, struct operation_record *operation,
                   struct error *error)
{
    struct sandbox_record changed = sandbox->record;
    AUTO_JSON json_t *idle_policy = changes->idle ? idle_rules_to_stored(changes->idle) : NULL;
    AUTO_JSON json_t *rolling = changes->rolling ? rolling_to_stored(changes->rolling) : NULL;
    struct error too_late;

    *operation = next_operation(sandbox, kind_of(changes));
    if (is_to_be_deleted(sandbox)) {
        error_set(&too_late, ERROR_CONFLICT, "the sandbox is being deleted");
        operation_record_complete(operation, changed.state, &too_late);
        return accept_operation(sandbox->core, operation, idempotency, NULL, error);
    }

    if (changes->sets_network_policy) {
        changed.network_policy = changes->network_policy;
        if (check_queue(sandbox, error) < 0 ||
            secrets_check_policy(sandbox->core, changed.tenant, changed.network_policy, error) < 0)
            return -1;
    } else {
        operation_record_complete(operation, changed.state, NULL);
    }
    if (changes->metadata)
        changed.metadata = changes->metadata;
    if (changes->idle) {
        changed.idle_policy = idle_policy;
        changed.accessed_ms = changed.commanded_ms = operation->created_ms;
    }
    if (changes->rolling)
        changed.rolling = rolling;
    changed.requested = shape_or(changes->shape, changed.requested);
    changed.updated_ms = operation->created_ms;
    if (accept_operation(sandbox->core, operation, idempotency, &changed, error) < 0)
        return -1;

    take_changes(sandbox, &changed);
    if (changes->idle)
        idle_read_record(sandbox);
    if (changes->rolling)
        rolling_restart(sandbox);
    if (changes->shape.vcpu)
        sandbox_apply_cpu_quota(sandbox);
    if (changes->sets_network_policy) {
        begin(sandbox, operation);
    }
    return 0;
}

/* Clients that race to wake a sandbox share one operation. */
static const struct operation *pending_wake(const struct sandbox *sandbox)
{
    const struct operation *last = last_queued(sandbox);

    return last && last->record.kind == OPERATION_WAKE ? last : NULL;
}

static int check_fork(const struct sandbox *sandbox, uint32_t count, struct error *error)
{
    const struct sandbox_record *record = &sandbox->record;

    if (count < 1 || count > FORK_COUNT_MAX)
        return FAIL(error, ERROR_INVALID, "a fork makes 1 to %d children", FORK_COUNT_MAX);
    return admission_check(sandbox->core, record->tenant, quota_of_shape(record->shape, count),
                           error);
}

int sandbox_act(struct sandbox *sandbox, enum operation_kind kind,
                const struct operation_arguments *arguments, const struct idempotency *idempotency,
                struct operation_record *operation, struct error *error)
{
    const struct operation *wake = kind == OPERATION_WAKE ? pending_wake(sandbox) : NULL;

    if (wake) {
        *operation = wake->record;
        return accept_operation(sandbox->core, operation, idempotency, NULL, error);
    }

    *operation = next_operation(sandbox, kind);
    if (arguments)
        operation->arguments = *arguments;
    /* However full its queue, a sandbox can be deleted. */
    bool is_first_delete = kind == OPERATION_DELETE && !is_to_be_deleted(sandbox);
    if (is_first_delete)
        reserve_draw();
    if ((!is_first_delete && check_queue(sandbox, error) < 0) ||
        (kind == OPERATION_FORK && check_fork(sandbox, operation->arguments.count, error) < 0) ||
        accept_operation(sandbox->core, operation, idempotency, NULL, error) < 0)
        return -1;

    if (kind == OPERATION_SUSPEND && !operation->arguments.is_automatic)
        maintenance_forget(sandbox);
    begin(sandbox, operation);
    return 0;
}

int sandbox_act_unasked(struct sandbox *sandbox, enum operation_kind kind, const char *cause,
                        struct operation_record *operation, struct error *error)
{
    static const struct operation_arguments automatic = {.is_automatic = true};
    AUTO_FREE char *action = xprintf("sandbox.%s", operation_kind_name(kind));
    struct core *core = sandbox->core;

    if (sandbox_act(sandbox, kind, &automatic, NULL, operation, error) < 0)
        return -1;
    audit_action(core, operation->tenant, operation->sandbox_id, action,
                 json_pack("{ss ss}", "target", operation->id, "reason", cause));
    return 0;
}
