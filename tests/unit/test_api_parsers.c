/* What the native API reads from clients: durations, cursors, routes, Prefer, bodies and fields. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "api/common/body.h"
#include "api/common/cursor.h"
#include "api/common/duration.h"
#include "api/common/fields.h"
#include "api/common/gathered.h"
#include "api/common/route.h"
#include "api/native/prefer.h"
#include "base/memory.h"

static void durations_are_exact_and_round_up(UNUSED void **state)
{
    static const struct {
        const char *text;
        int64_t milliseconds;
    } cases[] = {
        {"30s", 30000},
        {"1.5m", 90000},
        {"0.25s", 250},
        {"2h", 7200000},
        {"0.1d", 8640000},
        {"007s", 7000},
        {"0.000000001s", 1},
        {"1.0001s", 1001},
        {"0.333333333333333333333m", 20000},
        {"999999999d", INT64_C(86399999913600000)},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        int64_t milliseconds = 0;

        assert_true(duration_parse(cases[i].text, &milliseconds));
        assert_int_equal(milliseconds, cases[i].milliseconds);
    }
}

static void other_spellings_are_no_durations(UNUSED void **state)
{
    static const char *const cases[] = {
        "",    "s",   "30",     "0s",   "0.000s",      "-1s",
        "+1s", "1ms", "1h30m",  "1 s",  " 1s",         "1s ",
        ".5s", "1.s", "1.2.3s", "1e3s", "1000000000s", "1.0000000000000000000000s",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        int64_t milliseconds = -1;

        if (duration_parse(cases[i], &milliseconds) || milliseconds != -1)
            fail_msg("\"%s\" was accepted", cases[i]);
    }
}

static void a_cursor_of_any_length_returns_its_position(UNUSED void **state)
{
    char position[CURSOR_POSITION_SIZE] = "";
    char decoded[CURSOR_POSITION_SIZE];

    for (size_t length = 1; length < CURSOR_POSITION_SIZE; length++) {
        position[length - 1] = (char)length;
        AUTO_FREE char *cursor = cursor_encode("things", position);

        assert_true(cursor_decode("things", cursor, decoded));
        assert_string_equal(decoded, position);
        assert_false(cursor_decode("others", cursor, decoded));
    }
}

static void a_changed_or_cut_cursor_is_refused(UNUSED void **state)
{
    AUTO_FREE char *cursor = cursor_encode("things", "1234");
    AUTO_FREE char *huge = xprintf("pc1_%04000d.0", 1);
    char decoded[CURSOR_POSITION_SIZE];

    for (size_t i = 0; cursor[i]; i++) {
        AUTO_FREE char *damaged = xstrdup(cursor);

        damaged[i] = damaged[i] == '0' ? '1' : '0';
        assert_false(cursor_decode("things", damaged, decoded));
        damaged[i] = '\0';
        assert_false(cursor_decode("things", damaged, decoded));
    }
    assert_false(cursor_decode("things", huge, decoded));
}

static void parameters_are_split_first_and_then_decoded(UNUSED void **state)
{
    const char *pattern = "/a/{id}/b/{id_2}:go";
    struct route_match match;

    assert_true(route_match(pattern, "/a/x%2Fy/b/p%3Aq:go", &match));
    assert_string_equal(route_parameter(pattern, &match, "id"), "x/y");
    assert_string_equal(route_parameter(pattern, &match, "id_2"), "p:q");
    route_match_release(&match);
}

static void a_path_must_match_as_a_whole(UNUSED void **state)
{
    static const char *const paths[] = {
        "", "/a", "/a/", "/a/x/", "/a/x/y", "/a/x:go", "/a//x", "/A/x", "/a/%00", "/a/%zz",
    };
    struct route_match match;

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        if (route_match("/a/{id}", paths[i], &match))
            fail_msg("\"%s\" matched", paths[i]);
    }
    assert_false(route_match("/a/{id}:go", "/a/x:gone", NULL));
    assert_false(route_match("/a/{id}:go", "/a/:go", NULL));
}

static void head_is_get_except_on_the_data_plane(UNUSED void **state)
{
    assert_true(route_accepts(&(struct route){"GET"}, "HEAD"));
    assert_false(route_accepts(&(struct route){"POST"}, "HEAD"));
    assert_false(route_accepts(&(struct route){"GET", .access = ACCESS_SESSION}, "HEAD"));
}

static void prefer_wait_is_found_however_it_is_written(UNUSED void **state)
{
    static const struct {
        const char *value;
        unsigned seconds;
    } cases[] = {
        {"wait=5", 5},         {"respond-async, WAIT = \"7\"; x=y", 7},
        {"wait=1, wait=2", 1}, {"wait=99999999999999999999", PREFER_WAIT_MAX_SECONDS},
        {"wait", 0},           {"wait=-1", 0},
        {"wait=5s", 0},        {"waiter=5", 0},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct http_head head = {
            .fields = {{"Other", "wait=9"}, {"Prefer", "lenient"}, {"prefer", cases[i].value}},
            .field_count = 3,
        };

        assert_int_equal(prefer_wait_seconds(&head), cases[i].seconds);
    }
}

static int status_of_body(const char *text)
{
    AUTO_JSON json_t *body = NULL;
    struct error error;

    return body_parse(span_of_text(text), &body, &error) < 0 ? error_spell(error.code).status : 200;
}

static void a_body_is_one_clean_object(UNUSED void **state)
{
    assert_int_equal(status_of_body("\xef\xbb\xbf {\r\n\t\"a\": \"\\\\u0000\"\r\n}\r\n"), 200);
    assert_int_equal(status_of_body("[]"), 422);
    assert_int_equal(status_of_body("null"), 422);
    assert_int_equal(status_of_body(""), 400);
    assert_int_equal(status_of_body("{}{}"), 400);
    assert_int_equal(status_of_body("{\"a\":1,\"a\":2}"), 400);
    assert_int_equal(status_of_body("{\"a\":\"\xc0\xaf\"}"), 400);
    assert_int_equal(status_of_body("{\"a\":\"\\ud800\"}"), 400);
    assert_int_equal(status_of_body("{\"a\":[{\"b\":\"\\u0000\"}]}"), 400);
    assert_int_equal(status_of_body("{\"a\\u0000\":1}"), 400);
}

static void a_whole_number_is_an_integer_however_it_is_written(UNUSED void **state)
{
    static const char text[] = "{\"a\":2.0,\"b\":[{\"c\":-3e2},0.5,1e19]}";
    AUTO_JSON json_t *expected = json_pack("{si s[{si} f f]}", "a", 2, "b", "c", -300, 0.5, 1e19);
    AUTO_JSON json_t *body = NULL;
    struct error error;

    assert_int_equal(body_parse(span_of_text(text), &body, &error), 0);
    assert_true(json_equal(body, expected));
}

/* Of {"a":[OPEN...OPEN MIDDLE CLOSE...CLOSE]}. */
static int status_of_repeats(const char *open, const char *middle, const char *close, size_t count)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "{\"a\":[");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s", open);
    buffer_printf(&text, "%s", middle);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s", close);
    buffer_printf(&text, "]}");
    return status_of_body(buffer_text(&text));
}

