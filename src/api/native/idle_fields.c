#include "api/native/idle_fields.h"

#include <inttypes.h>

#include "api/common/duration.h"
#include "api/common/fields.h"
#include "base/text.h"

#define INACTIVITY "inactivity"
#define GUEST_ACTIVITY "guest_activity"
#define GUEST_EXTENSION "max_guest_idle_extension"

static const char *const set_names[] = {
    [ACTIVITY_ACCESS] = "access_idle",
    [ACTIVITY_COMMAND] = "command_idle",
    [ACTIVITY_GUEST] = GUEST_ACTIVITY,
    NULL,
};

/* A condition set, and the last of its stages so far. */
struct chain {
    bool is_declared;
    uint32_t at_s;
    int action;
};

int idle_read_seconds(json_t *body, const char *field, uint32_t *seconds, struct error *error)
{
    const char *text = NULL;
    int64_t number;

    if (field_text(body, field, 0, SIZE_MAX, &text, error) < 0)
        return -1;
    if (!text)
        return 0;
    if (!duration_parse_seconds(text, &number))
        return FAIL_FIELD(error, ERROR_MISFIT, field,
                          "must be a positive number and one unit (s, m, h or d) that come to "
                          "whole seconds, as in \"10m\"");
    if (number > UINT32_MAX)
        return FAIL_FIELD(error, ERROR_INVALID, field, "must be at most %" PRIu32 "s", UINT32_MAX);
    *seconds = (uint32_t)number;
    return 0;
}

/* -1 unless `text` is among the names. */
static int index_of(const char *const *names, const char *text)
{
    for (int i = 0; text && names[i]; i++) {
        if (text_equal(names[i], text))
            return i;
    }
    return -1;
}

static int read_wake(json_t *policy, struct idle_rules *rules, struct error *error)
{
    json_t *sources = NULL;

    if (field_array(policy, "wake.on", 0, SIZE_MAX, &sources, error) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(sources); i++) {
        int source = index_of(activity_names, json_string_value(json_array_get(sources, i)));

        if (source < 0)
            return FAIL(error, ERROR_MISFIT, "`wake.on` may hold only \"access\" and \"command\"");
        rules->wakes_on[source] = true;
    }
    return 0;
}

static int read_guest_set(json_t *set, struct idle_rules *rules, struct error *error)
{
    const char *kind = json_string_value(field_get(set, "kind"));

    if (!kind || !text_equal(kind, GUEST_ACTIVITY))
        return FAIL(error, kind ? ERROR_INVALID : ERROR_MISFIT,
                    "`" GUEST_ACTIVITY "` must have the `kind` \"" GUEST_ACTIVITY "\"");
    return idle_read_seconds(set, GUEST_EXTENSION, &rules->guest_extension_s, error);
}

static int read_set(const char *name, json_t *set, struct chain *chains, struct idle_rules *rules,
                    struct error *error)
{
    int clock = index_of(set_names, name);

    if (clock < 0)
        return FAIL(
            error, ERROR_MISFIT,
            "`condition_sets` may hold only `access_idle`, `command_idle` and `" GUEST_ACTIVITY
            "`");
    chains[clock].is_declared = true;
    if (clock == ACTIVITY_GUEST)
        return read_guest_set(set, rules, error);

    const char *kind = json_string_value(field_get(set, "kind"));
    const char *source = json_string_value(field_get(set, "activity_source"));
    if (!kind || !text_equal(kind, INACTIVITY) || index_of(activity_names, source) != clock)
        return FAIL(error, kind ? ERROR_INVALID : ERROR_MISFIT,
                    "`%s` must have the `kind` \"" INACTIVITY "\" and the `activity_source` \"%s\"",
                    name, activity_names[clock]);
    return 0;
}

static int read_stage(json_t *stage, struct chain *chains, struct idle_rules *rules,
                      struct error *error)
{
    struct chain next = {.is_declared = true};
    int clock = 0;

    if (field_require(stage, "condition_set", error) < 0 || field_require(stage, "at", error) < 0 ||
        field_require(stage, "action", error) < 0 ||
        field_choice(stage, "condition_set", set_names, &clock, error) < 0 ||
        idle_read_seconds(stage, "at", &next.at_s, error) < 0 ||
        field_choice(stage, "action", idle_action_names, &next.action, error) < 0)
        return -1;

    struct chain *chain = &chains[clock];
    if (!chain->is_declared)
        return FAIL(error, ERROR_INVALID, "`condition_sets` lacks `%s`", set_names[clock]);
    if (next.at_s <= chain->at_s)
        return FAIL(error, ERROR_INVALID, "`at` must be later than in the set's stage before");
    if (next.action < chain->action)
        return FAIL(error, ERROR_INVALID, "%s cannot follow %s, which is more severe",
                    idle_action_names[next.action], idle_action_names[chain->action]);
    /* A repeated action would find nothing to do. */
    if (next.action > chain->action)
        rules->after_s[clock][next.action] = next.at_s;
    *chain = next;
    return 0;
}

