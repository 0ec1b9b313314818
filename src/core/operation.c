#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/lifecycle.h"
#include "core/reserve.h"
#include "core/snapshot.h"

#define UUID_LAST_DIGITS 12

struct operation_record operation_record_new(enum operation_kind kind, const char *tenant,
                                             const char *sandbox_id)
{
    struct operation_record record = {
        .kind = kind,
        .state = OPERATION_QUEUED,
        .created_ms = clock_wall_ms(),
    };

    id_generate(record.id, OPERATION_ID_PREFIX);
    text_copy(record.tenant, sizeof(record.tenant), tenant);
    text_copy(record.sandbox_id, sizeof(record.sandbox_id), sandbox_id);
    return record;
}

void operation_record_complete(struct operation_record *record, enum sandbox_state state,
                               const struct error *failure)
{
    record->state = failure ? OPERATION_FAILED : OPERATION_SUCCEEDED;
    record->sandbox_state = state;
    record->completed_ms = clock_wall_ms();
    if (record->started_ms == 0)
        record->started_ms = record->completed_ms;
    if (!failure)
        return;

    record->error_code = failure->code;
    text_copy(record->error_message, sizeof(record->error_message), failure->message);
    text_make_utf8(record->error_message);
    if (failure->details[0].key && text_equal(failure->details[0].key, "reason"))
        text_copy(record->error_reason, sizeof(record->error_reason), failure->details[0].value);
}

void operation_child_id(const struct operation_record *fork, uint32_t index, char id[ID_SIZE])
{
    AUTO_FREE char *seed = xprintf("%s/%u", fork->id, index);
    char digest[SHA256_HEX_SIZE];

    sha256_hex(digest, span_of_text(seed));
    text_format(id, ID_SIZE, SANDBOX_ID_PREFIX "%s", fork->id + strlen(OPERATION_ID_PREFIX));
    memcpy(id + strlen(id) - UUID_LAST_DIGITS, digest, UUID_LAST_DIGITS);
}

void operation_snapshot_id(const struct operation_record *checkpoint, char id[ID_SIZE])
{
    text_format(id, ID_SIZE, SNAPSHOT_ID_PREFIX "%s", checkpoint->id + strlen(OPERATION_ID_PREFIX));
}

static struct operation *operation_new(const struct operation_record *record)
{
    struct operation *operation = NEW(struct operation);

    operation->record = *record;
    list_init(&operation->node);
    list_init(&operation->waiters);
    return operation;
}

struct operation *operation_enqueue(struct sandbox *sandbox, const struct operation_record *record)
{
    struct operation *operation = operation_new(record);

    text_copy(operation->request_id, sizeof(operation->request_id),
              sandbox->core->request_id ?: "");
    operation->queued_ns = uv_hrtime();
    operation->pool_use = sandbox->origin ? POOL_NONE : sandbox->vm ? POOL_HIT : POOL_MISS;
    list_append(&sandbox->operations, &operation->node);
    return operation;
}

/* It is recorded later, since the store is being read. */
void operation_inherit(struct core *core, const struct operation_record *record)
{
    struct sandbox *sandbox = sandbox_lookup(core, record->sandbox_id);
    struct error gone;

    if (sandbox) {
        operation_enqueue(sandbox, record)->is_inherited = true;
        return;
    }

    struct operation *orphan = operation_new(record);
    error_set(&gone, ERROR_CONFLICT, "the sandbox was deleted");
    operation_record_complete(&orphan->record, SANDBOX_DELETED,
                              record->kind == OPERATION_DELETE ? NULL : &gone);
    list_append(&core->unrecorded, &orphan->node);
}

/* An operation whose end is on record is never run again, so its effect has to be there first. */
static int record_end(struct core *core, const struct operation_record *record, struct error *error)
{
    struct sandbox *sandbox = sandbox_lookup(core, record->sandbox_id);

    if (sandbox && sandbox->is_unrecorded) {
        if (store_update_sandbox(core->store, &sandbox->record, error) < 0)
            return -1;
        sandbox->is_unrecorded = false;
    }
    return store_put_operation(core->store, record, error);
}

