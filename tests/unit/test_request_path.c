/* Path prefixes, against spellings by hand and against models of how servers read a path. */
#include "seeded.h"

#include <ctype.h>

#include "base/memory.h"
#include "base/text.h"
#include "proto/request_path.h"

#define ROUNDS 20000
#define PATH_SIZE 256

enum relation {
    OUTSIDE,
    DOUBTFUL, /* an allow does not match it, and a deny does */
    INSIDE,
};

static enum relation relate(const char *prefix, struct span target)
{
    AUTO_REQUEST_PATH struct request_path path = request_path_read(target);
    bool stays = request_path_stays_below(&path, prefix);
    bool may_reach = request_path_may_reach(&path, prefix);

    assert_null(path_prefix_problem(prefix));
    assert_true(may_reach || !stays);
    return stays ? INSIDE : may_reach ? DOUBTFUL : OUTSIDE;
}

/* `targets` are separated by spaces. */
static void assert_all(enum relation expected, const char *prefix, const char *targets)
{
    AUTO_FREE char *copy = xstrdup(targets);

    for (char *rest = copy, *target; (target = strsep(&rest, " "));) {
        enum relation found = relate(prefix, span_of_text(target));

        if (found != expected)
            fail_msg("%s against %s gives %d, not %d", target, prefix, found, expected);
    }
}

TEST(a_prefix_matches_whole_segments)
{
    assert_all(INSIDE, "/a/b", "/a/b /a/b/ /a/b/c /a/b?x=/../.. /a/b/.git /a/b/c..d /a/b/...x");
    assert_all(OUTSIDE, "/a/b", "/ /a /a/ /a/bc /a/b.c /b /a/c/b /x/a/b /a?/b /x;y/a/b /a/c;d");
    assert_all(INSIDE, "/a/", "/a/ /a/b");
    assert_all(DOUBTFUL, "/a/", "/a");
    assert_all(INSIDE, "/", "/ /a //a /a/../b");
    assert_all(DOUBTFUL, "/", "* a");
}

TEST(ordinary_encoded_paths_stay_inside)
{
    assert_all(INSIDE, "/npm",
               "/npm/@scope%2fname /npm/a%20b /npm/K%C3%B6ln /npm/100%25 "
               "/npm/a;b=c /npm/https://example.com/ /npm/a%252Fb /npm/%user");
    assert_all(INSIDE, "/@scope", "/@scope%2fname /@scope%2Fname /%40scope/name");
    assert_all(INSIDE, "/@scope/name", "/@scope%2fname /@scope/name/-/name.tgz");
    assert_all(OUTSIDE, "/@scope/name", "/@scope%2fother /@scoped%2fname");
    assert_all(INSIDE, "/Köln am Rhein", "/K%C3%B6ln%20am%20Rhein/x");
}

TEST(another_spelling_neither_widens_an_allow_nor_evades_a_deny)
{
    assert_all(DOUBTFUL, "/a/b",
               "/a/b/.. /a/b/../c /x/../a/b /a/./b /a/b/%2e%2e/c /a/b/.%2E/c /a/b/..%2fc "
               "/a/b/%252e%252e/c /a/b/%25252e%25252e/c /a/b/%2525252e /a/b/%%32%65%%32%65/c "
               "/a/b/..;/c /a/b/..%3b/c /a/b/..%20/c /a/b/..%3f /a/b/..\\c /a/b/x%5c..%5c..%5cc "
               "/a/b/.%09./c /a/b/%00 /a/b/%0d%0a /a/b/%c0%ae%c0%ae/c /a/b/%u002e%u002e/c "
               "/a/b/%ef%bc%8e%ef%bc%8e/c /a//b //a/b //host/a/b /\\host/a/b /a\\b /a%2fb /%61/b "
               "/A/B /a;x/b /a/b;x /;x/a/b /a;x%2fy/b /a./b /a/b. /a/b%20 /a/%20b /a/b#x /a/b%3fx "
               "%2fa/b a/b http://host/a/b");
    assert_int_equal(relate("/a", LITERAL("/a/\0")), DOUBTFUL);
    assert_int_equal(relate("/a", LITERAL("")), DOUBTFUL);
}

/* The steps that servers take, in any order and number. Each works in place and never lengthens. */

