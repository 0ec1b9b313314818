#include "seeded.h"

#include <fnmatch.h>

#include "recipe/glob.h"
#include "recipe/ignore.h"

static struct ignore *parse(const char *text)
{
    struct error error;
    struct ignore *ignore = ignore_parse(span_of_text(text), &error);

    assert_non_null(ignore);
    return ignore;
}

TEST(rules_work_as_docker_documents)
{
    static const struct {
        const char *rules;
        const char *excluded;
        const char *included;
    } cases[] = {
        {"# a\nb", "b", "# a"},
        {"*/temp*", "dir/temporary.txt", "temp"},
        {"*/*/temp*", "a/b/temp/file", "a/temp"},
        {"temp?", "temp\xc3\xa9", "temp"},
        {"**/*.go", "main.go", "main.goo"},
        {"**/cache", "a/b/cache/c", "a/mycache"},
        {"**.pyc", "a/b.pyc", "a/b.py"},
        {"a/**/z", "a/z", "az"},
        {"a/**", "a/b/c", "a"},
        {"*.md\n!README.md", "a.md", "README.md"},
        {"*.md\n!README*.md\nREADME-secret.md", "README-secret.md", "README-a.md"},
        {"*\n! src/keep", "src/other", "src/keep/file"},
        {"/a/./b/../c/", "a/c/d", "a/b"},
        {".\n[^a-c]\\*", "d*", "b*"},
        {"\xef\xbb\xbf.env  \r\n\r\n  \r\n", ".env", "a/.env"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct ignore *ignore = parse(cases[i].rules);

        if (!ignore_excludes(ignore, cases[i].excluded) ||
            ignore_excludes(ignore, cases[i].included))
            fail_msg("%s", cases[i].rules);
        ignore_free(ignore);
    }
}

TEST(only_directories_with_exceptions_need_a_visit)
{
    struct ignore *ignore = parse("*\n!src/*/keep");

    assert_true(ignore_may_include_below(ignore, "src"));
    assert_true(ignore_may_include_below(ignore, "src/a"));
    assert_false(ignore_may_include_below(ignore, "src/a/b"));
    assert_false(ignore_may_include_below(ignore, "srcs"));
    ignore_free(ignore);
}

TEST(refusals_name_the_line)
{
    struct error error;

    assert_null(ignore_parse(LITERAL("a\n[b"), &error));
    assert_string_equal(error.message, "line 2: a '[' is not closed");
    assert_null(ignore_parse(LITERAL("!"), &error));
    assert_string_equal(error.message, "line 1: a pattern must follow the '!'");
}

TEST(globs_agree_with_the_c_library)
{
    static const char *const parts[] = {"a", "b", "/", "*a", "*/", "?", "[ab]", "[^a]", "\\b"};
    uint64_t seed = 3;

    for (int round = 0; round < 20000; round++) {
        char pattern[32] = "";
        char text[6] = "";
        char *end = pattern;

        for (size_t left = seeded_below(&seed, 5); left > 0; left--)
            end = stpcpy(end, parts[seeded_below(&seed, ARRAY_SIZE(parts))]);
        for (size_t i = seeded_below(&seed, sizeof(text)); i-- > 0;)
            text[i] = "ab/"[seeded_below(&seed, 3)];

        struct glob *glob = glob_new(pattern, GLOB_PATH);
        for (const char *at = text; *at;)
            glob_feed(glob, &at);
        if (glob_matches(glob) != (fnmatch(pattern, text, FNM_PATHNAME) == 0))
            fail_msg("%s on %s", pattern, text);
        glob_free(glob);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_work_as_docker_documents),
        cmocka_unit_test(only_directories_with_exceptions_need_a_visit),
        cmocka_unit_test(refusals_name_the_line),
        cmocka_unit_test(globs_agree_with_the_c_library),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
