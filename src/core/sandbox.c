/* Finding sandboxes, and accepting requests about them. lifecycle.c carries those out. */
#include <search.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/lifecycle.h"
#include "core/pool.h"
#include "core/secret.h"
#include "core/template.h"
#include "core/trust.h"

#define QUEUED_OPERATIONS_MAX 64

/* The tree holds each sandbox by the address of its id. */
static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct sandbox *sandbox_add(struct core *core, struct sandbox_record *record)
{
    struct sandbox *sandbox = NEW(struct sandbox);

    sandbox->record = *record;
    *record = (struct sandbox_record){0};
    sandbox->core = core;
    sandbox->base = base_find(core, sandbox->record.base);
    list_init(&sandbox->operations);
    list_init(&sandbox->streams);
    list_init(&sandbox->base_waiter.node);
    list_init(&sandbox->egress_waiter.node);
    list_append(&core->sandboxes, &sandbox->node);
    CHECK(tsearch(sandbox->record.id, &core->sandboxes_by_id, compare_ids));
    return sandbox;
}

struct sandbox *sandbox_lookup(struct core *core, const char *id)
{
    char **found = tfind(id, &core->sandboxes_by_id, compare_ids);

    return found ? CONTAINER_OF(*found, struct sandbox, record.id) : NULL;
}

void sandbox_free(struct sandbox *sandbox)
{
    CHECK(list_is_empty(&sandbox->streams));
    LIST_EACH (operation, &sandbox->operations, struct operation, node)
        free(operation);
    tdelete(sandbox->record.id, &sandbox->core->sandboxes_by_id, compare_ids);
    list_remove(&sandbox->node);
    if (sandbox->vm)
        vm_detach(sandbox->vm);
    base_release(sandbox->base);
    sandbox_record_release(&sandbox->record);
    free(sandbox);
}

struct sandbox *sandbox_find(struct core *core, const char *tenant, const char *id,
                             struct error *error)
{
    struct sandbox *sandbox = sandbox_lookup(core, id);

    if (sandbox && text_equal(sandbox->record.tenant, tenant))
        return sandbox;
    error_set(error, ERROR_NOT_FOUND, "there is no sandbox %s", id);
    return NULL;
}

int sandbox_list(struct core *core, const char *tenant, int64_t before, int limit,
                 struct sandbox **sandboxes, struct error *error)
{
    AUTO_FREE char(*ids)[ID_SIZE] = xzalloc((size_t)limit * ID_SIZE);
    int listed = store_list_sandboxes(core->store, tenant, before, limit, ids, error);
    int count = 0;

    for (int i = 0; i < listed; i++) {
        struct sandbox *sandbox = sandbox_lookup(core, ids[i]);
        if (sandbox)
            sandboxes[count++] = sandbox;
    }
    return listed < 0 ? -1 : count;
}

typedef int record_writer(struct store *store, const struct sandbox_record *record,
                          struct error *error);

/* In one transaction: the operation, its idempotency key, and the sandbox if there is a writer. */
static int accept_operation(struct core *core, const struct operation_record *operation,
                            const struct idempotency *idempotency, record_writer *write_record,
                            const struct sandbox_record *record, struct error *error)
{
    struct store *store = core->store;

    if (store_begin(store, SURVIVES_CRASH, error) < 0)
        return -1;
    int result = store_put_operation(store, operation, error);
    if (result >= 0)
        result =
            store_put_idempotent(store, idempotency, operation->id, IDEMPOTENCY_LIFETIME_MS, error);
    if (result >= 0 && write_record)
        result = write_record(store, record, error);
    return store_end(store, result, error);
}

static struct sandbox_record record_new(const struct sandbox_request *request,
                                        const struct base *base, const char *id)
{
    struct sandbox_record record = {
        .tenant = xstrdup(request->tenant),
        .ordinal = core_next_ordinal(base->core),
        .name = request->name ? xstrdup(request->name) : NULL,
        .state = base->state == BASE_READY ? SANDBOX_STARTING : SANDBOX_CREATING,
        .template_name = xstrdup(request->template_reference),
        .template_digest = xprintf("sha256:%s", base->template->digest),
        .base = xstrdup(base->key),
        .runtime = xstrdup(core_runtime_name(base->core)),
        .isolation = xstrdup(core_isolation_name(base->core)),
        .user = xstrdup(base->template->user),
        .env = json_copy(base->template->env),
        .metadata = request->metadata ? json_incref(request->metadata) : json_object(),
        .network_policy = json_incref(request->network_policy),
        .requested = request->shape,
        .shape = base->shape,
        .created_ms = clock_wall_ms(),
    };

    text_copy(record.id, sizeof(record.id), id);
    json_object_update(record.env, request->env);
    trust_guest_variables(record.env);
    record.updated_ms = record.created_ms;
    return record;
}

static int create_from(struct base *base, const struct sandbox_request *request,
                       const struct idempotency *idempotency, struct operation_record *operation,
                       struct error *error)
{
    struct core *core = base->core;
    struct vm *pooled = pool_peek(core, base);

