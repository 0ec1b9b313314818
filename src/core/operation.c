#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/lifecycle.h"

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

void operation_enqueue(struct sandbox *sandbox, const struct operation_record *record)
{
    struct operation *operation = NEW(struct operation);

    operation->record = *record;
    list_init(&operation->waiters);
    list_append(&sandbox->operations, &operation->node);
}

void operation_retire(struct operation *operation)
{
    list_remove(&operation->node);
    for (struct operation_waiter *waiter;
         (waiter = LIST_FIRST(&operation->waiters, struct operation_waiter, node));) {
        list_remove(&waiter->node);
        waiter->on_complete(waiter, &operation->record);
    }
    free(operation);
}

int operation_get(struct core *core, const char *tenant, const char *id,
                  struct operation_record *record, struct error *error)
{
    int found = store_get_operation(core->store, tenant, id, record, error);

    if (found == 0)
        return FAIL(error, ERROR_NOT_FOUND, "there is no operation %s", id);
    return found < 0 ? -1 : 0;
}

bool operation_wait(struct core *core, const struct operation_record *record,
                    struct operation_waiter *waiter)
{
    struct sandbox *sandbox = sandbox_lookup(core, record->sandbox_id);

    list_init(&waiter->node);
    if (!sandbox)
        return false;
    LIST_EACH (operation, &sandbox->operations, struct operation, node) {
        if (text_equal(operation->record.id, record->id)) {
            list_append(&operation->waiters, &waiter->node);
            return true;
        }
    }
    return false;
}

void operation_cancel_wait(struct operation_waiter *waiter)
{
    list_remove(&waiter->node);
}
