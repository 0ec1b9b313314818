/* The store is the queue of deadlines, so they survive a restart, and one timer serves them all. */
#include "core/terms.h"

#include "base/clock.h"
#include "base/log.h"
#include "core/audit.h"
#include "core/lifecycle.h"

/* For a sandbox that is busy, or a store that fails. */
#define POSTPONEMENT_MS 250
/* An ending that has failed, as a suspend does on a full disk, is tried again. */
#define RETRY_MS 60000
/* Deadlines are in wall time, which can jump. */
#define SLEEP_MAX_MS 60000
#define WOKEN_LENGTH_MIN_MS SECONDS_IN_MS(300)

int terms_get(const struct sandbox *sandbox, struct terms_record *terms, struct error *error)
{
    *terms = (struct terms_record){.length_ms = TERMS_ENDLESS, .state = sandbox->record.state};
    return store_get_terms(sandbox->core->store, sandbox->record.id, terms, error);
}

int terms_insert(struct store *store, const char *sandbox_id, struct terms_record terms,
                 struct error *error)
{
    terms.state = SANDBOX_CREATING;
    terms.ends_ms = clock_wall_ms() + terms.length_ms;
    terms.due_ms = 0;
    return store_put_terms(store, sandbox_id, &terms, error);
}

static int put(const struct sandbox *sandbox, const struct terms_record *terms,
               enum durability durability, struct error *error)
{
    struct store *store = sandbox->core->store;

    terms_enforce(sandbox->core);
    if (store_begin(store, durability, error) < 0)
        return -1;
    return store_end(store, store_put_terms(store, sandbox->record.id, terms, error), error);
}

static bool is_at_rest(enum sandbox_state state)
{
    return state == SANDBOX_PAUSED || state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED ||
           state == SANDBOX_FAILED;
}

static void start_time(struct terms_record *terms)
{
    terms->ends_ms = terms->due_ms =
        terms->length_ms == TERMS_ENDLESS ? 0 : clock_wall_ms() + terms->length_ms;
}

static void start_retention(struct terms_record *terms)
{
    terms->due_ms = terms->retention_ms ? clock_wall_ms() + terms->retention_ms : 0;
}

int terms_set_length(const struct sandbox *sandbox, int64_t length_ms, struct error *error)
{
    struct terms_record terms;

    if (terms_get(sandbox, &terms, error) < 0)
        return -1;
    terms.length_ms = length_ms;
    if (terms.state == SANDBOX_RUNNING)
        start_time(&terms);
    return put(sandbox, &terms, SURVIVES_CRASH, error);
}

int terms_set_retention(const struct sandbox *sandbox, int64_t retention_ms, struct error *error)
{
    struct terms_record terms;

    if (terms_get(sandbox, &terms, error) < 0)
        return -1;
    terms.retention_ms = retention_ms;
    if (is_at_rest(terms.state))
        start_retention(&terms);
    /* If a longer one were lost, so would the sandbox be. */
    return put(sandbox, &terms, SURVIVES_POWER_CUT, error);
}

int terms_prepare_wake(const struct sandbox *sandbox, struct error *error)
{
    struct terms_record terms;

    if (terms_get(sandbox, &terms, error) < 0)
        return -1;
    if (!terms.wakes_on_access)
        return 0;
    return terms_set_length(sandbox, GREATER(terms.length_ms, WOKEN_LENGTH_MIN_MS), error) < 0 ? -1
                                                                                               : 1;
}

static void change_state(struct terms_record *terms, enum sandbox_state state)
{
    int64_t now_ms = clock_wall_ms();
    bool was_to_be_deleted = terms->state == SANDBOX_RUNNING && terms->ending == ENDING_DELETE;

    if (state == SANDBOX_RUNNING) {
        start_time(terms);
    } else if (state == SANDBOX_FAILED && terms->state == SANDBOX_CREATING) {
        /* Clients try a failed create again, so it must leave nothing behind. */
        terms->due_ms = now_ms;
    } else if (state != SANDBOX_FAILED || !was_to_be_deleted) {
        terms->ends_ms = LESSER(terms->ends_ms, now_ms);
        start_retention(terms);
    }
    terms->state = state;
}

static int follow(const struct sandbox *sandbox, struct error *error)
{
    struct terms_record terms;
    int found = terms_get(sandbox, &terms, error);

    if (found <= 0 || terms.state == sandbox->record.state)
        return found;
    change_state(&terms, sandbox->record.state);
    return put(sandbox, &terms, SURVIVES_CRASH, error);
}

void terms_follow(const struct sandbox *sandbox)
{
    struct error error;

    if (follow(sandbox, &error) < 0)
        log_error("cannot record the time of %s: %s", sandbox->record.id, error.message);
}

static int end(struct sandbox *sandbox, enum ending ending, struct error *error)
{
    static const enum operation_kind kinds[ENDING_COUNT] = {
        [ENDING_DELETE] = OPERATION_DELETE,
        [ENDING_SUSPEND] = OPERATION_SUSPEND,
        [ENDING_STOP] = OPERATION_STOP,
    };
    struct core *core = sandbox->core;
    struct operation_record operation;

    if (sandbox_act(sandbox, kinds[ending], NULL, NULL, &operation, error) < 0)
        return -1;
    audit_action(core, operation.tenant, operation.sandbox_id, "sandbox.timeout",
                 json_pack("{ss}", "target", operation.id));
    return 0;
}

static int settle(struct core *core, const char *id, struct terms_record *terms,
                  struct error *error)
{
    struct sandbox *sandbox = sandbox_lookup(core, id);
    /* What is under way may change its state, and with that its time. */
    bool is_busy = sandbox && (sandbox->run || !list_is_empty(&sandbox->operations));

    if (sandbox && !is_busy && terms->state != sandbox->record.state)
        return follow(sandbox, error);
    terms->due_ms = clock_wall_ms() + (is_busy ? POSTPONEMENT_MS : RETRY_MS);
    if (store_put_terms(core->store, id, terms, error) < 0)
        return -1;
    if (!sandbox || is_busy)
        return 0;
    return end(sandbox, terms->state == SANDBOX_RUNNING ? terms->ending : ENDING_DELETE, error);
}

/* Settles at most one sandbox. Returns how long the next can wait. */
static int64_t review_next(struct core *core, struct error *error)
{
    int64_t now_ms = clock_wall_ms();
    struct terms_record terms;
    char id[ID_SIZE];

    int found = store_next_terms(core->store, id, &terms, error);
    if (found <= 0)
        return found < 0 ? -1 : SLEEP_MAX_MS;
    if (terms.due_ms > now_ms)
        return LESSER(terms.due_ms - now_ms, SLEEP_MAX_MS);
    /* Not 0, which would keep the loop from all else until the last of many has ended. */
    return settle(core, id, &terms, error) < 0 ? -1 : 1;
}

static void review(uv_timer_t *timer)
{
    struct core *core = CONTAINER_OF(timer, struct core, terms_timer);
    struct error error;

    if (core->stopping || maintenance_holds_timeouts(core))
        return;

    int64_t wait_ms = review_next(core, &error);
    if (wait_ms < 0)
        log_error("cannot enforce a sandbox's timeout: %s", error.message);
    uv_timer_start(timer, review, wait_ms < 0 ? POSTPONEMENT_MS : (uint64_t)wait_ms, 0);
}

void terms_enforce(struct core *core)
{
    if (!core->stopping)
        uv_timer_start(&core->terms_timer, review, 0, 0);
}
