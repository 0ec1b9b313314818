/* Sandboxes: create, inspect and kill. */
#include "api/e2b/control.h"
#include "api/e2b/describe.h"
#include "api/e2b/network.h"
#include "api/e2b/sandbox_fields.h"
#include "base/log.h"
#include "base/memory.h"
#include "core/terms.h"
#include "core/usage.h"

/* The SDKs try a failed create again, so it must leave nothing behind: its time is up at once. */
static void discard(struct call *call, const struct operation_record *create)
{
    struct error error;
    const struct sandbox *sandbox = e2b_sandbox_of(call, create, &error);

    if (sandbox && terms_start(sandbox, &(struct terms_record){0}, &error) < 0)
        log_error("cannot discard %s: %s", create->sandbox_id, error.message);
}

static int reply_created(struct call *call, const struct operation_record *operation,
                         struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox_of(call, operation, error);
    struct terms_record terms;

    /* A slow start takes nothing from its time. */
    if (!sandbox || terms_get(sandbox, &terms, error) < 0 ||
        terms_start(sandbox, &terms, error) < 0)
        return -1;
    usage_watch(sandbox);
    return call_reply(call, 201, e2b_describe_access(call, sandbox));
}

static int create_sandbox(struct call *call, struct error *error)
{
    struct e2b_create create;
    struct operation_record operation;
    AUTO_JSON json_t *policy = NULL;

    if (e2b_create_read(call->body, e2b_default_timeout(call), &create, error) < 0 ||
        e2b_network_read(call->core, call->tenant, call->body, &policy, error) < 0)
        return -1;
    if (create.terms.ending != ENDING_DELETE)
        return FAIL(error, ERROR_INVALID, "Airlock does not support `autoPause`");

    const struct sandbox_request request = {
        .tenant = call->tenant,
        .template_reference = create.template_name,
        .env = create.env,
        .metadata = create.metadata,
        .shape = create.shape,
        .network_policy = policy,
    };
    if (sandbox_create(call->core, &request, NULL, &operation, error) < 0)
        return -1;

    /* Now, so that it ends even if the client leaves. An unknown template has made no sandbox. */
    struct sandbox *sandbox = e2b_sandbox_of(call, &operation, error);
    if (sandbox && terms_start(sandbox, &create.terms, error) < 0) {
        sandbox_act(sandbox, OPERATION_DELETE, NULL, NULL, &operation, &(struct error){0});
        return -1;
    }
    return e2b_await_or(call, &operation, reply_created, discard, error);
}

static int get_sandbox(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox(call, error);
    json_t *detail = sandbox ? e2b_describe_fully(call, sandbox, error) : NULL;

    return detail ? call_reply(call, 200, detail) : -1;
}

/* One that has failed is gone for every other route, but its record can be removed. */
static int kill_sandbox(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox_named(call, call_parameter(call, "sandbox_id"), error);
    struct operation_record operation;

    if (!sandbox || sandbox_act(sandbox, OPERATION_DELETE, NULL, NULL, &operation, error) < 0)
        return -1;
    return e2b_await(call, &operation, e2b_reply_done, error);
}

const struct route e2b_sandbox_routes[] = {
    {"POST", "/sandboxes", create_sandbox, BODY_JSON_SECRET},
    {"POST", "/v2/sandboxes", create_sandbox, BODY_JSON_SECRET},
    {"GET", "/sandboxes/{sandbox_id}", get_sandbox},
    {"DELETE", "/sandboxes/{sandbox_id}", kill_sandbox},
    {0},
};