/* In order, so that the next server runs none again that a later one has overtaken. */
void operations_record_late(struct core *core)
{
    struct error error;

    LIST_EACH (operation, &core->unrecorded, struct operation, node) {
        if (record_end(core, &operation->record, &error) < 0) {
            log_error("cannot record the end of %s: %s", operation->record.id, error.message);
            return;
        }
        list_remove(&operation->node);
        free(operation);
    }
}

void operations_release(struct core *core)
{
    LIST_EACH (operation, &core->unrecorded, struct operation, node)
        free(operation);
    list_init(&core->unrecorded);
}

static void measure(struct metrics *metrics, const struct operation *operation, int64_t duration_ns)
{
    const struct operation_record *record = &operation->record;

    if (record->error_code)
        metrics->failed_operations[record->kind]++;
    if (record->error_code || record->was_needless || operation->is_inherited)
        return;
    histogram_add(&metrics->operations[record->kind], duration_ns);
    if (record->kind == OPERATION_CREATE)
        histogram_add(&metrics->creates[operation->pool_use], duration_ns);
}

static void report(struct core *core, const struct operation *operation)
{
    const struct operation_record *record = &operation->record;
    int64_t duration_ns = (int64_t)(uv_hrtime() - operation->queued_ns);
    bool is_create = record->kind == OPERATION_CREATE && !operation->is_inherited;

    measure(&core->metrics, operation, duration_ns);
    log_event(record->error_code ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "operation",
              LOG_TEXT("request_id", operation->request_id), LOG_TEXT("operation_id", record->id),
              LOG_TEXT("kind", operation_kind_name(record->kind)),
              LOG_TEXT("state", operation_state_name(record->state)),
              LOG_TEXT("error", record->error_message),
              LOG_NUMBER("duration_ms", duration_ns / NS_PER_MS),
              LOG_TEXT("pool", is_create ? pool_use_names[operation->pool_use] : NULL),
              LOG_TEXT("tenant", record->tenant), LOG_TEXT("sandbox_id", record->sandbox_id));
}

void operation_retire(struct core *core, struct operation *operation)
{
    report(core, operation);
    list_remove(&operation->node);
    list_append(&core->unrecorded, &operation_new(&operation->record)->node);
    /* If the next server ran a failed rollback again, that would discard the work done since. */
    if (operation->record.kind == OPERATION_ROLLBACK && operation->record.error_code)
        reserve_draw();
    operations_record_late(core);
    for (struct operation_waiter *waiter;
         (waiter = LIST_FIRST(&operation->waiters, struct operation_waiter, node));) {
        list_remove(&waiter->node);
        waiter->on_complete(waiter, &operation->record);
    }
    free(operation);
}

static struct operation *find_in(struct list *operations, const char *id)
{
    LIST_EACH (operation, operations, struct operation, node) {
        if (text_equal(operation->record.id, id))
            return operation;
    }
    return NULL;
}

static struct operation *find_unfinished(struct core *core, const struct operation_record *record)
{
    struct sandbox *sandbox = sandbox_lookup(core, record->sandbox_id);

    return sandbox ? find_in(&sandbox->operations, record->id) : NULL;
}

/* The store is not told when an operation begins, and may not have heard of its end. */
int operation_get(struct core *core, const char *tenant, const char *id,
                  struct operation_record *record, struct error *error)
{
    int found = store_get_operation(core->store, tenant, id, record, error);

    if (found <= 0)
        return found < 0 ? -1 : FAIL(error, ERROR_NOT_FOUND, "there is no operation %s", id);

    const struct operation *newer = find_unfinished(core, record);
    if (newer || (newer = find_in(&core->unrecorded, record->id)))
        *record = newer->record;
    return 0;
}

bool operation_wait(struct core *core, const struct operation_record *record,
                    struct operation_waiter *waiter)
{
    struct operation *operation = find_unfinished(core, record);

    list_init(&waiter->node);
    if (operation)
        list_append(&operation->waiters, &waiter->node);
    return operation;
}

void operation_cancel_wait(struct operation_waiter *waiter)
{
    list_remove(&waiter->node);
}
