/* Operations: reading them, and waiting for them. */
#include "api/native/operations.h"

#include "api/native/prefer.h"
#include "api/native/routes.h"
#include "base/clock.h"
#include "base/handle.h"
#include "base/memory.h"
#include "core/operation.h"

typedef int operation_replier(struct call *call, const struct operation_record *operation);

struct wait {
    struct call *call;
    operation_replier *reply;
    char operation_id[ID_SIZE];
    struct operation_waiter waiter;
    uv_timer_t timer;
};

static json_t *children_to_json(const struct operation_record *fork)
{
    json_t *results = json_array();
    char id[ID_SIZE];

    for (uint32_t i = 0; i < fork->arguments.count; i++) {
        operation_child_id(fork, i, id);
        json_array_append_new(results, json_pack("{ss}", "sandbox_id", id));
    }
    return json_pack("{ss so}", "type", "fork", "results", results);
}

static json_t *response_to_json(const struct operation_record *operation, const char *action)
{
    char snapshot_id[ID_SIZE];

    operation_snapshot_id(operation, snapshot_id);
    // clang-format off
    return json_pack("{sb ss ss so* ss*}",
                     "ok", true,
                     "action", action,
                     "sandbox_id", operation->sandbox_id,
                     "already_completed", operation->was_needless ? json_true() : NULL,
                     "snapshot_id", operation->kind == OPERATION_CHECKPOINT ? snapshot_id : NULL);
    // clang-format on
}

static json_t *result_to_json(const struct operation_record *operation)
{
    if (operation->state != OPERATION_SUCCEEDED)
        return json_null();
    if (operation->kind == OPERATION_FORK)
        return children_to_json(operation);

    const char *action =
        operation->kind == OPERATION_CREATE ? NULL : operation_kind_name(operation->kind);
    json_t *response = action ? response_to_json(operation, action) : NULL;
    // clang-format off
    return json_pack("{ss ss ss ss? so?}",
                     "type", "sandbox",
                     "sandbox_id", operation->sandbox_id,
                     "state", sandbox_state_name(operation->sandbox_state),
                     "action", action,
                     "controller_response", response);
    // clang-format on
}

static char *kind_to_text(enum operation_kind kind)
{
    if (kind == OPERATION_ENABLE_SNAPSHOTS)
        return xstrdup("enable_sandbox_snapshots");
    if (kind == OPERATION_DISABLE_SNAPSHOTS)
        return xstrdup("disable_sandbox_snapshots");
    return xprintf("%s_sandbox", operation_kind_name(kind));
}

static json_t *operation_to_json(const struct operation_record *operation)
{
    AUTO_FREE char *kind = kind_to_text(operation->kind);
    const char *state = operation_state_name(operation->state);
    const char *reason = *operation->error_reason ? operation->error_reason : NULL;
    int64_t updated_ms = GREATER(operation->started_ms, operation->completed_ms);
    const char *error_code = NULL;
    json_t *terminal_error = NULL;

    // clang-format off
    if (operation->error_code) {
        error_code = operation->state == OPERATION_EXPIRED ? "operation_failed"
                                                           : error_spell(operation->error_code).code;
        terminal_error = json_pack("{ss ss so ss*}",
                                   "operation_id", operation->id,
                                   "kind", kind,
                                   "message", json_text(operation->error_message),
                                   "reason", reason);
    }
    return json_pack("{ss ss ss ss ss so ss? so? so so so so so}",
                     "id", operation->id,
                     "kind", kind,
                     "state", state,
                     "target_type", "sandbox",
                     "target_id", operation->sandbox_id,
                     "progress_message", json_text(error_code ? operation->error_message : state),
                     "terminal_error_code", error_code,
                     "terminal_error", terminal_error,
                     "result", result_to_json(operation),
                     "created_at", json_time(operation->created_ms),
                     "started_at", json_time(operation->started_ms),
                     "completed_at", json_time(operation->completed_ms),
                     "updated_at", json_time(GREATER(operation->created_ms, updated_ms)));
    // clang-format on
}

static int reply_operation(struct call *call, const struct operation_record *operation)
{
    return call_reply(call, 200, operation_to_json(operation));
}

static int reply_accepted(struct call *call, const struct operation_record *operation)
{
    json_t *terminal = operation->completed_ms ? operation_to_json(operation) : NULL;

    return call_reply(call, 202,
                      json_pack("{ss ss so*}", "operation_id", operation->id, "sandbox_id",
                                operation->sandbox_id, "operation", terminal));
}

static void on_operation_complete(struct operation_waiter *waiter,
                                  const struct operation_record *operation)
{
    struct wait *wait = CONTAINER_OF(waiter, struct wait, waiter);

    uv_timer_stop(&wait->timer);
    wait->reply(wait->call, operation);
}

/* An error would make the client repeat a request that has in fact been accepted. */
static void reply_unfinished(void *context)
{
    struct wait *wait = context;
    struct operation_record operation;
    struct error error;

    operation_cancel_wait(&wait->waiter);
    if (operation_get(wait->call->core, wait->call->tenant, wait->operation_id, &operation,
                      &error) < 0)
        call_fail(wait->call, &error);
    else
        wait->reply(wait->call, &operation);
}

static void on_wait_elapsed(uv_timer_t *timer)
{
    reply_unfinished(timer->data);
}

static void end_wait(void *context)
{
    struct wait *wait = context;

    operation_cancel_wait(&wait->waiter);
    uv_close((uv_handle_t *)&wait->timer, handle_free_owner);
}

static int reply_when_preferred(struct call *call, const struct operation_record *operation,
                                operation_replier *reply)
{
    static const struct call_watcher watcher = {.on_interrupt = reply_unfinished,
                                                .on_close = end_wait};
    unsigned seconds = prefer_wait_seconds(http_request_head(call->exchange));

    if (seconds == 0)
        return reply(call, operation);

    struct wait *wait = NEW(struct wait);
    *wait = (struct wait){call, reply, .waiter.on_complete = on_operation_complete};
    if (!operation_wait(call->core, operation, &wait->waiter)) {
        free(wait);
        return reply(call, operation);
    }
    memcpy(wait->operation_id, operation->id, ID_SIZE);
    uv_timer_init(call->core->loop, &wait->timer);
    wait->timer.data = wait;
    uv_timer_start(&wait->timer, on_wait_elapsed, SECONDS_IN_MS(seconds), 0);
    call_watch(call, &watcher, wait);
    return 0;
}

/* The look-up and the record happen in one turn of the loop, so duplicates cannot both start. */
int operation_accept(struct call *call, operation_starter *start, struct error *error)
{
    struct operation_record operation;
    char earlier_id[ID_SIZE];
    int is_replay = call_find_replay(call, earlier_id, error);

    if (is_replay < 0)
        return -1;
    if ((is_replay ? operation_get(call->core, call->tenant, earlier_id, &operation, error)
                   : start(call, &operation, error)) < 0)
        return -1;
    if (!is_replay)
        call_audit_operation(call, &operation);
    return reply_when_preferred(call, &operation, reply_accepted);
}

static int get_operation(struct call *call, struct error *error)
{
    const char *id = call_id(call, "operation_id", OPERATION_ID_PREFIX, error);
    struct operation_record operation;

    if (!id || operation_get(call->core, call->tenant, id, &operation, error) < 0)
        return -1;
    return reply_when_preferred(call, &operation, reply_operation);
}

const struct route operation_routes[] = {
    {"GET", "/v1/operations/{operation_id}", get_operation},
    {0},
};
