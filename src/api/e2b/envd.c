/* envd's routes that belong to no service. */
#include "api/e2b/describe.h"
#include "api/e2b/guest.h"

/* It takes no token, so it neither wakes a sandbox nor keeps one awake. */
static int get_health(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox)
        return -1;
    return e2b_state_of(sandbox) == E2B_RUNNING ? call_reply(call, 204, NULL)
                                                : e2b_fail_as_away(error);
}

static int get_variables(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox)
        return -1;

    json_t *variables = e2b_variables(sandbox);
    json_object_update(variables, sandbox->record.env);
    return call_reply(call, 200, variables);
}

static int refuse(struct call *call, const char *advice, struct error *error)
{
    error_set(error, ERROR_INVALID, "envd's %s is not supported: %s", call->route->path, advice);
    call_fail_with_status(call, 501, error);
    return 0;
}

static int refuse_metrics(struct call *call, struct error *error)
{
    return refuse(call, "ask the control plane for /sandboxes/{id}/metrics", error);
}

static int refuse_init(struct call *call, struct error *error)
{
    return refuse(call, "give variables when you create the sandbox", error);
}

const struct route envd_routes[] = {
    {"GET", "/health", get_health, .access = ACCESS_PUBLIC},
    {"GET", "/envs", get_variables},
    {"GET", "/metrics", refuse_metrics},
    {"POST", "/init", refuse_init},
    {0},
};
