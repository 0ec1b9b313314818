#include "seeded.h"

#include "guest/parse.h"

static void expect_ada(struct span file, const char *user)
{
    struct passwd_entry entry;

    assert_true(parse_passwd(file, user, &entry));
    assert_span_equal(entry.name, LITERAL("ada"));
    assert_int_equal(entry.uid, 1000);
    assert_int_equal(entry.gid, 100);
    assert_span_equal(entry.home, LITERAL("/home/ada"));
    assert_span_equal(entry.shell, LITERAL("/bin/bash"));
}

TEST(users_are_found_by_name_or_number)
{
    struct span file = LITERAL("adam:x:1:1::/:/bin/sh\n"
                               "ada:x:1000:100:Ada,,,:/home/ada:/bin/bash\n"
                               "ada:x:2:2::/:/bin/sh\n"
                               "1:x:3:3::/:/bin/sh\n");
    struct passwd_entry entry;

    expect_ada(file, "ada");
    expect_ada(file, "1000");
    assert_true(parse_passwd(file, "1", &entry));
    assert_int_equal(entry.uid, 3);
    assert_false(parse_passwd(file, "ad", &entry));
    assert_false(parse_passwd(file, "1001", &entry));
    assert_false(parse_passwd(file, "", &entry));

    assert_true(parse_name_of(file, 1000, &entry.name));
    assert_span_equal(entry.name, LITERAL("ada"));
    assert_false(parse_name_of(file, 100, &entry.name));
}

TEST(untidy_files_read_like_clean_ones)
{
    expect_ada(LITERAL("ada:x:1000:100::/home/ada:/bin/bash"), "ada");
    expect_ada(LITERAL("\r\n# note\r\n\r\n  ada:x: 1000 :100::/home/ada:/bin/bash \r\n"), "ada");
}

TEST(a_broken_line_never_makes_root)
{
    struct span file = LITERAL("ada\nada:x\nada:x::0\nada:x:0:\nada:x:-1:0\nada:x:4294967295:0\n"
                               "ada:x:4294967296:0\nada:x:0x0:0\nada:\0:0:0\n#ada:x:1000:0\n");
    struct passwd_entry entry;

    assert_false(parse_passwd(file, "ada", &entry));
    assert_false(parse_passwd(file, "1000", &entry));
}

TEST(groups_are_those_that_list_the_user)
{
    struct span file = LITERAL("users:x:100:ada\nsudo:x:27:bo, ada\r\nother:x:5:adam,da\n\n"
                               "broken:x::ada\nada:x:6:\ndocker:x:999:ada,bo");
    struct passwd_entry ada = {LITERAL("ada"), 1000, 100};
    const gid_t expected[] = {100, 27, 999};
    gid_t groups[8];

    assert_int_equal(parse_groups(file, &ada, groups, ARRAY_SIZE(groups)), ARRAY_SIZE(expected));
    assert_memory_equal(groups, expected, sizeof(expected));
    assert_int_equal(parse_groups(file, &ada, groups, 2), 2);
}

TEST(a_group_is_found_by_name_or_taken_as_a_number)
{
    struct span file = LITERAL("staff:x:50:ada\r\n7:x:8:\n");
    gid_t gid;

    assert_true(parse_group(file, "staff", &gid) && gid == 50);
    assert_true(parse_group(file, "7", &gid) && gid == 8);
    assert_true(parse_group(file, "9", &gid) && gid == 9);
    assert_false(parse_group(file, "", &gid) || parse_group(file, "ada", &gid) ||
                 parse_group(file, "9:9", &gid) || parse_group(file, "4294967295", &gid));
}

TEST(counters_are_read_by_label)
{
    struct span file = LITERAL("MemTotal:     476160 kB\nusage_usec 12\nbad max\n");
    uint64_t value;

    assert_true(parse_counter(file, "MemTotal:", &value));
    assert_int_equal(value, 476160);
    assert_true(parse_counter(file, "usage_usec", &value));
    assert_int_equal(value, 12);
    assert_true(parse_counter(LITERAL("7\n"), "", &value));
    assert_int_equal(value, 7);
    assert_false(parse_counter(file, "bad", &value));
    assert_false(parse_counter(file, "Total:", &value));
}

TEST(paths_become_absolute)
{
    static const char *const cases[][2] = {
        {"a", "/home/u/a"}, {".", "/home/u"},     {"./a//b/", "/home/u/a/b"},
        {"/", "/"},         {"//./", "/"},        {"../.a", "/home/u/../.a"},
        {"/a/./b", "/a/b"}, {"/%s\n ", "/%s\n "}, {"/123456789abcde", "/123456789abcde"},
    };
    char path[16];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(parse_path("/home/u/", cases[i][0], path, sizeof(path)));
        assert_string_equal(path, cases[i][1]);
    }
    assert_false(parse_path("/", "/123456789abcdef", path, sizeof(path)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(users_are_found_by_name_or_number),
        cmocka_unit_test(untidy_files_read_like_clean_ones),
        cmocka_unit_test(a_broken_line_never_makes_root),
        cmocka_unit_test(groups_are_those_that_list_the_user),
        cmocka_unit_test(a_group_is_found_by_name_or_taken_as_a_number),
        cmocka_unit_test(counters_are_read_by_label),
        cmocka_unit_test(paths_become_absolute),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
