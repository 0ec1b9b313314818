/* Actions on a sandbox. Each is accepted in any state, as an operation. */
#include "api/common/fields.h"
#include "api/native/operations.h"
#include "api/native/routes.h"
#include "base/text.h"
#include "base/utf8.h"

/* In characters, each of which may take four bytes. */
#define SNAPSHOT_NAME_LENGTH_MAX ((SNAPSHOT_NAME_SIZE - 1) / 4)

static int read_snapshot_name(json_t *body, const char *field,
                              struct operation_arguments *arguments, struct error *error)
{
    const char *name = "";

    if (field_text(body, field, 0, SIZE_MAX, &name, error) < 0)
        return -1;
    if (field_get(body, field) && (!*name || utf8_length(name) > SNAPSHOT_NAME_LENGTH_MAX))
        return FAIL_FIELD(error, ERROR_INVALID, field, "must have 1 to %d characters",
                          SNAPSHOT_NAME_LENGTH_MAX);
    text_copy(arguments->snapshot, sizeof(arguments->snapshot), name);
    return 0;
}

static int read_checkpoint(json_t *body, struct operation_arguments *arguments, struct error *error)
{
    if (read_snapshot_name(body, "name", arguments, error) < 0)
        return -1;
    return field_boolean(body, "lasting", &arguments->is_lasting, error);
}

static int read_rollback(json_t *body, struct operation_arguments *arguments, struct error *error)
{
    if (field_require(body, "snapshot_name", error) < 0 ||
        read_snapshot_name(body, "snapshot_name", arguments, error) < 0)
        return -1;
    return field_boolean(body, "auto_restart", &arguments->restarts, error);
}

static int read_fork(json_t *body, struct operation_arguments *arguments, struct error *error)
{
    int64_t count = 1;

    if (field_integer(body, "count", 1, FORK_COUNT_MAX, &count, error) < 0)
        return -1;
    arguments->count = (uint32_t)count;
    return 0;
}

static int (*const readers[OPERATION_KIND_COUNT])(json_t *body,
                                                  struct operation_arguments *arguments,
                                                  struct error *error) = {
    [OPERATION_CHECKPOINT] = read_checkpoint,
    [OPERATION_ROLLBACK] = read_rollback,
    [OPERATION_FORK] = read_fork,
};

/* Each route ends in the name of its kind. */
static enum operation_kind kind_of(const struct route *route)
{
    const char *verb = strrchr(route->path, ':') + 1;
    enum operation_kind kind = 0;

    while (!text_equal(operation_kind_name(kind), verb))
        kind++;
    return kind;
}

static int start_action(struct call *call, struct operation_record *operation, struct error *error)
{
    struct sandbox *sandbox = call_sandbox(call, error);
    enum operation_kind kind = kind_of(call->route);
    struct operation_arguments arguments = {0};

    if (!sandbox || (readers[kind] && readers[kind](call->body, &arguments, error) < 0))
        return -1;
    return sandbox_act(sandbox, kind, &arguments, call->idempotency, operation, error);
}

static int act(struct call *call, struct error *error)
{
    return operation_accept(call, start_action, error);
}

const struct route action_routes[] = {
    {"POST", "/v1/sandboxes/{sandbox_id}:pause", act},
    {"POST", "/v1/sandboxes/{sandbox_id}:resume", act},
    {"POST", "/v1/sandboxes/{sandbox_id}:suspend", act},
    {"POST", "/v1/sandboxes/{sandbox_id}:restore", act},
    {"POST", "/v1/sandboxes/{sandbox_id}:wake", act},
    {"POST", "/v1/sandboxes/{sandbox_id}:stop", act},
    {"POST", "/v1/sandboxes/{sandbox_id}:kill", act},
    {"POST", "/v1/sandboxes/{sandbox_id}:start", act},
    {"POST", "/v1/sandboxes/{sandbox_id}:checkpoint", act, BODY_JSON_OPTIONAL},
    {"POST", "/v1/sandboxes/{sandbox_id}:rollback", act, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}:fork", act, BODY_JSON_OPTIONAL},
    {0},
};
