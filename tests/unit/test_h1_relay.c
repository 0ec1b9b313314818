#include "relay_checks.h"

#include "base/text.h"
#include "gateway/scrub.h"
#include "http/frame.h"

#define PLAIN " HTTP/1.1\r\nHost: " PLAIN_HOST "\r\n"
#define BOUND " HTTP/1.1\r\nHost: " BOUND_HOST "\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define EMPTY_OK OK "Content-Length: 0\r\n\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define CLOSE "Connection: close\r\n\r\n"
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define KEY "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
#define SWITCHING "HTTP/1.1 101 Yes\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"

#define guest_sends(text) rig_send(&rig.guest, LITERAL(text))
#define upstream_sends(text) rig_send(&rig.upstream, LITERAL(text))
#define guest_gets(text) assert_string_equal(rig_take(&rig.guest), text)
#define upstream_gets(text) assert_string_equal(rig_take(&rig.upstream), text)
#define assert_audit(text) assert_string_equal(buffer_text(&rig.audit), text)

static void start(const char *host, const char *request)
{
    rig_start(h1_relay_start, host, true);
    rig_send(&rig.guest, span_of_text(request));
}

static void assert_local_reply(const char *status)
{
    const char *reply = rig_take(&rig.guest);

    assert_holds(reply, status);
    assert_holds(reply, "\r\nX-Airlock-Gateway: ");
    assert_null(strstr(reply, SECRET));
    assert_int_equal(rig.state, RIG_CLOSED);
}

TEST(a_request_is_written_anew_without_what_could_reroute_it)
{
    start(PLAIN_HOST,
          "POST HTTPS://WWW.example.com.:443?q HTTP/1.1\r\nhost:" PLAIN_HOST "\r\n"
          "Connection: Mine, Upgrade\r\nMine: 1\r\nUpgrade: h2c\r\nHTTP2-Settings: x\r\n"
          "X-Forwarded-Host: a\r\nx_original.url: /private\r\nFastly-FF: a\r\n"
          "Fastly-Key:k \r\nTransfer_Encoding: chunked\r\nProxy-Authorization: a\r\n"
          "Content-Length: 02\r\nAccept-Encoding: br\r\n\r\nhi");
    upstream_gets("POST /?q HTTP/1.1\r\nHost: " PLAIN_HOST ":443\r\nFastly-Key: k\r\n"
                  "Accept-Encoding: br\r\nContent-Length: 2\r\n\r\nhi");
    upstream_sends("HTTP/1.1 200\nX-Airlock-Gateway: denied\nAlt-Svc: h3\nKeep-Alive: 5\nA : b\n"
                   "Content-Length: 1\n\n!");
    guest_gets("HTTP/1.1 200 \r\nA: b\r\nContent-Length: 1\r\n\r\n!");
    assert_audit("allow POST /?q allow[0]\n");
}

TEST(refused_requests_never_leave_even_behind_an_allowed_one)
{
    static const struct http_field cases[] = {
        {"GET / HTTP/1.1\r\nHost: other.example.com\r\n\r\n", " 403 "},
        {"GET / HTTP/1.1\r\nHost: " PLAIN_HOST ":8443\r\n\r\n", " 403 "},
        {"GET https://other.example.com/" PLAIN "\r\n", " 403 "},
        {"GET https://" PLAIN_HOST "@other.example.com/" PLAIN "\r\n", " 403 "},
        {"GET https://" PLAIN_HOST "/ HTTP/1.1\r\nHost: other.example.com\r\n\r\n", " 403 "},
        {"GET @other.example.com/" PLAIN "\r\n", " 400 "},
        {"GET /a#/../private" PLAIN "\r\n", " 400 "},
        {"CONNECT " PLAIN_HOST ":443" PLAIN "\r\n", " 403 "},
        {"GET /a/../private" PLAIN "\r\n", "remove egress.deny[0] from"},
        {"DELETE /" PLAIN "\r\n", " 403 "},
        {"POST /" PLAIN "X-HTTP-Method-Override: DELETE\r\n\r\n", " 403 "},
        {"POST /" PLAIN "X_Method_Override: trace\r\n\r\n", " 403 "},
        {"GET /" PLAIN "Connection: close, authorization\r\n\r\n", " 400 "},
        {"POST /" PLAIN "Content-Length: 5\r\n" CHUNKED, " 400 "},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        start(PLAIN_HOST, "GET /" PLAIN "\r\n");
        rig_send(&rig.guest, span_of_text(cases[i].name));
        guest_gets("");
        upstream_sends(EMPTY_OK);
        upstream_gets("GET /" PLAIN "\r\n");
        assert_local_reply(cases[i].value);
        assert_holds(buffer_text(&rig.audit), "allow GET / allow[0]\ndeny");
    }
}

