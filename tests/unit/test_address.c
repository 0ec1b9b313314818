/* Addresses, the guard and host names. No packet is sent. */
#include "seeded.h"

#include "base/memory.h"
#include "base/text.h"
#include "proto/address.h"
#include "proto/host.h"

static struct address parsed(const char *text)
{
    struct address address;

    if (!address_parse(text, &address))
        fail_msg("%s does not parse", text);
    return address;
}

TEST(ranges_have_one_normal_form)
{
    static const char *const cases[][2] = {
        {"203.0.113.9", "203.0.113.9/32"},
        {"203.0.113.9/24", "203.0.113.0/24"},
        {"203.0.113.255/25", "203.0.113.128/25"},
        {"203.0.113.9/0", "0.0.0.0/0"},
        {"2001:DB8:0:0::9", "2001:db8::9/128"},
        {"2001:db8:ffff::9/33", "2001:db8:8000::/33"},
        {"::ffff:203.0.113.9", "203.0.113.9/32"},
        {"::ffff:cb00:7109/120", "203.0.113.0/24"},
        {"::/0", "::/0"},
        {"ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255/1", "8000::/1"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char text[CIDR_TEXT_SIZE];
        struct cidr cidr;

        assert_true(cidr_parse(cases[i][0], &cidr));
        cidr_format(&cidr, text);
        assert_string_equal(text, cases[i][1]);
    }
}

TEST(odd_ranges_are_refused)
{
    static const char *const cases[] = {
        "",
        "/",
        "/8",
        "10/8",
        "10.0.0/8",
        "010.0.0.0/8",
        "10.0.0.0/",
        "10.0.0.0/33",
        "10.0.0.0/-1",
        "10.0.0.0/8/8",
        "10.0.0.0/ 8",
        " 10.0.0.0",
        "10.0.0.256",
        "::/129",
        "[::1]",
        "fe80::1%eth0",
        "example.com/8",
        "ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.2550",
    };
    struct cidr cidr;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (cidr_parse(cases[i], &cidr))
            fail_msg("%s parses", cases[i]);
    }
}

TEST(a_range_holds_only_its_own_family)
{
    static const struct {
        const char *range;
        const char *address;
        bool is_held;
    } cases[] = {
        {"203.0.113.0/25", "203.0.113.127", true},
        {"203.0.113.0/25", "203.0.113.128", false},
        {"0.0.0.0/0", "::ffff:203.0.113.9", true},
        {"0.0.0.0/0", "2001:db8::9", false},
        {"::/0", "2001:db8::9", true},
        {"::/0", "203.0.113.9", false},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct address address = parsed(cases[i].address);
        struct cidr cidr;

        assert_true(cidr_parse(cases[i].range, &cidr));
        assert_int_equal(cidr_contains(&cidr, &address), cases[i].is_held);
    }
}

/* Addresses, separated by spaces: each range's two ends, and for public ones their neighbours. */
static const struct {
    const char *kind;
    const char *addresses;
} kinds[] = {
    {"metadata", "169.254.169.254 100.100.100.200 192.0.0.192 168.63.129.16 fd00:ec2::254 "
                 "fd00:ec2::23"},
    {"unspecified", "0.0.0.0 0.255.255.255 ::"},
    {"loopback", "127.0.0.0 127.255.255.255 ::1"},
    {"link-local", "169.254.0.0 169.254.170.2 169.254.255.255 fe80:: febf:ffff::1 "
                   "fe80::a9fe:a9fe"},
    {"private", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255 "
                "100.64.0.0 100.127.255.255 fc00:: fdff::1 fd20:ce::254 fec0::1"},
    {"multicast", "224.0.0.0 239.255.255.255 ff02::1 ff0e::1"},
    {"reserved", "192.0.0.0 192.0.0.255 192.88.99.1 198.18.0.0 198.19.255.255 240.0.0.0 "
                 "255.255.255.255 100::1 1fff:ffff::1 2001:2::1 2001:1ff::1 4000:: 5f00::1"},
    {NULL, "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
           "168.63.129.17 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 "
           "192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 192.0.2.1 "
           "198.51.100.1 203.0.113.1 2001:db8::1 2000:: 2001:200::1 2003::1"},
};

static void assert_guard(const char *text, const char *kind)
{
    struct address address = parsed(text);
    const char *description = address_guard(&address);

    if (kind ? !description || !strstr(description, kind) : description != NULL)
        fail_msg("%s is %s, not %s", text, description ?: "public", kind ?: "public");
}

static void assert_embeds(char *text, const struct address *ipv4, const char *kind)
{
    struct address address = parsed(text);
    struct address embedded;

    assert_guard(text, kind);
    assert_true(address_embedded_ipv4(&address, &embedded));
    assert_true(address_equal(&embedded, ipv4));
    free(text);
}

static void assert_guard_in_ipv6(const char *text, const char *kind)
{
    struct address address = parsed(text);
    const uint8_t *bytes = address_ipv4(&address);

    if (!bytes)
        return;

    AUTO_FREE char *mapped = xprintf("::ffff:%s", text);
    unsigned high = bytes[0] * 256U + bytes[1];
    unsigned low = bytes[2] * 256U + bytes[3];
    assert_guard(mapped, kind);
    assert_embeds(xprintf("64:ff9b::%s", text), &address, kind);
    assert_embeds(xprintf("::%s", text), &address, "");
    assert_embeds(xprintf("::ffff:0:%s", text), &address, "reserved");
    assert_embeds(xprintf("64:ff9b:1::%s", text), &address, "reserved");
    assert_embeds(xprintf("2002:%x:%x::1", high, low), &address, "reserved");
    assert_embeds(xprintf("2001:0:cb00:7109::%x:%x", high ^ 0xffff, low ^ 0xffff), &address,
                  "reserved");
}

