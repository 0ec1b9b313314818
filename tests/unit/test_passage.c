/* The heads that cross the proxy to a guest's port. */
#include "seeded.h"

#include "api/proxy/location.h"
#include "base/memory.h"
#include "base/text.h"

#define OWN_HOST "80-box.example.com"
#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define HANDSHAKE                                                                                  \
    "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
#define ACCEPTANCE "Upgrade: websocket\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"

static const struct passage own = {
    .target = "/a/b?c", .prefix = "", .host = OWN_HOST, .port = 80, .has_own_origin = true};
static const struct passage masked = {
    .target = "/a/b?c", .prefix = "", .host = "inside:80", .port = 80, .has_own_origin = true};
static const struct passage shared = {
    .target = "/a/b?c", .prefix = "/proxy", .host = "localhost:80", .port = 80};

static void read_request(struct passage *passage, struct http_head *head, const char *fields)
{
    AUTO_FREE char *text = xprintf("GET / HTTP/1.1\r\nHost: %s\r\n%s\r\n",
                                   passage->has_own_origin ? OWN_HOST : "api.example.com", fields);
    struct span input = span_of_text(text);
    struct http_fault fault;

    assert_int_equal(http_head_parse(head, &input, &fault), HTTP_PARSE_DONE);
    passage->request = head;
}

static bool guest_sees(struct passage passage, const char *fields, const char *text)
{
    AUTO_BUFFER struct buffer written = {0};
    struct http_head request = {0};

    read_request(&passage, &request, fields);
    passage_write_request(&passage, (const char *[]){"hush", NULL}, &written);
    http_head_release(&request);
    return strstr(buffer_text(&written), text) != NULL;
}

/* Whether `text` is in the fields that the client gets, or else in the reason for a refusal. */
static bool client_sees(struct passage passage, const char *asked, int status, const char *fields,
                        const char *text)
{
    AUTO_FREE char *head = xprintf("HTTP/1.1 %d X\r\n%s\r\n", status, fields);
    AUTO_FIELDS struct field_list passed = {0};
    AUTO_BUFFER struct buffer written = {0};
    struct span input = span_of_text(head);
    struct http_head request = {0};
    struct http_head reply = {0};
    struct http_fault fault;

    read_request(&passage, &request, asked);
    assert_int_equal(http_head_parse_response(&reply, &input, &fault), HTTP_PARSE_DONE);
    const char *flaw = passage_translate_reply(&passage, &reply, &passed);
    for (size_t i = 0; i < passed.count; i++)
        buffer_printf(&written, "\n%s: %s\r", passed.items[i].name, passed.items[i].value);
    http_head_release(&request);
    http_head_release(&reply);
    return strstr(flaw ? flaw : buffer_text(&written), text) != NULL;
}

TEST(credentials_are_withheld_in_any_field)
{
    assert_false(guest_sees(own, "A: x hush y\r\n", "A:"));
    assert_false(guest_sees(own, "A: Bearer e2b_" HEX "\r\n", "A:"));
    assert_false(guest_sees(own, "A: dpt_1 dpt_" HEX "\r\n", "A:"));
    assert_false(guest_sees(own, "E2B_Traffic_Access_Token: 1\r\n", "E2B"));
    assert_true(guest_sees(own, "A: dpt_1 e2b_1\r\n", "A: dpt_1 e2b_1\r\n"));
    assert_true(guest_sees(own, "Sec-WebSocket-Protocol: a, dpt_" HEX ",b\r\n", ": a, b\r\n"));
}

TEST(what_a_browser_sends_unasked_stays_with_its_origin)
{
    static const char *const fields[] = {"Cookie: a=1\r\n", "Authorization: Basic dTpw\r\n",
                                         "Authorization: Negotiate x\r\n", "X-API-Key: theirs\r\n"};

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        assert_true(guest_sees(own, fields[i], fields[i]));
        assert_false(guest_sees(shared, fields[i], fields[i]));
    }
    assert_true(guest_sees(shared, "Authorization: bearer theirs\r\n", "bearer theirs"));
}

TEST(the_guest_learns_how_it_was_addressed)
{
    assert_true(guest_sees(masked, "", "GET /a/b?c HTTP/1.1\r\nHost: inside:80\r\n"));
    assert_true(guest_sees(masked, "", "X-Forwarded-Host: " OWN_HOST "\r\n"));
    assert_true(guest_sees(own, "", "X-Forwarded-Proto: http\r\n"));
    assert_false(guest_sees(own, "X-Forwarded-Proto: https\r\n", "X-Forwarded-Proto: http\r\n"));
}