TEST(a_denial_says_how_to_allow_the_host)
{
    start("example.org", "GET / HTTP/1.1\r\nHost: example.org\r\n\r\n");
    assert_local_reply("`airlock run --allow example.org`");
    assert_audit("deny GET / default\n");
}

TEST(pipelined_requests_go_one_at_a_time)
{
    start(PLAIN_HOST, "HEAD /1" PLAIN "\r\nGET /2" PLAIN "\r\nGET /3" PLAIN CLOSE);
    upstream_gets("HEAD /1" PLAIN "\r\n");
    upstream_sends(OK "Content-Length: 9\r\n\r\n");
    guest_gets(OK "Content-Length: 9\r\n\r\n");
    upstream_gets("GET /2" PLAIN "\r\n");
    upstream_sends("HTTP/1.1 304 Same\r\n" CHUNKED);
    guest_gets("HTTP/1.1 304 Same\r\n\r\n");
    upstream_gets("GET /3" PLAIN CLOSE);
    upstream_sends(EMPTY_OK);
    guest_gets(OK "Content-Length: 0\r\n" CLOSE);
    assert_int_equal(rig.state, RIG_CLOSED);
}

TEST(plain_http_dials_only_for_an_allowed_request_and_carries_no_secret)
{
    rig_start(h1_relay_start, BOUND_HOST, false);
    guest_sends("GET /private" BOUND "\r\n");
    assert_int_equal(rig.flow.upstream_state, UPSTREAM_UNASKED);
    assert_local_reply(" 403 ");

    rig_start(h1_relay_start, BOUND_HOST, false);
    guest_sends("GET /" BOUND "Key: " PLACEHOLDER "\r\n\r\n");
    rig_connect();
    assert_holds(rig_take(&rig.upstream), PLACEHOLDER);

    rig_start(h1_relay_start, BOUND_HOST, false);
    guest_sends("GET /" BOUND "\r\n");
    rig_refuse(502);
    assert_local_reply("\r\n\r\nNo way.\n");
    assert_audit("deny GET / default\n");
}

TEST(chunks_and_trailers_stream_both_ways)
{
    start(PLAIN_HOST, "PUT /" PLAIN "Expect: 100-continue\r\n" CHUNKED);
    upstream_gets("PUT /" PLAIN "Expect: 100-continue\r\n" CHUNKED);
    upstream_sends("HTTP/1.1 100 Continue\r\n\r\n");
    guest_gets("HTTP/1.1 100 Continue\r\n\r\n");
    guest_sends("05;x=y\r\nab");
    upstream_gets("2\r\nab\r\n");
    guest_sends("cde\r\n0\r\nHost: a\r\nSum: 1\r\nAuthorization: a\r\nX-HTTP-Method: a\r\n\r\n");
    upstream_gets("3\r\ncde\r\n0\r\nSum: 1\r\n\r\n");
    upstream_sends(OK CHUNKED "1\r\na\r\n1\r\nb\r\n");
    guest_gets(OK CHUNKED "1\r\na\r\n1\r\nb\r\n");
    upstream_sends("0\r\nSum: 2\r\n\r\n");
    guest_gets("0\r\nSum: 2\r\n\r\n");

    guest_sends("PUT /" PLAIN CHUNKED "1\r\nab\r\n0\r\n\r\n");
    upstream_gets("PUT /" PLAIN CHUNKED "1\r\na\r\n");
    assert_local_reply(" 400 ");
}

TEST(a_body_in_doubt_ends_the_connection)
{
    start(PLAIN_HOST, "PUT /" PLAIN "Content-Length: 4\r\n\r\nab");
    upstream_sends(EMPTY_OK);
    guest_gets(OK "Content-Length: 0\r\n" CLOSE);
    guest_sends("cdGET /" PLAIN "\r\n");
    upstream_gets("PUT /" PLAIN "Content-Length: 4\r\n\r\nabcd");
    assert_int_equal(rig.state, RIG_CLOSED);

    start(PLAIN_HOST, "GET /" PLAIN "Content-Length: 1\r\n\r\n!");
    upstream_gets("GET /" PLAIN "Content-Length: 1\r\n" CLOSE "!");
}