TEST(the_guard_knows_each_address_in_every_wrapping)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        AUTO_FREE char *copy = xstrdup(kinds[i].addresses);

        for (char *rest = copy, *text; (text = strsep(&rest, " "));) {
            assert_guard(text, kinds[i].kind);
            assert_guard_in_ipv6(text, kinds[i].kind);
        }
    }
}

TEST(a_guests_hosts_are_normalised)
{
    static const struct {
        const char *text;
        enum host_kind kind;
        const char *host;
    } cases[] = {
        {"API.Example.COM.", HOST_NAME, "api.example.com"},
        {"localhost", HOST_NAME, "localhost"},
        {"_a.b-.example.com", HOST_NAME, "_a.b-.example.com"},
        {"1.2.3.4.example.com", HOST_NAME, "1.2.3.4.example.com"},
        {"example.0xg", HOST_NAME, "example.0xg"},
        {"203.0.113.9", HOST_ADDRESS, "203.0.113.9"},
        {"[2001:DB8:0::9]", HOST_ADDRESS, "2001:db8::9"},
        {"[::ffff:7f00:1]", HOST_ADDRESS, "127.0.0.1"},
    };
    char host[HOST_SIZE];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(host_normalize(span_of_text(cases[i].text), host), cases[i].kind);
        assert_string_equal(host, cases[i].host);
    }
}

TEST(numbers_and_oddities_are_no_hosts)
{
    static const char *const cases[] = {
        "2130706433",
        "0x7f000001",
        "0X7F.1",
        "0177.0.0.1",
        "127.1",
        "127.0.0.01",
        "127.0.0.1.",
        "0",
        "0x",
        "2852039166",
        "0251.0376.0251.0376",
        "169.254.43518",
        "1.2.3.4.5",
        "example.1",
        "",
        ".",
        "..",
        ".example.com",
        "a..example.com",
        "example.com..",
        "example.com:443",
        "user@example.com",
        "example.com/",
        " example.com",
        "*.example.com",
        "ex%61mple.com",
        "bücher.example.com",
        "[example.com]",
        "[127.0.0.1]",
        "[]",
        "[::1",
        "fe80::1%eth0",
    };
    char host[HOST_SIZE];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (host_normalize(span_of_text(cases[i]), host) != HOST_INVALID || *host)
            fail_msg("%s is taken for %s", cases[i], host);
    }
    assert_int_equal(host_normalize(LITERAL("example.com\0.example.org"), host), HOST_INVALID);
}

TEST(names_and_labels_are_limited)
{
    char text[2 * HOST_SIZE];
    char host[HOST_SIZE];

    memset(text, 'a', sizeof(text));
    assert_int_equal(host_normalize(span_of(text, 63), host), HOST_NAME);
    assert_int_equal(host_normalize(span_of(text, 64), host), HOST_INVALID);
    for (size_t i = 49; i < sizeof(text); i += 50)
        text[i] = '.';
    assert_int_equal(host_normalize(span_of(text, 253), host), HOST_NAME);
    for (size_t length = 254; length < sizeof(text); length++)
        assert_int_equal(host_normalize(span_of(text, length), host), HOST_INVALID);
}

TEST(a_bad_pattern_is_explained)
{
    static const char *const cases[][2] = {
        {"localhost", "two labels"},
        {"*.com", "two labels"},
        {"*", "whole first label"},
        {"a*.example.com", "whole first label"},
        {"*.*.example.com", "whole first label"},
        {"https://example.com", "no scheme"},
        {"example.com:443", "no scheme"},
        {"bücher.example.com", "xn--"},
        {"a_b.example.com", "letters, digits"},
        {"a-.example.com", "hyphen"},
        {"*.-a.example.com", "hyphen"},
        {"203.0.113.9", "number"},
        {"", "1 to 63"},
    };
    char pattern[HOST_SIZE];
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(host_pattern_parse(cases[i][0], pattern, &error), -1);
        if (!strstr(error.message, cases[i][1]) || !strstr(error.message, cases[i][0]))
            fail_msg("%s: %s", cases[i][0], error.message);
    }
}

TEST(a_wildcard_matches_only_names_below_it)
{
    char pattern[HOST_SIZE];
    struct error error;

    assert_int_equal(host_pattern_parse(" *.Example.COM.\r\n", pattern, &error), 0);
    assert_string_equal(pattern, "*.example.com");
    assert_true(host_pattern_matches(pattern, "a.example.com"));
    assert_true(host_pattern_matches(pattern, "a.b.example.com"));
    assert_false(host_pattern_matches(pattern, "example.com"));
    assert_false(host_pattern_matches(pattern, "badexample.com"));
    assert_false(host_pattern_matches(pattern, "a.example.com.example.org"));
    assert_false(host_pattern_matches("example.com", "a.example.com"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_have_one_normal_form),
        cmocka_unit_test(odd_ranges_are_refused),
        cmocka_unit_test(a_range_holds_only_its_own_family),
        cmocka_unit_test(the_guard_knows_each_address_in_every_wrapping),
        cmocka_unit_test(a_guests_hosts_are_normalised),
        cmocka_unit_test(numbers_and_oddities_are_no_hosts),
        cmocka_unit_test(names_and_labels_are_limited),
        cmocka_unit_test(a_bad_pattern_is_explained),
        cmocka_unit_test(a_wildcard_matches_only_names_below_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