static int read_members(json_t *policy, struct idle_rules *rules, struct error *error)
{
    struct chain chains[IDLE_CLOCK_COUNT] = {0};
    json_t *sets = NULL;
    json_t *stages = NULL;
    const char *name;
    json_t *set;

    if (read_wake(policy, rules, error) < 0 ||
        field_object(policy, "condition_sets", &sets, error) < 0 ||
        field_array(policy, "stages", 0, IDLE_STAGES_MAX, &stages, error) < 0)
        return -1;
    json_object_foreach (sets, name, set) {
        if (read_set(name, set, chains, rules, error) < 0)
            return -1;
    }
    for (size_t i = 0; i < json_array_size(stages); i++) {
        if (read_stage(json_array_get(stages, i), chains, rules, error) < 0)
            return FAIL_WRAP(error, "stages[%zu]", i);
    }
    if (!idle_rules_use_clock(rules, ACTIVITY_GUEST))
        rules->guest_extension_s = 0;
    return 0;
}

static int read_policy(json_t *body, const char *field, struct idle_rules *rules,
                       struct error *error)
{
    json_t *policy = NULL;

    *rules = idle_rules_none;
    if (field_object(body, field, &policy, error) < 0)
        return -1;
    if (read_members(policy, rules, error) < 0)
        return FAIL_FIELD(error, error->code, field, "is not valid: %s", error->message);
    return 1;
}

int idle_read_create(json_t *body, struct idle_rules *rules, struct error *error)
{
    static const char *const actions[] = {"suspend", "delete", NULL};
    uint32_t timeout_s = 0;
    int choice = 0;

    if (idle_read_seconds(body, "idle_timeout", &timeout_s, error) < 0 ||
        field_choice(body, "idle_action", actions, &choice, error) < 0)
        return -1;
    if (!timeout_s && field_get(body, "idle_action"))
        return FAIL_FIELD(error, ERROR_INVALID, "idle_action", "needs `idle_timeout`");
    if (!timeout_s)
        return field_get(body, "auto_lifecycle") ? read_policy(body, "auto_lifecycle", rules, error)
                                                 : 0;
    if (field_get(body, "auto_lifecycle"))
        return FAIL_FIELD(error, ERROR_INVALID, "idle_timeout",
                          "cannot come with `auto_lifecycle`");

    enum idle_action action = choice == 0 ? IDLE_SUSPEND : IDLE_DELETE;
    *rules = (struct idle_rules){.wakes_on[ACTIVITY_ACCESS] = action == IDLE_SUSPEND};
    rules->after_s[ACTIVITY_ACCESS][action] = timeout_s;
    return 1;
}

int idle_read_update(json_t *body, struct idle_rules *rules, struct error *error)
{
    static const char *const create_only[] = {"idle_timeout", "idle_action"};

    for (size_t i = 0; i < ARRAY_SIZE(create_only); i++) {
        if (field_get(body, create_only[i]))
            return FAIL_FIELD(error, ERROR_INVALID, create_only[i],
                              "is only for a create: use `auto_lifecycle` or :set_timeout");
    }
    if (!field_get(body, "auto_lifecycle"))
        return 0;
    if (field_check_policy_change(body, "auto_lifecycle.mode", "auto_lifecycle.policy", error) < 0)
        return -1;
    if (field_get(body, "auto_lifecycle.policy"))
        return read_policy(body, "auto_lifecycle.policy", rules, error);
    *rules = idle_rules_default;
    return 1;
}

int idle_read_rolling(json_t *body, struct rolling *rolling, struct error *error)
{
    uint32_t interval_s = ROLLING_INTERVAL_DEFAULT_S;
    int64_t keep = ROLLING_KEEP_DEFAULT;

    if (idle_read_seconds(body, "interval", &interval_s, error) < 0 ||
        field_integer(body, "keep", 1, ROLLING_KEEP_MAX, &keep, error) < 0)
        return -1;
    *rolling = (struct rolling){interval_s, (uint32_t)keep};
    return 0;
}

json_t *idle_seconds_to_json(uint32_t seconds)
{
    return seconds ? json_sprintf("%" PRIu32 "s", seconds) : json_null();
}

static json_t *set_to_json(const struct idle_rules *rules, enum activity clock)
{
    if (clock != ACTIVITY_GUEST)
        return json_pack("{ss ss}", "kind", INACTIVITY, "activity_source", activity_names[clock]);
    return json_pack("{ss so}", "kind", GUEST_ACTIVITY, GUEST_EXTENSION,
                     idle_seconds_to_json(rules->guest_extension_s));
}

json_t *idle_rules_to_json(const struct idle_rules *rules)
{
    json_t *sources = json_array();
    json_t *sets = json_object();
    json_t *stages = json_array();

    for (enum activity clock = 0; clock < IDLE_CLOCK_COUNT; clock++) {
        if (clock < CLIENT_CLOCK_COUNT && rules->wakes_on[clock])
            json_array_append_new(sources, json_string(activity_names[clock]));
        for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++) {
            if (!rules->after_s[clock][action])
                continue;
            json_object_set_new(sets, set_names[clock], set_to_json(rules, clock));
            json_array_append_new(stages,
                                  json_pack("{ss so ss}", "condition_set", set_names[clock], "at",
                                            idle_seconds_to_json(rules->after_s[clock][action]),
                                            "action", idle_action_names[action]));
        }
    }
    return json_pack("{s{so} so so}", "wake", "on", sources, "condition_sets", sets, "stages",
                     stages);
}