TEST(an_old_client_gets_no_chunks)
{
    start(PLAIN_HOST, "GET / HTTP/1.0\r\n\r\n");
    upstream_gets("GET /" PLAIN CLOSE);
    upstream_sends("HTTP/1.1 103 Hints\r\n\r\n" OK CHUNKED "2\r\nhi\r\n0\r\n\r\n");
    guest_gets(OK CLOSE "hi");
    assert_int_equal(rig.state, RIG_CLOSED);
}

TEST(an_upstream_that_closes_is_not_hidden)
{
    start(PLAIN_HOST, "GET /" PLAIN "\r\n");
    rig_end(&rig.upstream);
    assert_local_reply(" 502 ");

    for (int is_racing = 0; is_racing < 2; is_racing++) {
        start(PLAIN_HOST, "GET /" PLAIN "\r\n");
        upstream_sends(EMPTY_OK);
        if (is_racing)
            guest_sends("GET /" PLAIN "\r\n");
        rig_end(&rig.upstream);
        guest_gets(EMPTY_OK);
        assert_int_equal(rig.state, RIG_CLOSED);
    }

    start(PLAIN_HOST, "GET /" PLAIN "\r\nGET /" PLAIN "\r\n");
    upstream_sends(EMPTY_OK "HTTP/1.1 408 Unasked\r\n\r\n");
    guest_gets(EMPTY_OK);
    upstream_gets("GET /" PLAIN "\r\n");
}

TEST(a_cut_body_never_looks_whole)
{
    start(BOUND_HOST, "GET /" BOUND "\r\n");
    upstream_sends(OK CHUNKED "f\r\n: sk-Zq81xWv7");
    rig_end(&rig.upstream);
    guest_gets(OK CHUNKED "2\r\n: \r\n");
    assert_int_equal(rig.state, RIG_CLOSED);

    for (int ending = 0; ending < 3; ending++) {
        start(PLAIN_HOST, "GET /" PLAIN "\r\n");
        upstream_sends(OK "\r\nsome");
        rig.upstream.was_cut = ending > 0;
        rig.upstream.failure = ending == 2 ? "reset" : NULL;
        rig_end(&rig.upstream);
        guest_gets(OK CLOSE "some");
        assert_int_equal(rig.guest.is_finished_abruptly, ending == 1);
        assert_int_equal(rig.state, ending == 2 ? RIG_ABORTED : RIG_CLOSED);
    }
}

TEST(a_guest_that_leaves_ends_an_endless_answer)
{
    start(PLAIN_HOST, "GET /" PLAIN "\r\n");
    upstream_sends(OK CHUNKED);
    assert_false(rig.upstream.is_finished);
    rig_end(&rig.guest);
    assert_true(rig.upstream.is_finished);
}

TEST(secrets_go_out_and_never_come_back)
{
    start(BOUND_HOST, "GET /" BOUND "Accept-Encoding: gzip\r\nKey: " PLACEHOLDER "\r\n\r\n");
    upstream_gets("GET /" BOUND "Key: " SECRET "\r\nAccept-Encoding: identity\r\n\r\n");
    upstream_sends("HTTP/1.1 103 Hints\r\nLink: " SECRET "\r\n\r\nHTTP/1.1 200 " SECRET
                   "\r\n" SECRET ": " SECRET "\r\n" CHUNKED "3\r\n:\n\n\r\n");
    guest_gets("HTTP/1.1 103 Hints\r\nLink: " MASKED "\r\n\r\nHTTP/1.1 200 " MASKED "\r\n" MASKED
               ": " MASKED "\r\n" CHUNKED "3\r\n:\n\n\r\n");
    upstream_sends("5\r\nsk-Zq\r\nb\r\n81xWv7Lp30\n\r\n0\r\nEcho: " SECRET "\r\n\r\n");
    guest_gets("10\r\n" MASKED "\n\r\n0\r\nEcho: " MASKED "\r\n\r\n");
    assert_audit("allow GET / allow[0]\ninject GET / placeholder demo\nscrub GET / demo\n");

    guest_sends("TRACE /" BOUND "Key: " PLACEHOLDER "\r\n\r\n");
    assert_holds(rig_take(&rig.upstream), PLACEHOLDER);
}

TEST(an_override_cannot_borrow_the_credential_of_another_method)
{
    start(BOUND_HOST, "POST /billing" BOUND "X-HTTP-Method-Override: POST\r\n\r\n");
    assert_holds(rig_take(&rig.upstream), "x-key: " SECRET);
    start(BOUND_HOST, "POST /billing" BOUND "X-HTTP-Method-Override: PUT\r\n\r\n");
    upstream_gets("");
    assert_local_reply(" 403 ");
}