    if (pooled)
        text_copy(operation->sandbox_id, sizeof(operation->sandbox_id), pooled->id);
    operation->state = OPERATION_RUNNING;
    operation->started_ms = operation->created_ms;

    struct sandbox_record record = record_new(request, base, operation->sandbox_id);
    record.grants = secrets_grant(core, record.tenant, request->secrets, record.env, error);
    if (!record.grants ||
        secrets_check_policy(core, record.tenant, record.network_policy, error) < 0 ||
        accept_operation(core, operation, idempotency, store_insert_sandbox, &record, error) < 0) {
        sandbox_record_release(&record);
        return -1;
    }

    struct sandbox *sandbox = sandbox_add(core, &record);
    if (pooled)
        lifecycle_claim(sandbox, pooled);
    operation_enqueue(sandbox, operation);
    lifecycle_advance(sandbox);
    return 0;
}

int sandbox_create(struct core *core, const struct sandbox_request *request,
                   const struct idempotency *idempotency, struct operation_record *operation,
                   struct error *error)
{
    struct shape shape = shape_or(request->shape, SHAPE_DEFAULT);
    struct error unknown;
    char id[ID_SIZE];

    if (core->stopping)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is stopping");
    id_generate(id, SANDBOX_ID_PREFIX);
    *operation = operation_record_new(OPERATION_CREATE, request->tenant, id);

    const struct template *template = template_resolve(core, request->template_reference, &unknown);
    if (!template) {
        operation_record_complete(operation, SANDBOX_FAILED, &unknown);
        return accept_operation(core, operation, idempotency, NULL, NULL, error);
    }
    if (admission_check_tenant(core, request->tenant, shape, error) < 0 ||
        admission_check_host(core, shape, 0, error) < 0)
        return -1;

    struct base *base = base_get(core, template, shape);
    int result = create_from(base, request, idempotency, operation, error);
    base_release(base);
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
    json_decref(sandbox->record.metadata);
    json_decref(sandbox->record.network_policy);
    sandbox->record = *changed;
}

int sandbox_update(struct sandbox *sandbox, const struct sandbox_changes *changes,
                   const struct idempotency *idempotency, struct operation_record *operation,
                   struct error *error)
{
    struct sandbox_record changed = sandbox->record;
    struct error too_late;

    *operation = operation_record_new(OPERATION_UPDATE, changed.tenant, changed.id);
    if (is_to_be_deleted(sandbox)) {
        error_set(&too_late, ERROR_CONFLICT, "the sandbox is being deleted");
        operation_record_complete(operation, changed.state, &too_late);
        return accept_operation(sandbox->core, operation, idempotency, NULL, NULL, error);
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
    changed.requested = shape_or(changes->shape, changed.requested);
    changed.updated_ms = operation->created_ms;
    if (accept_operation(sandbox->core, operation, idempotency, store_update_sandbox, &changed,
                         error) < 0)
        return -1;

    take_changes(sandbox, &changed);
    if (changes->shape.vcpu)
        lifecycle_apply_cpu_quota(sandbox);
    if (changes->sets_network_policy) {
        operation_enqueue(sandbox, operation);
        lifecycle_advance(sandbox);
    }
    return 0;
}

int sandbox_delete(struct sandbox *sandbox, const struct idempotency *idempotency,
                   struct operation_record *operation, struct error *error)
{
    if (check_queue(sandbox, error) < 0)
        return -1;
    *operation = operation_record_new(OPERATION_DELETE, sandbox->record.tenant, sandbox->record.id);
    if (accept_operation(sandbox->core, operation, idempotency, NULL, NULL, error) < 0)
        return -1;
    lifecycle_cancel_create(sandbox);
    operation_enqueue(sandbox, operation);
    lifecycle_advance(sandbox);
    return 0;
}

int sandbox_check_usable(const struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_record *record = &sandbox->record;

    if (record->state == SANDBOX_CREATING || record->state == SANDBOX_STARTING ||
        record->state == SANDBOX_RUNNING)
        return 0;
    if (record->state == SANDBOX_FAILED && record->failure)
        error_set(error, ERROR_CONFLICT, "the sandbox has failed: %s", record->failure);
    else
        error_set(error, ERROR_CONFLICT, "the sandbox is %s", sandbox_state_name(record->state));
    error_add_detail(error, "reason", "sandbox_not_running");
    error_add_detail(error, "state", sandbox_state_name(record->state));
    return -1;
}

struct guest_stream *sandbox_open_stream(struct sandbox *sandbox, const struct message *request,
                                         const struct guest_handler *handler, void *owner,
                                         struct error *error)
{
    if (sandbox_check_usable(sandbox, error) < 0)
        return NULL;

    struct guest_stream *stream =
        guest_stream_new(sandbox->core->loop, &sandbox->streams, request, handler, owner);
    if (sandbox->record.state == SANDBOX_RUNNING)
        guest_streams_connect(&sandbox->streams, sandbox->vm->socket_path);
    return stream;
}