static void depth_and_count_are_bounded_outside_strings(UNUSED void **state)
{
    assert_int_equal(status_of_repeats("[", "0", "]", BODY_DEPTH_MAX - 2), 200);
    assert_int_equal(status_of_repeats("[", "0", "]", BODY_DEPTH_MAX - 1), 400);
    assert_int_equal(status_of_repeats("[\"]\\\\\",", "0", "]", BODY_DEPTH_MAX - 1), 400);
    assert_int_equal(status_of_repeats("\"\\\"[{\",", "0", "", 100), 200);
    assert_int_equal(status_of_repeats("0,", "0", "", BODY_VALUES_MAX - 2), 200);
    assert_int_equal(status_of_repeats("0,", "0", "", BODY_VALUES_MAX - 1), 400);
}

static void assert_refused(int result, const struct error *error, int status, const char *field)
{
    assert_int_equal(result, -1);
    assert_int_equal(error_spell(error->code).status, status);
    assert_string_equal(error->details[0].key, "field");
    assert_string_equal(error->details[0].value, field);
}

static void fields_tell_absence_from_misfits_and_limits(UNUSED void **state)
{
    AUTO_JSON json_t *body = json_pack("{s{si sn} ss}", "size", "cols", 80, "rows", "text", "abc");
    struct error error;
    const char *text = NULL;
    int64_t number = 7;

    assert_int_equal(field_integer(body, "size.rows", 1, 99, &number, &error), 0);
    assert_int_equal(field_integer(body, "other.rows", 1, 99, &number, &error), 0);
    assert_refused(field_integer(body, "size.cols", 1, 79, &number, &error), &error, 400,
                   "size.cols");
    assert_refused(field_integer(body, "text", 1, 99, &number, &error), &error, 422, "text");
    assert_refused(field_integer(body, "text.cols", 1, 99, &number, &error), &error, 422,
                   "text.cols");
    assert_int_equal(number, 7);
    assert_int_equal(field_integer(body, "size.cols", 80, 80, &number, &error), 0);
    assert_int_equal(number, 80);

    assert_refused(field_require(body, "size.rows", &error), &error, 422, "size.rows");
    assert_refused(field_duration(body, "text", &number, &error), &error, 422, "text");
    assert_refused(field_text(body, "text", 0, 2, &text, &error), &error, 400, "text");
    assert_int_equal(field_text(body, "text", 3, 3, &text, &error), 0);
    assert_string_equal(text, "abc");
}

