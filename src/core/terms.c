/* The store is the queue of deadlines, so they survive a restart, and one timer serves them all. */
#include "core/terms.h"

#include "base/clock.h"
#include "base/log.h"
#include "core/audit.h"
#include "core/lifecycle.h"

#define RETRY_MS 1000
/* Deadlines are in wall time, which can jump. */
#define SLEEP_MAX_MS 60000

int terms_get(const struct sandbox *sandbox, struct terms_record *terms, struct error *error)
{
    *terms = (struct terms_record){0};
    return store_get_terms(sandbox->core->store, sandbox->record.id, terms, error);
}

int terms_start(const struct sandbox *sandbox, struct terms_record *terms, struct error *error)
{
    terms->ends_ms = terms->review_ms = clock_wall_ms() + terms->length_ms;
    if (store_put_terms(sandbox->core->store, sandbox->record.id, terms, error) < 0)
        return -1;
    terms_enforce(sandbox->core);
    return 0;
}

/* False if that has to be tried again. */
static bool end(struct sandbox *sandbox)
{
    struct core *core = sandbox->core;
    struct operation_record operation;
    struct error error;

    if (sandbox->record.state == SANDBOX_CREATING)
        return false;
    if (sandbox_act(sandbox, OPERATION_DELETE, NULL, NULL, &operation, &error) < 0) {
        log_warning("cannot end %s, whose time is up: %s", sandbox->record.id, error.message);
        return false;
    }
    audit_action(core, operation.tenant, operation.sandbox_id, "sandbox.timeout",
                 json_pack("{ss}", "target", operation.id));
    return true;
}

/* Looks at one sandbox. Returns how long the next can wait. */
static int64_t review_next(struct core *core, struct error *error)
{
    int64_t now_ms = clock_wall_ms();
    struct terms_record terms;
    char id[ID_SIZE];

    int found = store_next_terms(core->store, id, &terms, error);
    if (found <= 0)
        return found < 0 ? -1 : SLEEP_MAX_MS;
    if (terms.review_ms > now_ms)
        return LESSER(terms.review_ms - now_ms, SLEEP_MAX_MS);

    struct sandbox *sandbox = sandbox_lookup(core, id);
    int64_t review_ms = !sandbox || end(sandbox) ? 0 : now_ms + RETRY_MS;
    /* Not 0, which would keep the loop from all else until the last of many has ended. */
    return store_set_review(core->store, id, review_ms, error) < 0 ? -1 : 1;
}

static void review(uv_timer_t *timer)
{
    struct core *core = CONTAINER_OF(timer, struct core, terms_timer);
    struct error error;

    if (core->stopping)
        return;

    int64_t wait_ms = review_next(core, &error);
    if (wait_ms < 0)
        log_error("cannot review the sandboxes' timeouts: %s", error.message);
    uv_timer_start(timer, review, wait_ms < 0 ? RETRY_MS : (uint64_t)wait_ms, 0);
}

void terms_enforce(struct core *core)
{
    if (!core->stopping)
        uv_timer_start(&core->terms_timer, review, 0, 0);
}
