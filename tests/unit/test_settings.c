/* The server's options, and references to templates. */
#include "seeded.h"

#include "base/text.h"
#include "cli/settings.h"
#include "core/template.h"

static void test_defaults_are_loopback_and_a_pool_of_base(UNUSED void **state)
{
    struct settings settings;
    struct error error;

    assert_int_equal(settings_parse(&settings, 1, (char *[]){(char[]){"serve"}, NULL}, &error), 0);
    assert_string_equal(settings.listen, "127.0.0.1:8080");
    assert_string_equal(settings.runtime, "auto");
    assert_int_equal(settings.core.pool_count, 1);
    assert_string_equal(settings.core.pools[0].template_name, "base");
    assert_true(settings.core.pools[0].size > 0);
}

static void test_values_reach_their_fields(UNUSED void **state)
{
    char *argv[] = {(char[]){"serve"},
                    (char[]){"--pool=seed=3,disk=9,vcpu=2"},
                    (char[]){"--quota-vcpu=7"},
                    (char[]){"--disk-overcommit"},
                    (char[]){"0.5"},
                    NULL};
    struct settings settings;
    struct error error;

    assert_int_equal(settings_parse(&settings, ARRAY_SIZE(argv) - 1, argv, &error), 0);
    assert_string_equal(settings.pools[1].template_name, "seed");
    assert_int_equal(settings.pools[1].size, 3);
    assert_memory_equal(&settings.pools[1].shape, &((struct shape){2, 0, 9}), sizeof(struct shape));
    assert_int_equal(settings.core.default_quota.vcpu, 7);
    assert_true(settings.core.disk_overcommit == 0.5);
}

/* As `airlock serve --config f FLAG`. */
static int read_file(struct settings *settings, const char *flag, struct span content,
                     struct error *error)
{
    static char text[KIB(1)];
    static char last[64];
    static char first[] = "--config=f";

    text_copy(last, sizeof(last), flag ? flag : "");
    memset(text, 0, sizeof(text));
    memcpy(text, content.data, content.length);
    assert_int_equal(settings_parse(settings, flag ? 3 : 2,
                                    (char *[]){(char[]){"serve"}, first, last, NULL}, error),
                     0);
    return settings_parse_file(settings, text, content.length, error);
}

static void test_a_file_reads_the_same_however_it_was_saved(UNUSED void **state)
{
    static const char *const files[] = {
        "# Ours\nlisten = [::1]:80\ndata-dir = /a b#c\npool = seed=3\npool = base=1\n",
        BYTE_ORDER_MARK "listen=[::1]:80\r\n\r\ndata-dir=/a b#c\r\npool=seed=3\r\npool=base=1",
        "\tLISTEN\t=\t[::1]:80 \rData_Dir = /a b#c  # ours\r  #\rpool = seed=3\rpool = base=1\r",
        "listen = \"[::1]:80\"\ndata-dir = '/a b#c' # it's ours\npool = seed=3\npool = base=1\n",
    };
    struct settings settings;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        assert_int_equal(read_file(&settings, NULL, span_of_text(files[i]), &error), 0);
        assert_string_equal(settings.listen, "[::1]:80");
        assert_string_equal(settings.data_directory, "/a b#c");
        assert_int_equal(settings.core.pool_count, 3);
        assert_int_equal(settings.pools[1].size, 3);
        assert_int_equal(settings.pools[2].size, 1);
    }
}

static void test_a_flag_replaces_every_line_of_its_key(UNUSED void **state)
{
    struct span file = span_of_text("upstream-ca = a\nupstream-ca = b\ntls-key = k\ntls-cert = c");
    struct settings settings;
    struct error error;

    assert_int_equal(read_file(&settings, "--upstream-ca=z", file, &error), 0);
    assert_int_equal(settings.core.upstream_roots.count, 1);
    assert_string_equal(settings.core.upstream_roots.items[0], "z");
    assert_string_equal(settings.key, "k");
    assert_int_equal(read_file(&settings, "--tls-cert=z", span_of_text("tls-key = k"), &error), 0);
}

static void test_mistakes_in_a_file_name_their_line(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"\r\n# a\r\nport = 80", "f:3: there is no key 'port'"},
        {"--listen = 127.0.0.1:80", "f:1: write '--listen' without its dashes"},
        {"config = other", "f:1: there is no key 'config'"},
        {"\nlisten 127.0.0.1:80", "f:2: expected KEY = VALUE"},
        {"[server]", "f:1: expected KEY = VALUE"},
        {"listen = 8080", "f:1: listen: cannot listen on \"8080\""},
        {"runtime = Xen", "f:1: runtime: there is no runtime 'xen'"},
        {"data-dir = # none", "f:1: data-dir: the value is empty"},
        {"data-dir =\xc2\xa0/a", "f:1: the value has a no-break space"},
        {"data-dir = \"/a", "f:1: the closing \" is missing"},
        {"data-dir = '/a' b", "f:1: only a comment may follow"},
        {"disk-rate = 1\n\ndisk_rate = 2", "f:3: disk-rate is set on line 1 already"},
        {"quota-vcpu = many", "f:1: quota-vcpu: 'many' is not a whole number"},
        {"public-metrics = 1", "f:1: public-metrics: '1' is neither true nor false"},
        {"log-level = debug", "f:1: log-level: 'debug' is none of"},
        {"\ntls-cert = c\nlog-level = info", "f:2: tls-cert needs tls-key"},
        {"tls-key = k\n\n", "f:1: tls-key needs tls-cert"},
    };
    struct settings settings;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(read_file(&settings, "--quota-vcpu=1", span_of_text(cases[i][0]), &error),
                         -1);
        if (!text_after(error.message, cases[i][1]))
            fail_msg("expected \"%s\", not \"%s\"", cases[i][1], error.message);
    }
    assert_int_equal(read_file(&settings, NULL, span_of("\xff\xfe#\0", 4), &error), -1);
    assert_non_null(strstr(error.message, "f:1: there is a NUL byte"));
}

static void test_template_references(UNUSED void **state)
{
    static const char *const good[] = {"base",
                                       "a.B_c-1",
                                       "...",
                                       "base:latest",
                                       "base:_1.2-x",
                                       "base@sha256:0123456789ab",
                                       "base@blake3:0123456789abc"};
    static const char *const bad[] = {"",
                                      ".",
                                      "..",
                                      "a/b",
                                      "a b",
                                      ":tag",
                                      "base:",
                                      "base:-x",
                                      "base:a:b",
                                      "base@sha256:0123456789a",
                                      "base@sha256:0123456789AB",
                                      "base@md5:0123456789ab"};

    for (size_t i = 0; i < ARRAY_SIZE(good); i++)
        assert_true(template_reference_is_valid(good[i]));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(template_reference_is_valid(bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults_are_loopback_and_a_pool_of_base),
        cmocka_unit_test(test_values_reach_their_fields),
        cmocka_unit_test(test_a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(test_a_flag_replaces_every_line_of_its_key),
        cmocka_unit_test(test_mistakes_in_a_file_name_their_line),
        cmocka_unit_test(test_template_references),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