static int status_of_env_name(const char *name, enum env_names names)
{
    AUTO_JSON json_t *body = json_pack("{s{ss}}", "env", name, "value");
    struct error error;
    json_t *env;

    return field_env(body, "env", names, &env, &error) < 0 ? error_spell(error.code).status : 200;
}

static void names_of_variables_follow_the_chosen_grammar(UNUSED void **state)
{
    assert_int_equal(status_of_env_name("_a1", ENV_NAMES_SHELL), 200);
    assert_int_equal(status_of_env_name("1a", ENV_NAMES_SHELL), 422);
    assert_int_equal(status_of_env_name("a.b", ENV_NAMES_SHELL), 422);
    assert_int_equal(status_of_env_name("", ENV_NAMES_SHELL), 422);
    assert_int_equal(status_of_env_name("a.b", ENV_NAMES_ANY), 200);
    assert_int_equal(status_of_env_name("a=b", ENV_NAMES_ANY), 400);
    assert_int_equal(status_of_env_name("", ENV_NAMES_ANY), 400);
}

static void every_error_of_the_core_has_its_own_spelling(UNUSED void **state)
{
    for (enum error_code code = ERROR_INTERNAL + 1; code < ERROR_CODE_END; code++)
        assert_string_not_equal(error_spell(code).code, error_spell(ERROR_INTERNAL).code);
}

static void one_tenant_s_stalled_answers_leave_room_for_others(UNUSED void **state)
{
    struct gathered stalled[GATHERED_BY_TENANT_MAX / GATHERED_MAX] = {0};
    AUTO_FREE uint8_t *zeros = xzalloc(GATHERED_MAX);
    struct gathered ours = {0};
    struct gathered theirs = {0};
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(stalled); i++)
        assert_int_equal(gathered_add(&stalled[i], "a", span_of(zeros, GATHERED_MAX), &error), 0);
    assert_int_equal(gathered_add(&ours, "a", span_of(zeros, 1), &error), -1);
    assert_int_equal(error.code, ERROR_BUSY);
    assert_int_equal(gathered_add(&theirs, "b", span_of(zeros, GATHERED_MAX), &error), 0);

    for (size_t i = 0; i < ARRAY_SIZE(stalled); i++)
        gathered_release(&stalled[i]);
    assert_int_equal(gathered_add(&ours, "a", span_of(zeros, 1), &error), 0);
    gathered_release(&ours);
    gathered_release(&theirs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_exact_and_round_up),
        cmocka_unit_test(other_spellings_are_no_durations),
        cmocka_unit_test(a_cursor_of_any_length_returns_its_position),
        cmocka_unit_test(a_changed_or_cut_cursor_is_refused),
        cmocka_unit_test(parameters_are_split_first_and_then_decoded),
        cmocka_unit_test(a_path_must_match_as_a_whole),
        cmocka_unit_test(head_is_get_except_on_the_data_plane),
        cmocka_unit_test(prefer_wait_is_found_however_it_is_written),
        cmocka_unit_test(a_body_is_one_clean_object),
        cmocka_unit_test(a_whole_number_is_an_integer_however_it_is_written),
        cmocka_unit_test(depth_and_count_are_bounded_outside_strings),
        cmocka_unit_test(fields_tell_absence_from_misfits_and_limits),
        cmocka_unit_test(names_of_variables_follow_the_chosen_grammar),
        cmocka_unit_test(every_error_of_the_core_has_its_own_spelling),
        cmocka_unit_test(one_tenant_s_stalled_answers_leave_room_for_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
