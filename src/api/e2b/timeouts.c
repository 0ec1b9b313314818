/* Changing how long a sandbox runs, and how long it is kept while paused. */
#include "api/e2b/control.h"
#include "api/e2b/describe.h"
#include "api/e2b/members.h"
#include "api/e2b/sandbox_fields.h"
#include "base/clock.h"
#include "core/terms.h"

#define REFRESH_SECONDS_MAX 3600

/* As on E2B, a paused sandbox is not found by the routes that only a running one has. */
static const struct sandbox *running_sandbox(const struct call *call, struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox(call, error);

    if (!sandbox || e2b_state_of(sandbox) == E2B_RUNNING)
        return sandbox;
    error_set(error, ERROR_NOT_FOUND, "the sandbox is paused; connect to it first");
    return NULL;
}

static int set_timeout(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = running_sandbox(call, error);
    int64_t length_ms;

    if (!sandbox || e2b_check_members(call->body, "a timeout", MEMBERS("timeout"), error) < 0 ||
        field_require(call->body, "timeout", error) < 0 ||
        e2b_timeout_read(call->body, 0, &length_ms, error) < 0 ||
        terms_set_length(sandbox, length_ms, error) < 0)
        return -1;
    call_audit(call, "sandbox.set_timeout", sandbox->record.id,
               json_pack("{so}", "ends_at", json_time(clock_wall_ms() + length_ms)));
    return call_reply(call, 204, NULL);
}

int e2b_extend(const struct sandbox *sandbox, int64_t length_ms, struct error *error)
{
    struct terms_record terms;

    if (terms_get(sandbox, &terms, error) < 0)
        return -1;
    if (terms.length_ms == TERMS_ENDLESS ||
        (e2b_state_of(sandbox) == E2B_RUNNING && clock_wall_ms() + length_ms <= terms.ends_ms))
        return 0;
    return terms_set_length(sandbox, length_ms, error);
}

static int refresh(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = running_sandbox(call, error);
    int64_t seconds = 0;

    if (!sandbox || e2b_check_members(call->body, "a refresh", MEMBERS("duration"), error) < 0 ||
        field_integer(call->body, "duration", 0, REFRESH_SECONDS_MAX, &seconds, error) < 0 ||
        e2b_extend(sandbox, SECONDS_IN_MS(GREATER(seconds, E2B_OLD_TIMEOUT_DEFAULT)), error) < 0)
        return -1;
    return call_reply(call, 204, NULL);
}

static int set_retention(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox(call, error);
    int64_t retention_ms;

    if (!sandbox ||
        e2b_check_members(call->body, "a retention", MEMBERS(E2B_RETENTION), error) < 0 ||
        e2b_retention_read(call->body, &retention_ms, error) < 0 ||
        terms_set_retention(sandbox, retention_ms, error) < 0)
        return -1;
    call_audit(call, "sandbox.set_retention", sandbox->record.id,
               json_pack("{so}", "seconds", json_amount((uint64_t)retention_ms / 1000)));
    return call_reply(call, 204, NULL);
}

const struct route e2b_timeout_routes[] = {
    {"POST", "/sandboxes/{sandbox_id}/timeout", set_timeout, BODY_JSON},
    {"POST", "/sandboxes/{sandbox_id}/refreshes", refresh, BODY_JSON_OPTIONAL},
    {"PUT", "/sandboxes/{sandbox_id}/paused-retention", set_retention, BODY_JSON},
    {0},
};
