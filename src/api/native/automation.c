#include "api/native/automation.h"

#include "api/common/fields.h"
#include "api/native/idle_fields.h"
#include "api/native/operations.h"
#include "api/native/routes.h"

static json_t *rolling_to_json(struct rolling rolling)
{
    if (!rolling.interval_s)
        return json_null();
    return json_pack("{so si}", "interval", idle_seconds_to_json(rolling.interval_s), "keep",
                     (int)rolling.keep);
}

void automation_describe(const struct sandbox *sandbox, json_t *description)
{
    const struct idle_rules *rules = &sandbox->idle.rules;
    enum idle_action action = idle_rules_sole_action(rules);
    bool is_plain = action == IDLE_SUSPEND || action == IDLE_DELETE;
    uint32_t timeout_s = is_plain ? rules->after_s[ACTIVITY_ACCESS][action] : 0;

    // clang-format off
    json_object_update_new(description, json_pack("{so so ss? so so}",
                           "expires_at", json_time(idle_deadline_ms(sandbox)),
                           "idle_timeout", idle_seconds_to_json(timeout_s),
                           "idle_action", is_plain ? idle_action_names[action] : NULL,
                           "auto_lifecycle", idle_rules_to_json(rules),
                           "rolling_snapshots", rolling_to_json(rolling_of(sandbox))));
    // clang-format on
}

static int set_timeout(struct call *call, struct error *error)
{
    struct sandbox *sandbox = call_sandbox(call, error);
    uint32_t seconds = 0;

    if (!sandbox || field_require(call->body, "timeout", error) < 0 ||
        idle_read_seconds(call->body, "timeout", &seconds, error) < 0 ||
        idle_set_timeout(sandbox, seconds, error) < 0)
        return -1;
    call_audit(call, "sandbox.set_timeout", sandbox->record.id, json_object());
    return call_reply(call, 200,
                      json_pack("{ss so so}", "sandbox_id", sandbox->record.id, "idle_timeout",
                                idle_seconds_to_json(seconds), "expires_at",
                                json_time(idle_deadline_ms(sandbox))));
}

static int start_enable(struct call *call, struct operation_record *operation, struct error *error)
{
    struct sandbox *sandbox = call_sandbox(call, error);
    struct rolling rolling;

    if (!sandbox || idle_read_rolling(call->body, &rolling, error) < 0)
        return -1;
    return sandbox_update(sandbox, &(struct sandbox_changes){.rolling = &rolling},
                          call->idempotency, operation, error);
}

static int start_disable(struct call *call, struct operation_record *operation, struct error *error)
{
    static const struct rolling none;
    struct sandbox *sandbox = call_sandbox(call, error);

    if (!sandbox)
        return -1;
    return sandbox_update(sandbox, &(struct sandbox_changes){.rolling = &none}, call->idempotency,
                          operation, error);
}

static int enable_snapshots(struct call *call, struct error *error)
{
    return operation_accept(call, start_enable, error);
}

static int disable_snapshots(struct call *call, struct error *error)
{
    return operation_accept(call, start_disable, error);
}

const struct route automation_routes[] = {
    {"POST", "/v1/sandboxes/{sandbox_id}:set_timeout", set_timeout, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}:enable_snapshots", enable_snapshots, BODY_JSON_OPTIONAL},
    {"POST", "/v1/sandboxes/{sandbox_id}:disable_snapshots", disable_snapshots},
    {0},
};
