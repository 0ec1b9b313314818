/* Changing how long a sandbox runs. */
#include "api/e2b/control.h"
#include "api/e2b/describe.h"
#include "api/e2b/members.h"
#include "api/e2b/sandbox_fields.h"
#include "base/clock.h"
#include "core/terms.h"

#define REFRESH_SECONDS_MAX 3600

static int set_timeout(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox(call, error);
    struct terms_record terms;

    if (!sandbox || e2b_check_members(call->body, "a timeout", MEMBERS("timeout"), error) < 0 ||
        field_require(call->body, "timeout", error) < 0 || terms_get(sandbox, &terms, error) < 0 ||
        e2b_timeout_read(call->body, 0, &terms.length_ms, error) < 0 ||
        terms_start(sandbox, &terms, error) < 0)
        return -1;
    call_audit(call, "sandbox.set_timeout", sandbox->record.id,
               json_pack("{so}", "ends_at", json_time(terms.ends_ms)));
    return call_reply(call, 204, NULL);
}

/* It never shortens, so a sandbox without a timeout gets none. */
static int extend(const struct sandbox *sandbox, int64_t length_ms, struct error *error)
{
    struct terms_record terms;
    int found = terms_get(sandbox, &terms, error);

    if (found <= 0 || clock_wall_ms() + length_ms <= terms.ends_ms)
        return found;
    terms.length_ms = length_ms;
    return terms_start(sandbox, &terms, error);
}

static int refresh(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox(call, error);
    int64_t seconds = 0;

    if (!sandbox || e2b_check_members(call->body, "a refresh", MEMBERS("duration"), error) < 0 ||
        field_integer(call->body, "duration", 0, REFRESH_SECONDS_MAX, &seconds, error) < 0 ||
        extend(sandbox, SECONDS_IN_MS(GREATER(seconds, E2B_OLD_TIMEOUT_DEFAULT)), error) < 0)
        return -1;
    return call_reply(call, 204, NULL);
}

static int connect_sandbox(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox(call, error);
    int64_t length_ms;

    if (!sandbox ||
        e2b_check_members(call->body, "a connect", MEMBERS("timeout", "memory"), error) < 0 ||
        e2b_timeout_read(call->body, e2b_default_timeout(call), &length_ms, error) < 0 ||
        extend(sandbox, length_ms, error) < 0)
        return -1;
    return call_reply(call, 200, e2b_describe_access(call, sandbox));
}

const struct route e2b_timeout_routes[] = {
    {"POST", "/sandboxes/{sandbox_id}/timeout", set_timeout, BODY_JSON},
    {"POST", "/sandboxes/{sandbox_id}/refreshes", refresh, BODY_JSON_OPTIONAL},
    {"POST", "/sandboxes/{sandbox_id}/connect", connect_sandbox, BODY_JSON_OPTIONAL},
    {"POST", "/v2/sandboxes/{sandbox_id}/connect", connect_sandbox, BODY_JSON_OPTIONAL},
    {0},
};
