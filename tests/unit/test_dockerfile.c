#include "quoted_json.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/text.h"
#include "recipe/recipe.h"
#include "recipe/word.h"

static struct recipe *parse(const char *text, const char *arguments)
{
    AUTO_JSON json_t *given = object_of(arguments);
    struct error error;
    struct recipe *recipe = recipe_parse_dockerfile(span_of_text(text), given, &error);

    if (!recipe)
        fail_msg("%s", error.message);
    return recipe;
}

/* The last stage's final scope, with the members of its last action, or with "error". */
static json_t *follow(const char *text, const char *arguments)
{
    struct recipe *recipe = parse(text, arguments);
    const struct recipe_stage *stage = &recipe->stages[recipe->stage_count - 1];
    json_t *scope = object_of("'env': {'PATH': '/bin'}, 'cmd': ['inherited']");
    json_t *action = json_object();
    struct error error;

    for (size_t i = 0; action && i < stage->step_count; i++) {
        json_decref(action);
        action = recipe_expand(recipe, &stage->steps[i], scope, &error);
    }
    json_object_update_new(scope, action ? action : json_pack("{ss}", "error", error.message));
    recipe_free(recipe);
    return scope;
}

/* A null in `members` stands for one that is absent. */
static void expect_given(const char *text, const char *arguments, const char *members)
{
    AUTO_JSON json_t *outcome = follow(text, arguments);
    AUTO_JSON json_t *expected = object_of(members);
    const char *key;
    json_t *value;

    json_object_foreach (expected, key, value) {
        json_t *found = json_object_get(outcome, key);

        if (!json_equal(found ? found : json_null(), value))
            fail_msg("%s\ngave %s", text, json_dumps(outcome, 0));
    }
}

static void expect(const char *steps, const char *members)
{
    AUTO_FREE char *text = xprintf("FROM base\n%s", steps);

    expect_given(text, "", members);
}

static void expect_refusal(const char *text, const char *message)
{
    struct error error;

    if (recipe_parse_dockerfile(span_of_text(text), NULL, &error))
        fail_msg("accepted: %s", text);
    assert_int_equal(error.code, ERROR_INVALID);
    if (!text_after(error.message, message))
        fail_msg("%s\ngave %s", text, error.message);
}

TEST(words_expand_as_docker_documents)
{
    static const char *const cases[][2] = {
        {"$str ${str}_x $str.x", "foobarbaz foobarbaz_x foobarbaz.x"},
        {"\\$str '$str' \"$str\"", "$str $str foobarbaz"},
        {"a$ $unset$1x", "a$ x"},
        {"\"a\\\"b\\n\" a\\ b", "a\"b\\n a b"},
        {"${unset:-d} ${empty:-d} ${empty-d} ${str:-d}", "d d  foobarbaz"},
        {"${unset:+d} ${empty:+d} ${empty+d} ${str:+d}", "  d d"},
        {"${unset:-${empty:-\"a}b\"}} ${empty?}", "a}b "},
        {"${str#f*b} ${str##f*b} ${str%b*} ${str%%b*}", "arbaz az foobar foo"},
        {"${str/ba/fo} ${str//ba/fo} ${str/o} ${str#x}", "fooforbaz fooforfoz fobarbaz foobarbaz"},
        {"${odd#?} ${odd%\\*} ${odd//\\//-} ${odd%*}", "/* \xc3\xa9/ \xc3\xa9-* \xc3\xa9/*"},
    };
    AUTO_JSON json_t *env = object_of("'str': 'foobarbaz', 'empty': '', 'odd': '\xc3\xa9/*'");
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct expansion expansion = {.env = env, .escape = '\\'};
        AUTO_FREE char *text = word_expand(&expansion, cases[i][0], &error);

        assert_non_null(text);
        assert_string_equal(text, cases[i][1]);
    }
}

TEST(a_quoted_word_expands_to_its_text)
{
    static const char alphabet[] = "a $\\\"'{}\n";
    uint64_t seed = 1;
    struct error error;

    for (int round = 0; round < 2000; round++) {
        struct expansion expansion = {.escape = '\\'};
        char text[12] = {0};

        for (size_t i = seeded_below(&seed, sizeof(text)); i-- > 0;)
            text[i] = alphabet[seeded_below(&seed, sizeof(alphabet) - 1)];

        AUTO_FREE char *word = word_quote(text, false);
        AUTO_FREE char *again = word_expand(&expansion, word, &error);
        assert_string_equal(again, text);
    }
}

