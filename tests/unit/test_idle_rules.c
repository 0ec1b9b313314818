/* Idle rules, from what clients write to what is stored. */
#include "seeded.h"

#include "api/common/errors.h"
#include "api/native/idle_fields.h"
#include "quoted_json.h"

#define SET(source) "'" source "_idle': {'kind': 'inactivity', 'activity_source': '" source "'}"
#define STAGE(source, at, action)                                                                  \
    "{'condition_set': '" source "_idle', 'at': '" at "', 'action': '" action "'}"
#define POLICY(members) "'auto_lifecycle': {" members "}"
#define BOTH_SETS "'condition_sets': {" SET("access") ", " SET("command") "}"
#define STAGES(stages) POLICY(BOTH_SETS ", 'stages': [" stages "]")

typedef int reader(json_t *body, struct idle_rules *rules, struct error *error);

static struct idle_rules rules_of(reader *read, const char *members)
{
    AUTO_JSON json_t *body = object_of(members);
    struct idle_rules rules = idle_rules_default;
    struct error error = {0};

    if (read(body, &rules, &error) != 1)
        fail_msg("%s: %s", members, error.message);
    return rules;
}

static void assert_stored(struct idle_rules rules, const char *members)
{
    AUTO_JSON json_t *expected = object_of(members);
    AUTO_JSON json_t *stored = idle_rules_to_stored(&rules);
    struct idle_rules loaded = idle_rules_from_stored(expected);

    if (!json_equal(stored, expected))
        fail_msg("stored as %s", json_dumps(stored, 0));
    assert_memory_equal(loaded.wakes_on, rules.wakes_on, sizeof(rules.wakes_on));
    assert_memory_equal(loaded.after_s, rules.after_s, sizeof(rules.after_s));
    assert_int_equal(loaded.guest_extension_s, rules.guest_extension_s);
}

static void assert_refused(reader *read, const char *members, enum error_code code,
                           const char *cause)
{
    AUTO_JSON json_t *body = object_of(members);
    struct idle_rules rules;
    struct error error = {0};

    if (read(body, &rules, &error) != -1 || error.code != code || !strstr(error.message, cause))
        fail_msg("%s: error %d, \"%s\"", members, error.code, error.message);
}

static void the_default_suspends_after_six_hours_and_does_not_wake(UNUSED void **state)
{
    const char *stored =
        "'access': {'wakes': false, 'suspend': 21600}, 'command': {'wakes': false}";
    AUTO_JSON json_t *silent = object_of("'idle_timeout': null, 'auto_lifecycle': null");
    struct idle_rules rules;
    struct error error;

    assert_int_equal(idle_read_create(silent, &rules, &error), 0);
    assert_int_equal(idle_read_update(silent, &rules, &error), 0);
    assert_stored(idle_rules_from_stored(NULL), stored);
    assert_stored(rules_of(idle_read_update, POLICY("'mode': 'inherit_template_default'")), stored);
}

static void a_timeout_wakes_only_if_it_suspends(UNUSED void **state)
{
    assert_stored(rules_of(idle_read_create, "'idle_timeout': '1.5m'"),
                  "'access': {'wakes': true, 'suspend': 90}, 'command': {'wakes': false}");
    assert_stored(
        rules_of(idle_read_create, "'idle_timeout': '4294967295s', 'idle_action': 'delete'"),
        "'access': {'wakes': false, 'delete': 4294967295}, 'command': {'wakes': false}");
}

static void an_empty_policy_does_nothing(UNUSED void **state)
{
    const char *stored = "'access': {'wakes': false}, 'command': {'wakes': false}";

    assert_stored(rules_of(idle_read_create, POLICY("")), stored);
    assert_stored(rules_of(idle_read_update, POLICY("'mode': 'set', 'policy': {}")), stored);
}

// clang-format off
static void each_set_keeps_the_first_stage_of_each_action(UNUSED void **state)
{
    struct idle_rules rules = rules_of(idle_read_create, POLICY(
        "'wake': {'on': ['command', 'command']}, " BOTH_SETS ", 'stages': ["
        STAGE("access", "1s", "none") ", "
        STAGE("command", "1d", "delete") ", "
        STAGE("access", "1m", "pause") ", "
        STAGE("access", "2m", "pause") ", "
        STAGE("access", "1h", "stop") "]"));

    assert_stored(rules, "'access': {'wakes': false, 'pause': 60, 'stop': 3600}, "
                         "'command': {'wakes': true, 'delete': 86400}");
}

static void the_guests_set_keeps_its_limit(UNUSED void **state)
{
    struct idle_rules rules = rules_of(idle_read_create, POLICY(
        "'condition_sets': {"
        "'guest_activity': {'kind': 'guest_activity', 'max_guest_idle_extension': '1h'}}, "
        "'stages': [{'condition_set': 'guest_activity', 'at': '1m', 'action': 'stop'}]"));

    assert_stored(rules, "'access': {'wakes': false}, 'command': {'wakes': false}, "
                         "'guest': {'extension': 3600, 'stop': 60}");
    rules.after_s[ACTIVITY_ACCESS][IDLE_DELETE] = 1;
    assert_int_equal(idle_rules_sole_action(&rules), IDLE_NONE);
}

