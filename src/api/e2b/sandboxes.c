/* Sandboxes: create, fork, inspect and kill. */
#include "api/e2b/control.h"
#include "api/e2b/describe.h"
#include "api/e2b/members.h"
#include "api/e2b/network.h"
#include "api/e2b/sandbox_fields.h"
#include "api/e2b/snapshots.h"
#include "base/memory.h"
#include "core/terms.h"
#include "core/usage.h"

/* It is in use from now on. */
static json_t *hand_over(const struct call *call, const struct sandbox *sandbox)
{
    usage_watch(sandbox);
    return e2b_describe_access(call, sandbox);
}

static int reply_created(struct call *call, const struct operation_record *operation,
                         struct error *error)
{
    const struct sandbox *sandbox = e2b_sandbox_of(call, operation, error);

    return sandbox ? call_reply(call, 201, hand_over(call, sandbox)) : -1;
}

static int create_sandbox(struct call *call, struct error *error)
{
    struct e2b_create create;
    struct operation_record operation;
    AUTO_JSON json_t *policy = NULL;

    if (e2b_create_read(call->body, e2b_default_timeout(call), &create, error) < 0 ||
        e2b_network_read(call->core, call->tenant, call->body, &policy, error) < 0)
        return -1;

    AUTO_FREE char *reference = e2b_template_reference(call, create.template_name);
    const struct sandbox_request request = {
        .tenant = call->tenant,
        .template_reference = reference,
        .env = create.env,
        .metadata = create.metadata,
        .shape = create.shape,
        .network_policy = policy,
        .terms = &create.terms,
        .idle = &idle_rules_none, /* its timeout alone decides */
    };
    if (sandbox_create(call->core, &request, NULL, &operation, error) < 0)
        return -1;
    return e2b_await(call, &operation, reply_created, error);
}

/* The children have inherited their parent's timeout, which holds if the client has left. */
static int reply_forked(struct call *call, const struct operation_record *fork, struct error *error)
{
    int64_t length_ms;
    char id[ID_SIZE];

    if (e2b_timeout_read(call->body, E2B_TIMEOUT_DEFAULT, &length_ms, error) < 0)
        return -1;

    json_t *results = json_array();
    for (uint32_t i = 0; i < fork->arguments.count; i++) {
        operation_child_id(fork, i, id);

        const struct sandbox *child = sandbox_find(call->core, call->tenant, id, error);
        json_array_append_new(results, child && terms_set_length(child, length_ms, error) == 0
                                           ? json_pack("{so}", "sandbox", hand_over(call, child))
                                           : json_pack("{s{si so}}", "error", "code",
                                                       error_spell(error->code).status, "message",
                                                       json_text(error->message)));
    }
    return call_reply(call, 201, results);
}

static int fork_sandbox(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox(call, error);
    struct operation_record operation;
    int64_t count = 1;
    int64_t length_ms;

    if (!sandbox ||
        e2b_check_members(call->body, "a fork", MEMBERS("count", "timeout"), error) < 0 ||
        field_integer(call->body, "count", 1, FORK_COUNT_MAX, &count, error) < 0 ||
        e2b_timeout_read(call->body, E2B_TIMEOUT_DEFAULT, &length_ms, error) < 0)
        return -1;

    const struct operation_arguments arguments = {.count = (uint32_t)count};
    if (sandbox_act(sandbox, OPERATION_FORK, &arguments, NULL, &operation, error) < 0)
        return -1;
    return e2b_await(call, &operation, reply_forked, error);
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
    {"POST", "/sandboxes/{sandbox_id}/fork", fork_sandbox, BODY_JSON_OPTIONAL},
    {"GET", "/sandboxes/{sandbox_id}", get_sandbox},
    {"DELETE", "/sandboxes/{sandbox_id}", kill_sandbox},
    {0},
};
