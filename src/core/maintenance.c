#include "core/maintenance.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/lifecycle.h"
#include "core/pool.h"
#include "core/terms.h"
#include "store/maintenance.h"

struct absentee {
    struct list node;
    struct core *core;
    char sandbox_id[ID_SIZE];
    enum sandbox_state state; /* running or paused */
    struct operation_waiter waiter;
    bool is_returning;
};

bool maintenance_is_on(const struct core *core)
{
    return core->maintenance.began_ms != 0;
}

bool maintenance_holds_timeouts(const struct core *core)
{
    return maintenance_is_on(core) || !list_is_empty(&core->maintenance.absentees);
}

int maintenance_check(const struct core *core, struct error *error)
{
    if (!maintenance_is_on(core))
        return 0;
    error_set(error, ERROR_CAPACITY, "the host is in maintenance");
    error_add_detail(error, "reason", "maintenance");
    return -1;
}

struct maintenance_status maintenance_status(struct core *core)
{
    struct maintenance_status status = {0};
    bool is_settled = true;

    LIST_EACH (absentee, &core->maintenance.absentees, struct absentee, node)
        status.returning += sandbox_lookup(core, absentee->sandbox_id) != NULL;
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        if (!sandbox_is_live(sandbox) && !sandbox->vm)
            continue;
        status.live++;
        is_settled &= !sandbox->run;
    }
    if (maintenance_is_on(core))
        status.state = is_settled ? MAINTENANCE_ON : MAINTENANCE_SUSPENDING;
    else
        status.state = status.returning > 0 ? MAINTENANCE_WAKING : MAINTENANCE_OFF;
    return status;
}

static struct absentee *absentee_find(struct core *core, const char *sandbox_id)
{
    LIST_EACH (absentee, &core->maintenance.absentees, struct absentee, node) {
        if (text_equal(absentee->sandbox_id, sandbox_id))
            return absentee;
    }
    return NULL;
}

static struct absentee *absentee_add(struct core *core, const char *sandbox_id,
                                     enum sandbox_state state)
{
    struct absentee *absentee = NEW(struct absentee);

    absentee->core = core;
    absentee->state = state;
    text_copy(absentee->sandbox_id, sizeof(absentee->sandbox_id), sandbox_id);
    list_init(&absentee->waiter.node);
    list_append(&core->maintenance.absentees, &absentee->node);
    return absentee;
}

static void absentee_free(struct absentee *absentee)
{
    operation_cancel_wait(&absentee->waiter);
    list_remove(&absentee->node);
    free(absentee);
}

static void absentee_delete(struct absentee *absentee)
{
    struct error error;

    if (store_delete_absentee(absentee->core->store, absentee->sandbox_id, &error) < 0)
        log_error("cannot record the return of %s: %s", absentee->sandbox_id, error.message);
    absentee_free(absentee);
}

static void note_failure(const struct absentee *absentee, const char *message)
{
    json_t *failures = absentee->core->maintenance.failures;
    AUTO_FREE char *text = xstrdup(message);

    text_make_utf8(text);
    if (json_array_size(failures) < MAINTENANCE_FAILURES_MAX)
        json_array_append_new(
            failures, json_pack("{ss ss}", "sandbox_id", absentee->sandbox_id, "message", text));
}

static void on_suspended(struct operation_waiter *waiter, const struct operation_record *record)
{
    if (record->error_code)
        note_failure(CONTAINER_OF(waiter, struct absentee, waiter), record->error_message);
}

/* Returns whether its waiter will hear of the end. */
static bool act(struct absentee *absentee, struct sandbox *sandbox, enum operation_kind kind)
{
    struct operation_record operation;
    struct error error;

    operation_cancel_wait(&absentee->waiter);
    if (sandbox_act_unasked(sandbox, kind, "maintenance", &operation, &error) < 0) {
        note_failure(absentee, error.message);
        return false;
    }
    if (operation.error_code)
        note_failure(absentee, operation.error_message);
    return operation_wait(absentee->core, &operation, &absentee->waiter);
}

static bool is_to_be_live(const struct sandbox *sandbox)
{
    enum sandbox_state destination = sandbox_destination(sandbox);

    return destination == SANDBOX_RUNNING || destination == SANDBOX_PAUSED;
}

static int record(struct core *core, int64_t began_ms, struct error *error)
{
    struct store *store = core->store;

    if (core->stopping)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is stopping");
    if (store_begin(store, SURVIVES_POWER_CUT, error) < 0)
        return -1;
    int result = store_put_maintenance(store, began_ms, error);
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        if (result >= 0 && began_ms && is_to_be_live(sandbox))
            result = store_insert_absentee(store, sandbox->record.id, sandbox_destination(sandbox),
                                           error);
    }
    if (store_end(store, result, error) < 0)
        return -1;
    core->maintenance.began_ms = began_ms;
    json_array_clear(core->maintenance.failures);
    pools_follow_tags(core);
    return 0;
}