TEST(commands_have_a_shell_form_and_an_exec_form)
{
    expect("RUN echo $A  b", "'do': 'run', 'argv': ['/bin/sh', '-c', 'echo $A  b'], 'user': ''");
    expect("RUN [\"echo\", \"$A\"]", "'argv': ['echo', '$A']");
    expect("RUN [ -f x ]", "'argv': ['/bin/sh', '-c', '[ -f x ]']");
    expect("SHELL [\"bash\", \"-ec\"]\nCMD a\nRUN b",
           "'argv': ['bash', '-ec', 'b'], 'cmd': ['bash', '-ec', 'a']");
    expect("ENTRYPOINT [\"e\"]", "'entrypoint': ['e'], 'cmd': null");
    expect("CMD [\"c\"]\nENTRYPOINT []", "'entrypoint': [], 'cmd': ['c']");
    expect("USER app:staff\nWORKDIR /a\nRUN x", "'user': 'app:staff', 'workdir': '/a'");
}

TEST(env_sees_the_values_from_before_its_line)
{
    expect("ENV a=hello\nENV a=bye b=$a\nENV c=$a",
           "'env': {'PATH': '/bin', 'a': 'bye', 'b': 'hello', 'c': 'bye'}");
    expect("ENV a=\"x y\" b=x\\ y c= PATH=/opt:$PATH",
           "'env': {'PATH': '/opt:/bin', 'a': 'x y', 'b': 'x y', 'c': ''}");
    expect("ENV a  one two=2", "'env': {'PATH': '/bin', 'a': 'one two=2'}");
}

TEST(args_reach_runs_but_not_the_image)
{
    const char *text = "ARG outer=o hidden=h\nFROM base\nARG outer given=d kept=k unset both=arg\n"
                       "ARG TARGETARCH\nENV both=env\n";
    AUTO_FREE char *run = xprintf("%sRUN x", text);
    const char *given = "'given': 'g', 'undeclared': 'u', 'NO_PROXY': 'n'";

    expect_given(text, given, "'env': {'PATH': '/bin', 'both': 'env'}");
    expect_given(run, given,
                 "'env': {'PATH': '/bin', 'outer': 'o', 'given': 'g', 'kept': 'k', 'both': 'env',"
                 "'TARGETARCH': 'amd64', 'NO_PROXY': 'n'}");
    expect("ARG v\nUSER ${v:?name a user}", "'error': 'v: name a user'");
}

TEST(stages_have_names_and_lines)
{
    struct recipe *recipe = parse("ARG tag=1\nARG image=app:$tag\n"
                                  "FROM --platform=$BUILDPLATFORM $image as Build\nLABEL a=b\n\n"
                                  "FROM scratch\nEXPOSE 80\ncopy --from=build \\\n  /a /b\n",
                                  "'tag': '2'");

    assert_int_equal(recipe->stage_count, 2);
    assert_string_equal(recipe->stages[0].from, "app:2");
    assert_string_equal(recipe->stages[0].name, "build");
    assert_int_equal(recipe->stages[0].step_count, 0);
    assert_int_equal(recipe->stages[1].line, 6);
    assert_int_equal(recipe->stages[1].steps[0].line, 8);
    assert_string_equal(recipe->stages[1].steps[0].from, "build");
    assert_string_equal(recipe->stages[1].steps[0].text, "COPY --from=build /a /b");
    recipe_free(recipe);
}

TEST(paths_are_resolved_and_sources_stay_in_the_context)
{
    expect("WORKDIR /a\nUSER u\nWORKDIR b/../c d/", "'do': 'mkdir', 'path': '/a/c d', 'user': 'u'");
    expect("WORKDIR /w\nCOPY . .", "'sources': ['.'], 'to': '/w/', 'unpack': null, 'mode': null");
    expect("COPY ../../etc/passwd x", "'sources': ['etc/passwd'], 'to': '/x'");
    expect("COPY /a/ *.txt /d", "'sources': ['a', '*.txt'], 'to': '/d/'");
    expect("COPY [\"a b\", \"/\"]", "'sources': ['a b'], 'to': '/'");
    expect("ARG u=app\nADD --link --chown=$u:0 --chmod=0750 a.tar /d/",
           "'owner': 'app:0', 'mode': 488, 'unpack': true, 'to': '/d/'");
    expect("COPY --chmod=8 a b", "'do': null");
    expect("ARG u=https://example.com/a\nADD $u /",
           "'error': 'only local files can be sources; fetch others in a RUN step'");
}

