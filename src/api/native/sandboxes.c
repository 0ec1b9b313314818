/* Sandboxes: create, list, get, update and delete. */
#include <inttypes.h>

#include "api/common/fields.h"
#include "api/common/shape_fields.h"
#include "api/native/automation.h"
#include "api/native/idle_fields.h"
#include "api/native/network_policy.h"
#include "api/native/operations.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/template.h"

#define NAME_LENGTH_MAX 256

/* Replies. */

static json_t *condition(const char *type, const char *status, const char *reason,
                         const char *message)
{
    return json_pack("{ss ss ss so}", "condition_type", type, "status", status, "reason", reason,
                     "message", json_text(message));
}

static json_t *conditions_to_json(const struct sandbox_record *record, enum sandbox_state shown)
{
    const char *state = sandbox_state_name(shown);
    bool is_placed = shown != SANDBOX_CREATING;

    return json_pack("[oo]",
                     condition("ready", shown == SANDBOX_RUNNING ? "true" : "false", state,
                               record->failure ? record->failure : ""),
                     condition("network_ready", is_placed ? "true" : "unknown",
                               is_placed ? "placed" : state, ""));
}

static json_t *sandbox_to_json(const struct sandbox *sandbox)
{
    const struct sandbox_record *record = &sandbox->record;
    struct blueprint blueprint = blueprint_read(record->blueprint);
    enum sandbox_state state = sandbox_state(sandbox);

    // clang-format off
    json_t *description = json_pack(
                     "{ss ss? ss sO ss? so ss ss ss? ss ss so so so so}",
                     "id", record->id,
                     "name", record->name,
                     "state", sandbox_state_name(state),
                     "metadata", record->metadata,
                     "failure_code", state == SANDBOX_FAILED ? "runtime_failure" : NULL,
                     "conditions", conditions_to_json(record, state),
                     "template", record->template_name,
                     "template_digest", record->template_digest,
                     "forked_from", record->forked_from,
                     "runtime", blueprint.runtime,
                     "isolation", blueprint.isolation,
                     "resources", json_shape(record->requested),
                     "effective_resources", json_shape(record->shape),
                     "created_at", json_time(record->created_ms),
                     "updated_at", json_time(record->updated_ms));
    // clang-format on
    automation_describe(sandbox, description);
    return description;
}

/* Requests. */

static int read_template(json_t *body, const char **reference, struct error *error)
{
    if (field_require(body, "template", error) < 0 ||
        field_text(body, "template", 0, SIZE_MAX, reference, error) < 0)
        return -1;
    if (!template_reference_is_valid(*reference))
        return FAIL_FIELD(error, ERROR_MISFIT, "template",
                          "must be NAME, NAME:TAG or NAME@sha256:HEX, as in \"base\"");
    return 0;
}

/* Firecracker is the default that clients name, so it stands for whichever runtime runs here. */
static int check_runtime(const struct call *call, struct error *error)
{
    static const char *const names[] = {
        "firecracker", "fc", "qemu", "cloud-hypervisor", "ch", "gvisor", "gv", NULL,
    };
    const char *actual = core_runtime_name(call->core);
    int choice = 0;

    if (field_choice(call->body, "runtime", names, &choice, error) < 0)
        return -1;
    const char *name = names[choice];
    if (!text_equal(name, "firecracker") && !text_equal(name, "fc") && !text_equal(name, actual))
        return FAIL_FIELD(error, ERROR_INVALID, "runtime", "cannot be %s: this server runs %s",
                          name, actual);
    return 0;
}

static int read_secrets(json_t *body, struct sandbox_request *request, struct error *error)
{
    const char *variable;
    json_t *name;

    if (field_env(body, "secrets", ENV_NAMES_SHELL, &request->secrets, error) < 0)
        return -1;
    json_object_foreach (request->secrets, variable, name) {
        if (json_object_get(request->env, variable))
            return FAIL_FIELD(error, ERROR_INVALID, "secrets", "and `env` both set %s", variable);
    }
    return 0;
}