static void only_one_rule_on_access_is_a_timeout(UNUSED void **state)
{
    static const struct {
        const char *members;
        enum idle_action action;
    } cases[] = {
        {STAGES(STAGE("access", "1m", "pause")), IDLE_PAUSE},
        {STAGES(STAGE("command", "1m", "suspend")), IDLE_NONE},
        {STAGES(STAGE("access", "1m", "pause") ", " STAGE("access", "2m", "stop")), IDLE_NONE},
        {STAGES(STAGE("access", "1m", "pause") ", " STAGE("command", "2m", "stop")), IDLE_NONE},
        {POLICY(""), IDLE_NONE},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct idle_rules rules = rules_of(idle_read_create, cases[i].members);

        assert_int_equal(idle_rules_sole_action(&rules), cases[i].action);
    }
}

static void a_bad_create_names_its_cause(UNUSED void **state)
{
    static const struct {
        const char *members;
        enum error_code code;
        const char *cause;
    } cases[] = {
        {"'idle_action': 'delete'", ERROR_INVALID, "needs `idle_timeout`"},
        {"'idle_timeout': '1m', " POLICY(""), ERROR_INVALID, "cannot come with"},
        {"'idle_timeout': '1m', 'idle_action': 'pause'", ERROR_MISFIT, "suspend, delete"},
        {"'idle_timeout': 60", ERROR_MISFIT, "a string"},
        {"'idle_timeout': '0s'", ERROR_MISFIT, "positive"},
        {"'idle_timeout': '1.5s'", ERROR_MISFIT, "whole seconds"},
        {"'idle_timeout': '1.00001s'", ERROR_MISFIT, "whole seconds"},
        {"'idle_timeout': '0.99999s'", ERROR_MISFIT, "whole seconds"},
        {"'idle_timeout': '4294967296s'", ERROR_INVALID, "at most"},
        {"'idle_timeout': '99999999999d'", ERROR_INVALID, "at most"},
        {"'auto_lifecycle': []", ERROR_MISFIT, "an object"},
        {POLICY("'wake': ['access']"), ERROR_MISFIT, "`wake.on`"},
        {POLICY("'wake': {'on': [1]}"), ERROR_MISFIT, "`wake.on`"},
        {POLICY("'condition_sets': {'mine': {}}"), ERROR_MISFIT, "may hold only"},
        {POLICY("'condition_sets': {'access_idle': 1}"), ERROR_MISFIT, "`kind`"},
        {POLICY("'condition_sets': {'access_idle': {'kind': 'inactivity', "
                "'activity_source': 'command'}}"), ERROR_INVALID, "`activity_source` \"access\""},
        {POLICY("'condition_sets': {'guest_activity': {'kind': 'inactivity'}}"),
         ERROR_INVALID, "`kind` \"guest_activity\""},
        {POLICY("'condition_sets': {'guest_activity': {'kind': 'guest_activity', "
                "'max_guest_idle_extension': 5}}"), ERROR_MISFIT, "max_guest_idle_extension"},
        {POLICY("'wake': {'on': ['guest']}"), ERROR_MISFIT, "`wake.on`"},
        {STAGES("{'condition_set': 'guest_activity', 'at': '1m', 'action': 'stop'}"),
         ERROR_INVALID, "lacks `guest_activity`"},
        {POLICY("'stages': [" STAGE("access", "1m", "stop") "]"), ERROR_INVALID, "lacks"},
        {STAGES("1"), ERROR_MISFIT, "stages[0]: `condition_set` is required"},
        {STAGES(STAGE("access", "1m", "kill")), ERROR_MISFIT, "`action`"},
        {STAGES(STAGE("access", "1m", "pause") ", " STAGE("access", "60s", "stop")),
         ERROR_INVALID, "stages[1]: `at` must be later"},
        {STAGES(STAGE("access", "1m", "stop") ", " STAGE("access", "2m", "pause")),
         ERROR_INVALID, "pause cannot follow stop"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(idle_read_create, cases[i].members, cases[i].code, cases[i].cause);
}
// clang-format on

static void a_bad_update_names_its_cause(UNUSED void **state)
{
    assert_refused(idle_read_update, "'idle_timeout': '1m'", ERROR_INVALID, ":set_timeout");
    assert_refused(idle_read_update, POLICY(""), ERROR_MISFIT, "mode` is required");
    assert_refused(idle_read_update, POLICY("'mode': 'set'"), ERROR_MISFIT, "policy` is required");
    assert_refused(idle_read_update, POLICY("'mode': 'inherit_template_default', 'policy': {}"),
                   ERROR_MISFIT, "needs the mode");
}

static void there_may_be_a_hundred_stages(UNUSED void **state)
{
    AUTO_JSON json_t *body = object_of(STAGES(""));
    json_t *stages = json_object_get(json_object_get(body, "auto_lifecycle"), "stages");
    struct idle_rules rules;
    struct error error;

    for (uint32_t count = 1; count <= 101; count++) {
        json_array_append_new(stages, json_pack("{ss so ss}", "condition_set", "access_idle", "at",
                                                idle_seconds_to_json(count), "action", "pause"));
        assert_int_equal(idle_read_create(body, &rules, &error), count <= 100 ? 1 : -1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_suspends_after_six_hours_and_does_not_wake),
        cmocka_unit_test(a_timeout_wakes_only_if_it_suspends),
        cmocka_unit_test(an_empty_policy_does_nothing),
        cmocka_unit_test(each_set_keeps_the_first_stage_of_each_action),
        cmocka_unit_test(the_guests_set_keeps_its_limit),
        cmocka_unit_test(only_one_rule_on_access_is_a_timeout),
        cmocka_unit_test(a_bad_create_names_its_cause),
        cmocka_unit_test(a_bad_update_names_its_cause),
        cmocka_unit_test(there_may_be_a_hundred_stages),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