static void decode(char *path)
{
    char *to = path;

    for (; *path; path++) {
        if (*path == '%' && isxdigit(path[1]) && isxdigit(path[2])) {
            *to++ = (char)strtol((char[]){path[1], path[2], 0}, NULL, 16);
            path += 2;
        } else {
            *to++ = *path;
        }
    }
    *to = '\0';
}

static void cut(char *from, size_t length)
{
    memmove(from, from + length, strlen(from + length) + 1);
}

static void turn_backslashes(char *path)
{
    while ((path = strchr(path, '\\')))
        *path = '/';
}

static void merge_slashes(char *path)
{
    while ((path = strstr(path, "//")))
        cut(path, 1);
}

static void drop_parameters(char *path)
{
    while ((path = strchr(path, ';')))
        cut(path, strcspn(path, "/"));
}

static void drop_query(char *path)
{
    path[strcspn(path, "?#")] = '\0';
}

static void drop_host(char *path)
{
    if (text_after(path, "//"))
        cut(path, 2 + strcspn(path + 2, "/"));
}

static void fold_case(char *path)
{
    for (; *path; path++)
        *path = (char)tolower(*path);
}

static void trim_segments(char *path)
{
    for (char *at = path + strlen(path); at-- > path;) {
        if (*at == ' ' && (at[1] == '/' || !at[1]))
            cut(at, 1);
    }
}

static void resolve_dots(char *path)
{
    for (char *at = path; *at;) {
        size_t length = 1 + strcspn(at + 1, "/");

        if (length == 2 && text_after(at, "/.")) {
            cut(at, length);
        } else if (length == 3 && text_after(at, "/..")) {
            char *parent = memrchr(path, '/', (size_t)(at - path)) ?: path;

            cut(parent, (size_t)(at - parent) + length);
            at = parent;
        } else {
            at += length;
        }
    }
}

static bool is_served_from_below(uint64_t *seed, const char *target, const char *prefix)
{
    static void (*const steps[])(char *) = {
        decode,     decode,    turn_backslashes, merge_slashes, drop_parameters,
        drop_query, drop_host, fold_case,        trim_segments, resolve_dots,
    };
    char path[PATH_SIZE];

    text_format(path, sizeof(path), "%.*s", (int)strcspn(target, "?"), target);
    for (size_t count = seeded_below(seed, 12); count > 0; count--)
        steps[seeded_below(seed, ARRAY_SIZE(steps))](path);

    const char *rest = text_after(path, prefix);
    return rest && (*rest == '/' || !*rest);
}

TEST(no_model_server_contradicts_a_verdict)
{
    static const char *const starts[] = {"/", "/a", "/a/", "/a/b", "/a/b/"};
    static const char *const pieces[] = {
        "/",   "/",   "/",   "/a",  "/b",  "/b",  "a",  "b",  "x",     "B",   ".",
        "..",  "/..", "\\",  ";",   ";x",  "?",   "#",  "%",  "%2e",   "%2f", "%5c",
        "%3b", "%3f", "%25", "%20", "%61", "%62", "2e", "2f", "%252e",
    };
    size_t seen[INSIDE + 1] = {0};
    uint64_t seed = 1;

    for (size_t round = 0; round < ROUNDS; round++) {
        AUTO_BUFFER struct buffer target = {0};

        buffer_printf(&target, "%s", starts[seeded_below(&seed, ARRAY_SIZE(starts))]);
        for (size_t count = seeded_below(&seed, 8); count > 0; count--)
            buffer_printf(&target, "%s", pieces[seeded_below(&seed, ARRAY_SIZE(pieces))]);

        enum relation relation = relate("/a/b", buffer_span(&target));
        seen[relation]++;
        for (size_t server = 0; relation != DOUBTFUL && server < 16; server++) {
            if (is_served_from_below(&seed, buffer_text(&target), "/a/b") != (relation == INSIDE))
                fail_msg("a server reads %s otherwise", buffer_text(&target));
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
        assert_true(seen[i] > ROUNDS / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_matches_whole_segments),
        cmocka_unit_test(ordinary_encoded_paths_stay_inside),
        cmocka_unit_test(another_spelling_neither_widens_an_allow_nor_evades_a_deny),
        cmocka_unit_test(no_model_server_contradicts_a_verdict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