TEST(only_a_websocket_that_was_asked_for_is_switched_to)
{
    assert_false(guest_sees(own, "Upgrade: h2c\r\nConnection: Upgrade\r\n", "Upgrade"));
    assert_false(guest_sees(own, HANDSHAKE "Content-Length: 1\r\n", "Upgrade"));
    assert_true(client_sees(own, HANDSHAKE, 101, ACCEPTANCE, "Upgrade: websocket"));
    assert_true(client_sees(own, "", 101, ACCEPTANCE, "a 101 must"));
    assert_true(client_sees(own, HANDSHAKE, 101,
                            "Upgrade: websocket\r\nSec-WebSocket-Accept: x\r\n", "a 101 must"));
}

TEST(a_cookie_loses_its_domain_and_nothing_else)
{
    assert_true(client_sees(own, "", 200, "Set-Cookie: domain=1;DOMAIN =x; Secure;\tdomain=y\r\n",
                            "Set-Cookie: domain=1; Secure\r"));
    assert_true(client_sees(own, "", 200, "Set-Cookie: a=1; Domains=x;\r\n", "a=1; Domains=x;\r"));
}

TEST(a_guest_cannot_give_orders_to_what_stands_in_front)
{
    assert_false(client_sees(own, "", 200, "X-Accel-Redirect: /x\r\n", "X-Accel"));
    assert_true(client_sees(own, "", 200, "X-Accel-Buffering: no\r\n", "X-Accel"));
    assert_true(client_sees(shared, "", 200, "Connection: Content-Security-Policy\r\n",
                            "Content-Security-Policy: sandbox"));
}

TEST(a_redirect_to_a_masked_host_leads_back_to_the_real_one)
{
    static const char redirect[] = "Location: http://inside:80/x\r\n";

    assert_true(client_sees(masked, "", 302, redirect, "\nLocation: /x\r"));
    assert_true(client_sees(own, "", 302, redirect, "\nLocation: http://inside:80/x\r"));
    assert_true(client_sees(shared, "", 302, "Location: /\r\nLocation: /\r\n", "more than one"));
}

TEST(locations_stay_beneath_the_prefix)
{
    static const struct {
        const char *location;
        const char *expected; /* NULL if it leads elsewhere */
    } cases[] = {
        {"", "/proxy/a/b?c"},
        {"#f", "/proxy/a/b?c#f"},
        {"?q=/../", "/proxy/a/b?q=/../"},
        {"x", "/proxy/a/x"},
        {"./x/.", "/proxy/a/x/"},
        {"..", "/proxy/"},
        {"/x//y/...", "/proxy/x//y/..."},
        {"/%2E%2e/.%2e/x", "/proxy/x"},
        {"/.//example.com", "/proxy/example.com"},
        {"/\\example.com", "/proxy/%5Cexample.com"},
        {"/.\t./x", "/proxy/.%09./x"},
        {"HTTP://LocalHost:80?q", "/proxy/?q"},
        {"//[::1]:80/x", "/proxy/x"},
        {"https://api.example.com/v1/keys", "/proxy/v1/keys"},
        {"http://localhost:81/", NULL},
        {"http://localhost:80@example.com/", NULL},
        {"//example.com", NULL},
        {"http:example.com", NULL},
        {"javascript:1", NULL},
    };
    struct passage passage = shared;
    struct http_head request = {0};

    read_request(&passage, &request, "");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER struct buffer path = {0};

        if (location_resolve(&passage, cases[i].location, &path) != (cases[i].expected != NULL))
            fail_msg("\"%s\" is taken for the wrong server's", cases[i].location);
        if (cases[i].expected)
            assert_string_equal(buffer_text(&path), cases[i].expected);
    }
    http_head_release(&request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(credentials_are_withheld_in_any_field),
        cmocka_unit_test(what_a_browser_sends_unasked_stays_with_its_origin),
        cmocka_unit_test(the_guest_learns_how_it_was_addressed),
        cmocka_unit_test(only_a_websocket_that_was_asked_for_is_switched_to),
        cmocka_unit_test(a_cookie_loses_its_domain_and_nothing_else),
        cmocka_unit_test(a_guest_cannot_give_orders_to_what_stands_in_front),
        cmocka_unit_test(a_redirect_to_a_masked_host_leads_back_to_the_real_one),
        cmocka_unit_test(locations_stay_beneath_the_prefix),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
