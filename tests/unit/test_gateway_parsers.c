#include <openssl/ssl.h>

#include "base/text.h"
#include "gateway/classify.h"
#include "gateway/dns_message.h"
#include "gateway/hello.h"
#include "gateway/names.h"
#include "seeded.h"

#define RECORD_HEADER_SIZE 5
#define QUERY(question) LITERAL("\x12\x34\1\0\0\1\0\0\0\0\0\0" question)
#define EXAMPLE "\3API\7example\3com\0"

static bool is_undecided(enum speech speech)
{
    return speech == SPEECH_UNDECIDED || speech == SPEECH_PROBABLY_OTHER;
}

TEST(test_first_bytes_are_classified_however_they_are_split)
{
    const struct {
        struct span bytes;
        enum speech speech;
    } cases[] = {
        {LITERAL("\x16\x03\x01\x02\x00"), SPEECH_TLS},
        {LITERAL("\x15\x03\x03\x00\x02"), SPEECH_TLS},
        {LITERAL("GET / HTTP/1.1\r\n"), SPEECH_HTTP1},
        {LITERAL("GET /old\r\n"), SPEECH_HTTP1},
        {LITERAL("\r\n\r\nget\t/  http/1.0\n"), SPEECH_HTTP1},
        {LITERAL("PROPFIND /a HTTP/1.1\r\n"), SPEECH_HTTP1},
        {LITERAL("CONNECT example.com:443 HTTP/1.1\r\n"), SPEECH_HTTP1},
        {LITERAL("OPTIONS * HTTP/1.1\r\n"), SPEECH_HTTP1},
        {LITERAL("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), SPEECH_HTTP2},
        {LITERAL("SSH-2.0-OpenSSH_9.2 Debian\r\n"), SPEECH_OTHER},
        {LITERAL("EHLO example.com\r\n"), SPEECH_OTHER},
        {LITERAL("GET key\r\n"), SPEECH_OTHER},
        {LITERAL("*1\r\n$4\r\nPING\r\n"), SPEECH_OTHER},
        {LITERAL("\0\0\0\x08\x04\xd2\x16\x2f"), SPEECH_OTHER},
        {LITERAL("\x16\0\0\0"), SPEECH_OTHER},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(classify(cases[i].bytes), cases[i].speech);
        for (size_t length = 0; length < cases[i].bytes.length; length++) {
            enum speech early = classify(span_of(cases[i].bytes.data, length));

            assert_true(is_undecided(early) || early == cases[i].speech);
        }
    }
}

TEST(test_only_the_start_of_an_ordinary_request_is_held_back)
{
    static char endless[CLASSIFY_LINE_MAX] = "PROPFIND /";

    assert_int_equal(classify(LITERAL("")), SPEECH_UNDECIDED);
    assert_int_equal(classify(LITERAL("DELE")), SPEECH_UNDECIDED);
    assert_int_equal(classify(LITERAL("PROPFIND /a")), SPEECH_UNDECIDED);
    assert_int_equal(classify(LITERAL("ping")), SPEECH_PROBABLY_OTHER);
    assert_int_equal(classify(LITERAL("hello there")), SPEECH_PROBABLY_OTHER);

    memset(endless + strlen(endless), 'a', sizeof(endless) - strlen(endless));
    assert_int_equal(classify(span_of(endless, sizeof(endless))), SPEECH_HTTP1);
}

static void append_record(struct buffer *to, struct span fragment)
{
    const uint8_t header[] = {22, 3, 1, (uint8_t)(fragment.length >> 8), (uint8_t)fragment.length};

    buffer_append(to, header, sizeof(header));
    buffer_append_span(to, fragment);
}

/* The handshake message that OpenSSL sends. */
static void append_real_hello(struct buffer *to, const char *name)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = SSL_new(context);
    BIO *wire = BIO_new(BIO_s_mem());
    char *bytes;

    SSL_set_bio(tls, BIO_new(BIO_s_mem()), wire);
    SSL_set_tlsext_host_name(tls, name);
    SSL_set_alpn_protos(tls, (const uint8_t *)"\2h2\4imap", 8);
    SSL_connect(tls);
    long size = BIO_get_mem_data(wire, &bytes);
    buffer_append(to, bytes + RECORD_HEADER_SIZE, (size_t)size - RECORD_HEADER_SIZE);
    SSL_free(tls);
    SSL_CTX_free(context);
}

TEST(test_a_hello_is_read_in_records_of_any_size)
{
    AUTO_BUFFER struct buffer message = {0};
    uint64_t seed = 1;

    append_real_hello(&message, "API.Example.com.");
    for (size_t largest = 1; largest < 1024; largest *= 2) {
        AUTO_BUFFER struct buffer records = {0};
        struct span rest = buffer_span(&message);
        struct span fragment;
        struct hello hello;

        while (rest.length > 0) {
            if (span_take(&rest, 1 + seeded_below(&seed, largest), &fragment))
                append_record(&records, fragment);
        }
        for (size_t length = 0; length < records.length; length++)
            assert_int_equal(hello_parse(span_of(records.storage, length), &hello), HELLO_MORE);
        assert_int_equal(hello_parse(buffer_span(&records), &hello), HELLO_DONE);
        assert_string_equal(hello.server_name, "api.example.com");
        assert_true(hello.offers_http2 && !hello.offers_http1 && !hello.has_encrypted_hello);
    }
}

static enum hello_parse parse_with(struct span extensions, struct hello *hello)
{
    const uint8_t start[4 + 34 + 7 + 2] = {1, [3] = (uint8_t)(43 + extensions.length), [40] = 2,
                                           [43] = 1, [46] = (uint8_t)extensions.length};
    AUTO_BUFFER struct buffer message = {0};
    AUTO_BUFFER struct buffer record = {0};

    buffer_append(&message, start, sizeof(start));
    buffer_append_span(&message, extensions);
    append_record(&record, buffer_span(&message));
    return hello_parse(buffer_span(&record), hello);
}

#define SERVER_NAME(three_bytes) "\0\0\0\x08\0\x06\0\0\x03" three_bytes

TEST(test_a_hello_that_could_be_read_two_ways_is_refused)
{
    const struct span malformed[] = {
        LITERAL(SERVER_NAME("a.b") SERVER_NAME("c.d")),
        LITERAL("\0\0\0\x0e\0\x0c\0\0\3a.b\0\0\3c.d"),
        LITERAL("\0\0\0\x08\0\x06\1\0\3a.b"),
        LITERAL("\0\0\0\x05\0\x03\0\0\0"),
        LITERAL(SERVER_NAME("a\0b")),
        LITERAL(SERVER_NAME("a b")),
        LITERAL(SERVER_NAME("a.b") "\0"),
        LITERAL("\0\x10\0\x04\0\x02\x05h"),
    };
    static uint8_t endless[HELLO_MAX] = {22, 3, 1, 0xff, 0xff};
    struct hello hello;

    assert_int_equal(parse_with(LITERAL(""), &hello), HELLO_DONE);
    assert_string_equal(hello.server_name, "");
    assert_int_equal(parse_with(LITERAL(SERVER_NAME("a.b") "\xfe\x0d\0\1\0"), &hello), HELLO_DONE);
    assert_string_equal(hello.server_name, "a.b");
    assert_true(hello.has_encrypted_hello);

    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
        assert_int_equal(parse_with(malformed[i], &hello), HELLO_MALFORMED);
    assert_int_equal(hello_parse(LITERAL("\x16\3\1\0\0"), &hello), HELLO_MALFORMED);
    assert_int_equal(hello_parse(LITERAL("\x16\3\1\0\1\1\x15"), &hello), HELLO_MALFORMED);
    assert_int_equal(hello_parse(span_of(endless, sizeof(endless)), &hello), HELLO_MALFORMED);
}

TEST(test_a_reply_repeats_the_question_as_it_was_spelled)
{
    AUTO_BUFFER struct buffer reply = {0};
    struct dns_query query;

    assert_true(dns_query_parse(QUERY(EXAMPLE "\0\1\0\1trailing"), &query));
    assert_true(query.is_host && query.fault == DNS_NO_ERROR && query.type == DNS_TYPE_A);
    assert_string_equal(query.name, "api.example.com");
    dns_reply_encode(&query, DNS_NO_ERROR, (const uint8_t[]){198, 18, 0, 1}, &reply);
    assert_span_equal(buffer_span(&reply),
                      LITERAL("\x12\x34\x81\x80\0\1\0\1\0\0\0\0" EXAMPLE "\0\1\0\1"
                              "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\xc6\x12\0\1"));
}

TEST(test_junk_is_no_question_about_a_host)
{
    const struct span strange[] = {
        QUERY("\x0b"
              "api.example\3com\0\0\1\0\1"),
        QUERY("\3a\0b\3com\0\0\1\0\1"),
        QUERY("\0011\0012\0013\0014\0\0\1\0\1"),
        QUERY("\0\0\1\0\1"),
    };
    const struct span broken[] = {
        QUERY(""),
        QUERY("\xc0\x0c\0\1\0\1"),
        QUERY(EXAMPLE "\0\1\0"),
        LITERAL("\x12\x34\1\0\0\2\0\0\0\0\0\0" EXAMPLE "\0\1\0\1" EXAMPLE "\0\1\0\1"),
    };
    struct dns_query query;

    assert_false(dns_query_parse(LITERAL("\x12\x34\1\0"), &query));
    assert_false(
        dns_query_parse(LITERAL("\x12\x34\x81\x80\0\1\0\1\0\0\0\0" EXAMPLE "\0\1\0\1"), &query));
    for (size_t i = 0; i < ARRAY_SIZE(strange); i++)
        assert_true(dns_query_parse(strange[i], &query) && !query.fault && !query.is_host);
    for (size_t i = 0; i < ARRAY_SIZE(broken); i++)
        assert_true(dns_query_parse(broken[i], &query) && query.fault == DNS_FORMAT_ERROR);
}

TEST(test_a_name_has_at_most_253_bytes)
{
    for (uint8_t last = 61; last <= 62; last++) {
        AUTO_BUFFER struct buffer message = {0};
        struct dns_query query;

        buffer_append_span(&message, QUERY(""));
        for (int i = 0; i < 4; i++) {
            int length = i < 3 ? 63 : last;

            buffer_printf(&message, "%c%0*dx", length, length - 1, 0);
        }
        buffer_append_span(&message, LITERAL("\0\0\1\0\1"));
        assert_true(dns_query_parse(buffer_span(&message), &query));
        assert_int_equal(query.fault, last == 61 ? DNS_NO_ERROR : DNS_FORMAT_ERROR);
    }
}

TEST(test_each_name_keeps_an_address_of_its_own_while_it_is_used)
{
    struct in_addr used = names_assign("used.example.com");
    struct in_addr unused = names_assign("unused.example.com");
    char name[HOST_SIZE];

    for (int i = 0; i < NAMES_MAX; i++) {
        text_format(name, sizeof(name), "%d.example.com", i);
        struct in_addr address = names_assign(name);

        assert_true(names_is_synthetic(address));
        assert_in_range(ntohl(address.s_addr) % 256, 1, 254);
        assert_string_equal(names_find(address), name);
        assert_string_equal(names_find(used), "used.example.com");
    }
    assert_int_equal(names_assign("used.example.com").s_addr, used.s_addr);
    assert_null(names_find(unused));
    assert_false(names_is_synthetic((struct in_addr){htonl(0xc6140000)}));
    assert_false(names_is_synthetic((struct in_addr){htonl(0xc611ffff)}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_first_bytes_are_classified_however_they_are_split),
        cmocka_unit_test(test_only_the_start_of_an_ordinary_request_is_held_back),
        cmocka_unit_test(test_a_hello_is_read_in_records_of_any_size),
        cmocka_unit_test(test_a_hello_that_could_be_read_two_ways_is_refused),
        cmocka_unit_test(test_a_reply_repeats_the_question_as_it_was_spelled),
        cmocka_unit_test(test_junk_is_no_question_about_a_host),
        cmocka_unit_test(test_a_name_has_at_most_253_bytes),
        cmocka_unit_test(test_each_name_keeps_an_address_of_its_own_while_it_is_used),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