TEST(here_documents)
{
    expect("RUN <<EOF\n# kept\na \\\n\nEOF\n",
           "'argv': ['/bin/sh', '-c', '# kept\\na \\\\\\n\\n']");
    expect("RUN <<-EOF\n\t#!/bin/awk\n\tEOF",
           "'argv': ['/bin/sh', '-c'], 'script': '#!/bin/awk\\n'");
    expect("RUN cat <<A >a && cat << B\n1\nA\n2\nB\n",
           "'argv': ['/bin/sh', '-c', 'cat <<A >a && cat << B\\n1\\nA\\n2\\nB\\n']");
    expect("RUN echo \"<<A\" $((1 << 2)) <<<b\nUSER next", "'user': 'next'");
    expect(
        "ARG v=1\nCOPY <<a <<\"b\" /d\n\"$v\" \\$v \\n\na\n$v\nb\n",
        "'sources': [], 'to': '/d/', 'texts': [{'name': 'a', 'content': '\\\"1\\\" $v \\\\n\\n'},"
        "{'name': 'b', 'content': '$v\\n'}]");
}

TEST(the_escape_directive_counts_only_at_the_top)
{
    expect_given("# syntax=docker/dockerfile:1\n#  ESCAPE = `\nFROM a\nENV p=c:\\d `\n q=`$", "",
                 "'env': {'PATH': '/bin', 'p': 'c:\\\\d', 'q': '$'}");
    expect_given("# hello\n# escape=`\nFROM a\nRUN a\\\nb", "", "'argv': ['/bin/sh', '-c', 'ab']");
}

/* The same lines, as an untidy editor on Windows would leave them. */
static char *roughen(const char *const *lines, uint64_t *seed)
{
    static const char *const filler[] = {"", "\r\n", " \t\r\n", "  # caf\xe9 \\\r\n"};
    AUTO_BUFFER struct buffer text = {0};
    bool is_continued = false;

    buffer_printf(&text, "%s", seeded_below(seed, 2) ? BYTE_ORDER_MARK : "");
    for (; *lines; lines++) {
        const char *line = *lines;

        buffer_printf(&text, "%s", filler[seeded_below(seed, ARRAY_SIZE(filler))]);
        if (!is_continued) {
            buffer_printf(&text, "%*s", (int)seeded_below(seed, 3), "");
            for (; *line != ' '; line++)
                buffer_append_u8(&text, (uint8_t)(seeded_below(seed, 2) ? tolower(*line) : *line));
            buffer_printf(&text, "%s", seeded_below(seed, 2) ? "\t" : "");
        }
        is_continued = line[strlen(line) - 1] == '\\';
        buffer_printf(&text, "%s%*s\r\n", line, (int)seeded_below(seed, 3), "");
    }
    buffer_printf(&text, "RUN <<EOF\r\none\r\nEOF%s", seeded_below(seed, 2) ? "\r\n" : "");
    return xstrdup(buffer_text(&text));
}

TEST(untidy_files_read_the_same)
{
    static const char *const lines[] = {
        "FROM base AS one", "ENV a=1 \\", "    b=2",      "WORKDIR /w",
        "CMD x \\",         " && y",      "USER someone", "ENTRYPOINT [\"e\", \\",
        "\"f\"]",           NULL,
    };
    uint64_t seed = 2;

    for (int round = 0; round < 300; round++) {
        AUTO_FREE char *text = roughen(lines, &seed);

        expect_given(text, "",
                     "'env': {'PATH': '/bin', 'a': '1', 'b': '2'}, 'workdir': '/w',"
                     "'user': 'someone', 'cmd': ['/bin/sh', '-c', 'x  && y'],"
                     "'entrypoint': ['e', 'f'], 'argv': ['/bin/sh', '-c', 'one\\n']");
    }
}