static int start_create(struct call *call, struct operation_record *operation, struct error *error)
{
    struct sandbox_request request = {.tenant = call->tenant};
    json_t *body = call->body;

    if (read_template(body, &request.template_reference, error) < 0 ||
        check_runtime(call, error) < 0 ||
        field_text(body, "name", 0, NAME_LENGTH_MAX, &request.name, error) < 0 ||
        field_env(body, "env", ENV_NAMES_ANY, &request.env, error) < 0 ||
        read_secrets(body, &request, error) < 0 ||
        field_metadata(body, "metadata", &request.metadata, error) < 0 ||
        shape_read(body, &request.shape, error) < 0)
        return -1;

    struct idle_rules rules;
    int has_rules = idle_read_create(body, &rules, error);
    if (has_rules < 0)
        return -1;
    request.idle = has_rules ? &rules : NULL;

    AUTO_JSON json_t *policy = NULL;
    if (network_policy_read(body, &policy, error) < 0)
        return -1;
    request.network_policy = policy;
    return sandbox_create(call->core, &request, call->idempotency, operation, error);
}

static int start_update(struct call *call, struct operation_record *operation, struct error *error)
{
    struct sandbox *sandbox = call_sandbox(call, error);
    struct sandbox_changes changes = {0};

    if (!sandbox || field_metadata(call->body, "metadata", &changes.metadata, error) < 0 ||
        shape_read(call->body, &changes.shape, error) < 0)
        return -1;
    if (field_get(call->body, "secrets"))
        return FAIL_FIELD(error, ERROR_INVALID, "secrets", "cannot change once a sandbox exists");
    if (changes.shape.disk_mib)
        return FAIL_FIELD(error, ERROR_INVALID, "resources.disk_mib",
                          "cannot change once a sandbox exists");

    struct idle_rules rules;
    int has_rules = idle_read_update(call->body, &rules, error);
    if (has_rules < 0)
        return -1;
    changes.idle = has_rules ? &rules : NULL;

    AUTO_JSON json_t *policy = NULL;
    if (network_policy_read_change(call->body, &policy, error) < 0)
        return -1;
    changes.sets_network_policy = field_get(call->body, "network_policy");
    changes.network_policy = policy;
    if (changes.sets_network_policy &&
        network_policy_check_conditions(call, sandbox->record.network_policy, error) < 0)
        return -1;
    return sandbox_update(sandbox, &changes, call->idempotency, operation, error);
}

static int start_delete(struct call *call, struct operation_record *operation, struct error *error)
{
    struct sandbox *sandbox = call_sandbox(call, error);

    return sandbox
               ? sandbox_act(sandbox, OPERATION_DELETE, NULL, call->idempotency, operation, error)
               : -1;
}

/* Routes. */

static int create_sandbox(struct call *call, struct error *error)
{
    return operation_accept(call, start_create, error);
}

static int update_sandbox(struct call *call, struct error *error)
{
    return operation_accept(call, start_update, error);
}

static int delete_sandbox(struct call *call, struct error *error)
{
    return operation_accept(call, start_delete, error);
}

static int get_sandbox(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);

    return sandbox ? call_reply(call, 200, sandbox_to_json(sandbox)) : -1;
}

static int list_sandboxes(struct call *call, struct error *error)
{
    struct sandbox *sandboxes[PAGE_LIMIT_MAX + 1];
    int64_t before;
    struct page page;

    if (page_read(call, &page, error) < 0 || page_ordinal(&page, &before, error) < 0)
        return -1;
    int count = sandbox_list(call->core, call->tenant, before, page.limit + 1, sandboxes, error);
    if (count < 0)
        return -1;

    json_t *data = json_array();
    size_t bytes = 0;
    int taken = 0;
    for (; taken < LESSER(count, page.limit); taken++) {
        AUTO_JSON json_t *item = sandbox_to_json(sandboxes[taken]);

        bytes += json_dumpb(item, NULL, 0, JSON_COMPACT);
        if (taken > 0 && bytes > PAGE_BYTES_MAX)
            break;
        json_array_append(data, item);
    }

    AUTO_FREE char *position =
        taken < count ? xprintf("%" PRId64, sandboxes[taken - 1]->record.ordinal) : NULL;
    return page_reply(call, data, position);
}

const struct route sandbox_routes[] = {
    {"POST", "/v1/sandboxes", create_sandbox, BODY_JSON},
    {"GET", "/v1/sandboxes", list_sandboxes},
    {"GET", "/v1/sandboxes/{sandbox_id}", get_sandbox},
    {"PATCH", "/v1/sandboxes/{sandbox_id}", update_sandbox, BODY_JSON},
    {"DELETE", "/v1/sandboxes/{sandbox_id}", delete_sandbox},
    {0},
};
