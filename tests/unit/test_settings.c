/* The server's options, and references to templates. */
#include "seeded.h"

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
        cmocka_unit_test(test_template_references),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
