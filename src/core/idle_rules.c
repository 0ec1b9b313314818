#include "core/idle_rules.h"

#define WAKES "wakes"
#define GUEST "guest"
#define EXTENSION "extension"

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

bool idle_rules_use_clock(const struct idle_rules *rules, enum activity clock)
{
    for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++) {
        if (rules->after_s[clock][action])
            return true;
    }
    return false;
}

enum idle_action idle_rules_sole_action(const struct idle_rules *rules)
{
    enum idle_action sole = IDLE_NONE;

    if (idle_rules_use_clock(rules, ACTIVITY_COMMAND) ||
        idle_rules_use_clock(rules, ACTIVITY_GUEST))
        return IDLE_NONE;
    for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++) {
        bool is_used = rules->after_s[ACTIVITY_ACCESS][action];

        if (is_used && sole != IDLE_NONE)
            return IDLE_NONE;
        if (is_used)
            sole = action;
    }
    return sole;
}

static json_t *with_actions(json_t *part, const uint32_t after_s[IDLE_ACTION_COUNT])
{
    for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++) {
        if (after_s[action])
            json_object_set_new(part, idle_action_names[action], json_integer(after_s[action]));
    }
    return part;
}

/*
 * {"access": {"wakes": true, "suspend": 600}, "command": {"wakes": false}}, and if that clock is
 * used, "guest": {"extension": 3600, "stop": 60}.
 */
json_t *idle_rules_to_stored(const struct idle_rules *rules)
{
    json_t *stored = json_object();

    for (enum activity clock = 0; clock < CLIENT_CLOCK_COUNT; clock++) {
        json_t *part = json_pack("{sb}", WAKES, rules->wakes_on[clock]);

        json_object_set_new(stored, activity_names[clock],
                            with_actions(part, rules->after_s[clock]));
    }
    if (idle_rules_use_clock(rules, ACTIVITY_GUEST)) {
        json_t *part = json_pack("{sI}", EXTENSION, (json_int_t)rules->guest_extension_s);

        json_object_set_new(stored, GUEST, with_actions(part, rules->after_s[ACTIVITY_GUEST]));
    }
    return stored;
}

static uint32_t seconds_in(const json_t *part, const char *name)
{
    return (uint32_t)json_integer_value(json_object_get(part, name));
}

static void read_actions(const json_t *part, uint32_t after_s[IDLE_ACTION_COUNT])
{
    for (enum idle_action action = IDLE_PAUSE; action < IDLE_ACTION_COUNT; action++)
        after_s[action] = seconds_in(part, idle_action_names[action]);
}

struct idle_rules idle_rules_from_stored(const json_t *stored)
{
    const json_t *guest = json_object_get(stored, GUEST);
    struct idle_rules rules = {.guest_extension_s = seconds_in(guest, EXTENSION)};

    if (!stored)
        return idle_rules_default;
    for (enum activity clock = 0; clock < CLIENT_CLOCK_COUNT; clock++) {
        const json_t *part = json_object_get(stored, activity_names[clock]);

        rules.wakes_on[clock] = json_is_true(json_object_get(part, WAKES));
        read_actions(part, rules.after_s[clock]);
    }
    read_actions(guest, rules.after_s[ACTIVITY_GUEST]);
    return rules;
}