int maintenance_begin(struct core *core, struct error *error)
{
    if (record(core, core->maintenance.began_ms ?: clock_wall_ms(), error) < 0)
        return -1;
    log_info("maintenance begins: all sandboxes are suspended, and none can start");
    LIST_EACH (absentee, &core->maintenance.absentees, struct absentee, node) {
        absentee->is_returning = false;
        absentee->waiter.on_complete = on_suspended;
    }
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        if (!is_to_be_live(sandbox))
            continue;

        struct absentee *absentee = absentee_find(core, sandbox->record.id);
        if (!absentee)
            absentee = absentee_add(core, sandbox->record.id, sandbox_destination(sandbox));
        absentee->waiter.on_complete = on_suspended;
        act(absentee, sandbox, OPERATION_SUSPEND);
    }
    return 0;
}

static void on_returned(struct operation_waiter *waiter, const struct operation_record *record);

/* Takes the next step on its way back, if there is one. */
static void bring_back(struct absentee *absentee)
{
    struct sandbox *sandbox = sandbox_lookup(absentee->core, absentee->sandbox_id);
    enum sandbox_state now = sandbox ? sandbox_destination(sandbox) : SANDBOX_DELETED;

    absentee->waiter.on_complete = on_returned;
    if (now == SANDBOX_SUSPENDED && !absentee->is_returning)
        absentee->is_returning = act(absentee, sandbox, OPERATION_WAKE);
    else if (now == SANDBOX_RUNNING && absentee->is_returning && absentee->state == SANDBOX_PAUSED)
        absentee->is_returning = act(absentee, sandbox, OPERATION_PAUSE);
    else
        absentee->is_returning = false;
    if (!absentee->is_returning)
        absentee_delete(absentee);
}

static void release_timeouts(struct core *core)
{
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node)
        idle_schedule(sandbox);
    terms_enforce(core);
}

/* Those under way are the first in the list. NULL if there are enough of them, or no other. */
static struct absentee *next_to_wake(struct core *core)
{
    size_t under_way = 0;

    LIST_EACH (absentee, &core->maintenance.absentees, struct absentee, node) {
        if (!absentee->is_returning)
            return absentee;
        if (++under_way == MAINTENANCE_WAKES_MAX)
            break;
    }
    return NULL;
}

void maintenance_continue(struct core *core)
{
    if (maintenance_is_on(core) || core->stopping)
        return;
    for (struct absentee *absentee; (absentee = next_to_wake(core));)
        bring_back(absentee);
    if (!maintenance_holds_timeouts(core))
        release_timeouts(core);
}

static void on_returned(struct operation_waiter *waiter, const struct operation_record *record)
{
    struct absentee *absentee = CONTAINER_OF(waiter, struct absentee, waiter);
    struct core *core = absentee->core;

    if (record->error_code)
        note_failure(absentee, record->error_message);
    if (record->error_code || record->kind == OPERATION_PAUSE)
        absentee_delete(absentee);
    else
        bring_back(absentee);
    maintenance_continue(core);
}

int maintenance_end(struct core *core, struct error *error)
{
    if (!maintenance_is_on(core))
        return 0;
    if (record(core, 0, error) < 0)
        return -1;
    log_info("maintenance ends: the sandboxes that it suspended are woken");
    maintenance_continue(core);
    return 0;
}

void maintenance_forget(struct sandbox *sandbox)
{
    struct core *core = sandbox->core;
    struct absentee *absentee = absentee_find(core, sandbox->record.id);

    if (absentee && !absentee->is_returning)
        absentee_delete(absentee);
}

static void load_absentee(void *core, const char *sandbox_id, enum sandbox_state state)
{
    absentee_add(core, sandbox_id, state);
}

int maintenance_load(struct core *core, struct error *error)
{
    core->maintenance.failures = json_array();
    if (store_get_maintenance(core->store, &core->maintenance.began_ms, error) < 0)
        return -1;
    if (maintenance_is_on(core))
        log_warning("the host is in maintenance, so no sandbox can start; `airlock maintenance "
                    "end` ends that");
    return store_load_absentees(core->store, load_absentee, core, error);
}

void maintenance_release(struct core *core)
{
    LIST_EACH (absentee, &core->maintenance.absentees, struct absentee, node)
        absentee_free(absentee);
    json_decref(TAKE(core->maintenance.failures));
}
