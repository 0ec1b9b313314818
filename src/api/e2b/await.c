/* E2B has no operations: its calls wait for ours. */
#include "api/e2b/control.h"
#include "base/memory.h"

struct wait {
    struct call *call;
    e2b_continuation *then;
    struct operation_waiter waiter;
};

static int conclude(const struct wait *wait, const struct operation_record *operation,
                    struct error *error)
{
    if (operation->state == OPERATION_SUCCEEDED)
        return wait->then(wait->call, operation, error);
    return FAIL(error, operation->error_code, "%s", operation->error_message);
}

static void on_complete(struct operation_waiter *waiter, const struct operation_record *operation)
{
    static const struct call_watcher no_watcher;
    AUTO_FREE struct wait *wait = CONTAINER_OF(waiter, struct wait, waiter);
    struct error error;

    call_watch(wait->call, &no_watcher, NULL);
    if (conclude(wait, operation, &error) < 0)
        call_fail(wait->call, &error);
}

static void abandon_wait(void *context)
{
    struct wait *wait = context;

    operation_cancel_wait(&wait->waiter);
    free(wait);
}

int e2b_await(struct call *call, const struct operation_record *operation, e2b_continuation *then,
              struct error *error)
{
    static const struct call_watcher watcher = {.on_close = abandon_wait};
    AUTO_FREE struct wait *wait = NEW(struct wait);

    call_audit_operation(call, operation);
    *wait = (struct wait){call, then, .waiter.on_complete = on_complete};
    if (!operation_wait(call->core, operation, &wait->waiter))
        return conclude(wait, operation, error);
    call_watch(call, &watcher, TAKE(wait));
    return 0;
}

int e2b_reply_done(struct call *call, UNUSED const struct operation_record *operation,
                   UNUSED struct error *error)
{
    return call_reply(call, 204, NULL);
}
