#include "core/idle_rules.h"

#define WAKES "wakes"

const char *const activity_names[] = {
    [ACTIVITY_ACCESS] = "access", [ACTIVITY_COMMAND] = "command", NULL};

const char *const idle_action_names[] = {
    [IDLE_NONE] = "none", [IDLE_PAUSE] = "pause",   [IDLE_SUSPEND] = "suspend",
    [IDLE_STOP] = "stop", [IDLE_DELETE] = "delete", NULL,
};

const struct idle_rules idle_rules_none;
const struct idle_rules idle_rules_default = {
    .after_s[ACTIVITY_ACCESS][IDLE_SUSPEND] = 6 * 60 * 60,
};

enum idle_action idle_rules_sole_action(const struct idle_rules *rules)
{
    enum idle_action sole = IDLE_NONE;

    for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++) {
        bool is_used = rules->after_s[ACTIVITY_ACCESS][action];

        if (rules->after_s[ACTIVITY_COMMAND][action] || (is_used && sole != IDLE_NONE))
            return IDLE_NONE;
        if (is_used)
            sole = action;
    }
    return sole;
}

/* {"access": {"wakes": true, "suspend": 600}, "command": {"wakes": false}} */
json_t *idle_rules_to_stored(const struct idle_rules *rules)
{
    json_t *stored = json_object();

    for (enum activity clock = 0; clock < IDLE_CLOCK_COUNT; clock++) {
        json_t *part = json_pack("{sb}", WAKES, rules->wakes_on[clock]);

        for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++) {
            if (rules->after_s[clock][action])
                json_object_set_new(part, idle_action_names[action],
                                    json_integer(rules->after_s[clock][action]));
        }
        json_object_set_new(stored, activity_names[clock], part);
    }
    return stored;
}

struct idle_rules idle_rules_from_stored(const json_t *stored)
{
    struct idle_rules rules = idle_rules_none;

    if (!stored)
        return idle_rules_default;
    for (enum activity clock = 0; clock < IDLE_CLOCK_COUNT; clock++) {
        const json_t *part = json_object_get(stored, activity_names[clock]);

        rules.wakes_on[clock] = json_is_true(json_object_get(part, WAKES));
        for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++)
            rules.after_s[clock][action] =
                (uint32_t)json_integer_value(json_object_get(part, idle_action_names[action]));
    }
    return rules;
}