TEST(refusals_name_the_line)
{
    static const char *const cases[][2] = {
        {"# only this\n", "the Dockerfile has no FROM"},
        {"\nRUN x", "line 2: only ARG may stand before FROM"},
        {"# escape=x\nFROM a", "line 1: the escape character"},
        {"FROM a b", "line 1: FROM takes an image"},
        {"FROM $unset", "line 1: the image's name, $unset, is empty"},
        {"FROM --platform=linux/arm64 a", "line 1: the only platform"},
        {"FROM a AS 1", "line 1: '1' cannot be the name of a stage"},
        {"FROM a AS x\nFROM a AS X", "line 2: the stage on line 1"},
        {"FROM a\nRUN a \\\n b\nONBUILD RUN x", "line 4: the instruction 'ONBUILD'"},
        {"FROM a\nRUN --mount=type=cache,target=/c x", "line 2: RUN --mount is not supported"},
        {"FROM a\nRUN", "line 2: RUN needs an argument"},
        {"FROM a\nRUN []", "line 2: RUN needs a command"},
        {"FROM a\nRUN caf\xe9", "line 2: it is not UTF-8"},
        {"FROM a\nRUN <<EOF\nx\n EOF", "line 2: no line 'EOF' ends"},
        {"FROM a\nADD https://example.com/a /", "line 2: only local files"},
        {"FROM a\nADD --from=a b c", "line 2: ADD --from is not supported"},
        {"FROM a\nCOPY a", "line 2: COPY needs a source and a destination"},
        {"FROM a\nCOPY --chown a b", "line 2: --chown needs"},
        {"FROM a\nCOPY --from=$a b c", "line 2: --from takes no variables"},
        {"FROM a\nCOPY <<../x /d/\n../x", "line 2: '../x' cannot be the name of a file"},
        {"FROM a\nENV a", "line 2: ENV takes NAME=value"},
        {"FROM a\nENV a=1 b", "line 2: ENV takes NAME=value"},
        {"FROM a\nENV =1", "line 2: a name must stand"},
        {"FROM a\nENV a=\"b", "line 2: a quote"},
        {"FROM a\nUSER ${a", "line 2: a '${' is not closed"},
        {"FROM a\nUSER ${a:1}", "line 2: '}' or one of"},
        {"FROM a\nSHELL bash -c", "line 2: SHELL takes a JSON array"},
    };
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_refusal(cases[i][0], cases[i][1]);
    assert_null(recipe_parse_dockerfile(LITERAL("\xff\xfe"
                                                "F\0R\0"),
                                        NULL, &error));
    assert_non_null(strstr(error.message, "save it as UTF-8"));
}

static char *repeat(const char *start, const char *text, size_t count)
{
    AUTO_BUFFER struct buffer all = {0};

    buffer_printf(&all, "%s", start);
    while (count-- > 0)
        buffer_printf(&all, "%s", text);
    return xstrdup(buffer_text(&all));
}

TEST(growth_is_bounded)
{
    AUTO_FREE char *stages = repeat("", "FROM a\n", RECIPE_STAGES_MAX + 1);
    AUTO_FREE char *steps = repeat("FROM a\n", "RUN x\n", RECIPE_STEPS_MAX + 1);
    AUTO_FREE char *nested = repeat("FROM ", "${a:-", EXPANSION_DEPTH_MAX + 1);
    AUTO_FREE char *large = repeat("FROM a", "\n", DOCKERFILE_MAX);
    AUTO_FREE char *doubling = repeat("ENV a=x\n", "ENV a=$a$a\n", 40);
    AUTO_FREE char *long_value = repeat("ARG a=", "x", KIB(64));
    AUTO_FREE char *search = xprintf("%s\nFROM ${a%%*y}", long_value);

    expect_refusal(stages, "line 65: a build has at most 64 stages");
    expect_refusal(steps, "line 1026: a build has at most 1024 steps");
    expect_refusal(nested, "line 1: variables are nested");
    expect_refusal(large, "the Dockerfile is larger");
    expect_refusal(search, "line 2: its variables expand to too much");
    expect(doubling, "'error': 'the variables take more than 128 KiB'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_expand_as_docker_documents),
        cmocka_unit_test(a_quoted_word_expands_to_its_text),
        cmocka_unit_test(commands_have_a_shell_form_and_an_exec_form),
        cmocka_unit_test(env_sees_the_values_from_before_its_line),
        cmocka_unit_test(args_reach_runs_but_not_the_image),
        cmocka_unit_test(stages_have_names_and_lines),
        cmocka_unit_test(paths_are_resolved_and_sources_stay_in_the_context),
        cmocka_unit_test(here_documents),
        cmocka_unit_test(the_escape_directive_counts_only_at_the_top),
        cmocka_unit_test(untidy_files_read_the_same),
        cmocka_unit_test(refusals_name_the_line),
        cmocka_unit_test(growth_is_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