TEST(compression_is_undone_at_the_pace_of_the_guest)
{
    AUTO_BUFFER struct buffer plain = {0};
    AUTO_BUFFER struct buffer coded = {0};
    AUTO_BUFFER struct buffer got = {0};

    append_repeated(&plain, ' ', MIB(2) - 5);
    buffer_append_span(&plain, LITERAL(SECRET));
    append_deflated(&coded, buffer_span(&plain));
    start(BOUND_HOST, "GET / HTTP/1.0\r\n\r\n");
    buffer_printf(&rig.upstream.input,
                  OK "Content-Encoding: deflate\r\nContent-Length: %zu\r\n\r\n", coded.length);
    rig_pump();
    guest_gets(OK CLOSE);
    rig_send(&rig.upstream, buffer_span(&coded));
    while (rig.guest.output.length > 0) {
        assert_in_range(rig.guest.output.length, 1, 2 * ENDPOINT_OUTPUT_MAX);
        buffer_printf(&got, "%s", rig_take(&rig.guest));
    }
    assert_int_equal(got.length, plain.length);
    assert_string_equal(buffer_text(&got) + MIB(2) - 5, MASKED);
    assert_int_equal(rig.state, RIG_CLOSED);
}

TEST(what_cannot_be_scrubbed_is_refused)
{
    static const char *const cases[] = {
        OK "Content-Encoding: compress\r\n\r\n",
        OK "Content-Encoding: gzip\r\nContent-Encoding: gzip\r\n\r\n",
        OK "Content-Encoding: compress\r\nConnection: content-encoding\r\n\r\n",
        OK "Content-Type: application/grpc-web-text\r\nGrpc-Encoding: gzip\r\n\r\n",
        SWITCHING UPGRADE "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n",
        SECRET "\r\n\r\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        start(BOUND_HOST, "GET /" BOUND UPGRADE KEY "\r\n");
        rig_send(&rig.upstream, span_of_text(cases[i]));
        assert_local_reply(" 502 ");
    }
}

TEST(only_a_real_handshake_opens_a_tunnel)
{
    start(PLAIN_HOST, "GET /" PLAIN UPGRADE KEY "\r\nearly");
    upstream_gets("GET /" PLAIN KEY UPGRADE "\r\n");
    upstream_sends(SWITCHING UPGRADE "\r\nframes");
    guest_gets(SWITCHING UPGRADE "\r\n");
    assert_int_equal(rig.state, RIG_TUNNELLING);
    assert_span_equal(endpoint_input(&rig.upstream), LITERAL("frames"));
    assert_true(rig_reconfigure("/other"));
    assert_false(rig_reconfigure("/"));

    start(PLAIN_HOST, "GET /" PLAIN KEY "\r\n");
    upstream_sends(SWITCHING UPGRADE "\r\n");
    assert_local_reply(" 502 ");

    start(PLAIN_HOST, "GET /" PLAIN UPGRADE "Sec-WebSocket-Key: other\r\n\r\n");
    upstream_sends(SWITCHING UPGRADE "\r\n");
    assert_local_reply(" 502 ");

    start(PLAIN_HOST, "GET /" PLAIN UPGRADE KEY "\r\nGET /private" PLAIN "\r\n");
    upstream_sends(EMPTY_OK);
    upstream_gets("GET /" PLAIN KEY UPGRADE "\r\n");
    assert_local_reply(" 403 ");
}

static void start_stream(const char *host, const char *request)
{
    start(host, request);
    rig_take(&rig.upstream);
    upstream_sends(OK CLOSE);
    rig_take(&rig.guest);
}

TEST(a_stream_outlives_a_rotation_for_as_long_as_its_value_is_scrubbed)
{
    char value[32];
    int rotations = 0;

    start_stream(BOUND_HOST, "GET /" BOUND "Key: " PLACEHOLDER "\r\n\r\n");
    do {
        upstream_sends(SECRET "\n");
        guest_gets(MASKED "\n");
        text_format(value, sizeof(value), "v%d-x", rotations++);
    } while (rig_change_secret(value, BOUND_HOST));
    assert_int_equal(rotations, SCRUB_VALUES_MAX);
}

TEST(a_stream_outlives_its_secret_and_is_still_scrubbed)
{
    start_stream(BOUND_HOST, "GET /" BOUND "Key: " PLACEHOLDER "\r\n\r\n");
    assert_true(rig_change_secret(SECRET, PLAIN_HOST));
    assert_true(rig_change_secret(NULL, PLAIN_HOST));
    upstream_sends(SECRET "\n");
    guest_gets(MASKED "\n");
}

