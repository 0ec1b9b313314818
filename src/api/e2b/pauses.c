/* E2B's pause is our suspend, or without memory our stop. Connecting wakes. */
#include "api/e2b/control.h"
#include "api/e2b/describe.h"
#include "api/e2b/members.h"
#include "api/e2b/sandbox_fields.h"

static int pause_sandbox(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox(call, error);
    struct operation_record operation;
    bool keeps_memory = true;
    bool is_strict = false;

    if (!sandbox ||
        e2b_check_members(call->body, "a pause", MEMBERS("memory", "requireHealthyGuest"), error) <
            0 ||
        field_boolean(call->body, "memory", &keeps_memory, error) < 0 ||
        field_boolean(call->body, "requireHealthyGuest", &is_strict, error) < 0)
        return -1;
    if (is_strict)
        return FAIL(error, ERROR_INVALID, "Airlock does not support `requireHealthyGuest`");
    if (e2b_state_of(sandbox) == E2B_PAUSED)
        return FAIL(error, ERROR_CONFLICT, "the sandbox is paused already");
    if (sandbox_act(sandbox, keeps_memory ? OPERATION_SUSPEND : OPERATION_STOP, NULL, NULL,
                    &operation, error) < 0)
        return -1;
    return e2b_await(call, &operation, e2b_reply_done, error);
}

static int reply_woken(struct call *call, const struct operation_record *operation,
                       struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox_of(call, operation, error);

    return sandbox ? call_reply(call, 201, e2b_describe_access(call, sandbox)) : -1;
}

static int reach(struct call *call, struct sandbox *sandbox, struct error *error)
{
    struct operation_record operation;
    bool keeps_memory = true;
    int64_t length_ms;

    if (e2b_check_members(call->body, "a connect", MEMBERS("timeout", "memory"), error) < 0 ||
        e2b_timeout_read(call->body, e2b_default_timeout(call), &length_ms, error) < 0 ||
        field_boolean(call->body, "memory", &keeps_memory, error) < 0 ||
        e2b_extend(sandbox, length_ms, error) < 0)
        return -1;
    if (e2b_state_of(sandbox) == E2B_RUNNING && sandbox->record.state == SANDBOX_RUNNING)
        return call_reply(call, 200, e2b_describe_access(call, sandbox));

    /* Unlike a wake, a start never falls back on the memory if the stop fails. */
    bool reboots = !keeps_memory && e2b_state_of(sandbox) == E2B_PAUSED;
    if ((reboots && sandbox_act(sandbox, OPERATION_STOP, NULL, NULL, &operation, error) < 0) ||
        sandbox_act(sandbox, reboots ? OPERATION_START : OPERATION_WAKE, NULL, NULL, &operation,
                    error) < 0)
        return -1;
    return e2b_await(call, &operation, reply_woken, error);
}

static int connect_sandbox(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox(call, error);

    return sandbox ? reach(call, sandbox, error) : -1;
}

static int resume_sandbox(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox(call, error);

    if (sandbox && e2b_state_of(sandbox) == E2B_RUNNING)
        return FAIL(error, ERROR_CONFLICT, "the sandbox is running already");
    return sandbox ? reach(call, sandbox, error) : -1;
}

const struct route e2b_pause_routes[] = {
    {"POST", "/sandboxes/{sandbox_id}/pause", pause_sandbox, BODY_JSON_OPTIONAL},
    {"POST", "/sandboxes/{sandbox_id}/resume", resume_sandbox, BODY_JSON_OPTIONAL},
    {"POST", "/sandboxes/{sandbox_id}/connect", connect_sandbox, BODY_JSON_OPTIONAL},
    {"POST", "/v2/sandboxes/{sandbox_id}/connect", connect_sandbox, BODY_JSON_OPTIONAL},
    {0},
};