TEST(an_unscrubbed_stream_ends_when_its_host_gets_a_secret)
{
    start_stream(PLAIN_HOST, "GET /" PLAIN "\r\n");
    assert_true(rig_change_secret("another-value", BOUND_HOST));
    assert_false(rig_change_secret(SECRET, PLAIN_HOST));

    start(PLAIN_HOST, "GET /" PLAIN "\r\n");
    assert_true(rig_change_secret(SECRET, PLAIN_HOST));
    upstream_sends(OK CLOSE SECRET "\n");
    assert_holds(rig_take(&rig.guest), MASKED);
}

TEST(websocket_messages_are_scrubbed_however_they_are_cut)
{
    struct span frames = LITERAL("\x01\x06<sk-Zq\x89\x0f" SECRET "\x80\x0b"
                                 "81xWv7Lp30>\x82\x02sk\x81\x00");

    for (size_t size = 1; size <= frames.length; size++) {
        struct websocket_decoder decoder = {.sender = WEBSOCKET_SERVER, .message_max = 100};
        AUTO_BUFFER struct buffer got = {0};
        struct websocket_message message;
        struct http_fault fault;
        struct span piece;

        start(BOUND_HOST, "GET /" BOUND UPGRADE KEY "Sec-WebSocket-Extensions: a\r\n\r\nearly");
        upstream_sends(SWITCHING UPGRADE "\r\n");
        guest_gets(SWITCHING UPGRADE "\r\n");
        upstream_gets("GET /" BOUND KEY "Accept-Encoding: identity\r\n" UPGRADE "\r\nearly");
        for (struct span rest = frames;
             rest.length > 0 && span_take(&rest, LESSER(size, rest.length), &piece);)
            rig_send(&rig.upstream, piece);
        for (struct span sent = buffer_span(&rig.guest.output);
             websocket_decode(&decoder, &sent, &message, &fault) == HTTP_PARSE_DONE;)
            buffer_printf(&got, "%d:%.*s ", message.opcode, (int)message.payload.length,
                          message.payload.data);
        assert_string_equal(buffer_text(&got), "9:" MASKED " 1:<" MASKED "> 2:sk 1: ");
        websocket_decoder_release(&decoder);
    }
    upstream_sends("\xc1\x01!");
    assert_int_equal(rig.state, RIG_CLOSED);
}

TEST(an_upload_waits_for_the_upstream)
{
    start(PLAIN_HOST, "PUT /" PLAIN "Content-Length: 9999999\r\n\r\n");
    append_repeated(&rig.guest.input, 'a', ENDPOINT_OUTPUT_MAX);
    rig_pump();
    guest_sends("more");
    assert_span_equal(endpoint_input(&rig.guest), LITERAL("more"));
    rig_take(&rig.upstream);
    upstream_gets("more");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_written_anew_without_what_could_reroute_it),
        cmocka_unit_test(refused_requests_never_leave_even_behind_an_allowed_one),
        cmocka_unit_test(a_denial_says_how_to_allow_the_host),
        cmocka_unit_test(pipelined_requests_go_one_at_a_time),
        cmocka_unit_test(plain_http_dials_only_for_an_allowed_request_and_carries_no_secret),
        cmocka_unit_test(chunks_and_trailers_stream_both_ways),
        cmocka_unit_test(a_body_in_doubt_ends_the_connection),
        cmocka_unit_test(an_old_client_gets_no_chunks),
        cmocka_unit_test(an_upstream_that_closes_is_not_hidden),
        cmocka_unit_test(a_cut_body_never_looks_whole),
        cmocka_unit_test(a_guest_that_leaves_ends_an_endless_answer),
        cmocka_unit_test(secrets_go_out_and_never_come_back),
        cmocka_unit_test(an_override_cannot_borrow_the_credential_of_another_method),
        cmocka_unit_test(compression_is_undone_at_the_pace_of_the_guest),
        cmocka_unit_test(what_cannot_be_scrubbed_is_refused),
        cmocka_unit_test(only_a_real_handshake_opens_a_tunnel),
        cmocka_unit_test(a_stream_outlives_a_rotation_for_as_long_as_its_value_is_scrubbed),
        cmocka_unit_test(a_stream_outlives_its_secret_and_is_still_scrubbed),
        cmocka_unit_test(an_unscrubbed_stream_ends_when_its_host_gets_a_secret),
        cmocka_unit_test(websocket_messages_are_scrubbed_however_they_are_cut),
        cmocka_unit_test(an_upload_waits_for_the_upstream),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    rig_stop();
    return failures;
}
