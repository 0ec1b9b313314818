/* nghttp2 plays the guest and the upstream. Fields are written as lines of "name value". */
#include "relay_checks.h"

#include <endian.h>

#include "base/memory.h"
#include "gateway/h2.h"

#define TO(host, method, path)                                                                     \
    ":method " method "\n:scheme https\n:authority " host "\n:path " path "\n"
#define GET(path) TO(PLAIN_HOST, "GET", path)
#define POST TO(PLAIN_HOST, "POST", "/")
#define CALL TO(BOUND_HOST, "POST", "/call") GRPC
#define GRPC "content-type application/grpc\n"
#define OK ":status 200\n"
#define STREAMS 4

struct body {
    struct buffer unsent;
    bool has_ended;
    const char *trailers;
    struct buffer received;
    bool is_stalled;
};

static struct peer {
    nghttp2_session *session;
    struct endpoint *endpoint;
    struct buffer log;
    struct body bodies[STREAMS];
} guest, upstream;

struct lines {
    nghttp2_nv fields[H2_FIELDS_MAX + 8];
    size_t count;
};

static struct lines split(const char *text)
{
    struct lines lines = {0};
    struct span rest = span_of_text(text);
    struct span name;
    struct span value;

    while (span_take_until(&rest, ' ', &name) && span_take_until(&rest, '\n', &value))
        lines.fields[lines.count++] =
            (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length};
    return lines;
}

static struct body *body_of(struct peer *peer, int32_t id)
{
    return &peer->bodies[id / 2 % STREAMS];
}

static ssize_t provide(nghttp2_session *session, int32_t id, uint8_t *room, size_t size,
                       uint32_t *flags, UNUSED nghttp2_data_source *source, void *peer)
{
    struct body *body = body_of(peer, id);

    size = LESSER(size, body->unsent.length);
    memcpy(room, buffer_span(&body->unsent).data, size);
    buffer_consume(&body->unsent, size);
    if (body->unsent.length > 0 || !body->has_ended)
        return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (body->trailers) {
        struct lines lines = split(body->trailers);

        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_submit_trailer(session, id, lines.fields, lines.count);
    }
    return (ssize_t)size;
}

static const nghttp2_data_provider provider = {.read_callback = provide};

static int on_header(UNUSED nghttp2_session *session, UNUSED const nghttp2_frame *frame,
                     const uint8_t *name, UNUSED size_t name_length, const uint8_t *value,
                     UNUSED size_t value_length, uint8_t flags, void *peer)
{
    buffer_printf(&((struct peer *)peer)->log, "%s %s%s\n", name, value,
                  flags & NGHTTP2_NV_FLAG_NO_INDEX ? " (never indexed)" : "");
    return 0;
}

static int on_data(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *peer)
{
    struct body *body = body_of(peer, id);

    buffer_append(&body->received, data, length);
    return body->is_stalled ? nghttp2_session_consume_connection(session, length)
                            : nghttp2_session_consume(session, id, length);
}

static int on_frame(UNUSED nghttp2_session *session, const nghttp2_frame *frame, void *peer)
{
    struct buffer *log = &((struct peer *)peer)->log;

    if (frame->hd.type == NGHTTP2_RST_STREAM)
        buffer_printf(log, "<reset %d %s>", frame->hd.stream_id,
                      nghttp2_http2_strerror(frame->rst_stream.error_code));
    else if (frame->hd.type == NGHTTP2_GOAWAY)
        buffer_printf(log, "<goaway %s>", nghttp2_http2_strerror(frame->goaway.error_code));
    else if (frame->hd.type <= NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        buffer_printf(log, "<end %d>", frame->hd.stream_id);
    return 0;
}

static void release_peer(struct peer *peer)
{
    nghttp2_session_del(peer->session);
    buffer_release(&peer->log);
    for (size_t i = 0; i < STREAMS; i++) {
        buffer_release(&peer->bodies[i].unsent);
        buffer_release(&peer->bodies[i].received);
    }
}

static void start_peer(struct peer *peer, struct endpoint *endpoint)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;

    release_peer(peer);
    *peer = (struct peer){.endpoint = endpoint};
    CHECK(nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
    CHECK((peer == &guest ? nghttp2_session_client_new2 : nghttp2_session_server_new2)(
              &peer->session, callbacks, peer, options) == 0);
    nghttp2_submit_settings(peer->session, NGHTTP2_FLAG_NONE, NULL, 0);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
}

static void start(const char *host, bool is_tls)
{
    rig_start(h2_relay_start, host, is_tls);
    start_peer(&guest, &rig.guest);
    start_peer(&upstream, &rig.upstream);
}

static bool exchange(struct peer *peer)
{
    bool has_moved = peer->endpoint->output.length > 0;
    const uint8_t *bytes;

    rig_take(peer->endpoint);
    assert_true(nghttp2_session_mem_recv(peer->session, buffer_span(&rig.taken).data,
                                         rig.taken.length) >= 0);
    for (ssize_t size; (size = nghttp2_session_mem_send(peer->session, &bytes)) > 0;
         has_moved = true)
        buffer_append(&peer->endpoint->input, bytes, (size_t)size);
    rig_pump();
    return has_moved;
}

static void settle(void)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = exchange(&guest);
        if (rig.flow.upstream)
            has_moved |= exchange(&upstream);
        has_moved |= rig.guest.output.length + rig.upstream.output.length > 0;
    }
}

static int32_t ask(const char *head, bool has_body)
{
    struct lines lines = split(head);
    int32_t id = nghttp2_submit_request(guest.session, NULL, lines.fields, lines.count,
                                        has_body ? &provider : NULL, NULL);

    settle();
    return id;
}

static void answer(int32_t id, const char *head, bool has_body)
{
    struct lines lines = split(head);

    nghttp2_submit_response(upstream.session, id, lines.fields, lines.count,
                            has_body ? &provider : NULL);
    settle();
}

static void send_data(struct peer *peer, int32_t id, struct span data)
{
    buffer_append_span(&body_of(peer, id)->unsent, data);
    nghttp2_session_resume_data(peer->session, id);
    settle();
}

static void send_end(struct peer *peer, int32_t id, const char *trailers)
{
    body_of(peer, id)->has_ended = true;
    body_of(peer, id)->trailers = trailers;
    send_data(peer, id, LITERAL(""));
}

static void send_reset(struct peer *peer, int32_t id, uint32_t code)
{
    nghttp2_submit_rst_stream(peer->session, NGHTTP2_FLAG_NONE, id, code);
    settle();
}

#define assert_log(peer, text)                                                                     \
    (assert_string_equal(buffer_text(&(peer).log), text), buffer_clear(&(peer).log))
#define assert_logged(peer, part)                                                                  \
    (assert_holds(buffer_text(&(peer).log), part), buffer_clear(&(peer).log))
#define received(peer, id) (&body_of(&(peer), id)->received)

TEST(a_call_streams_both_ways_with_trailers)
{
    start(PLAIN_HOST, true);
    ask(POST "te trailers\nx-forwarded-host other\nhost " PLAIN_HOST "\n", true);
    assert_log(upstream, POST "te trailers\n");
    struct lines interim = split(":status 100\n");
    nghttp2_submit_headers(upstream.session, NGHTTP2_FLAG_NONE, 1, NULL, interim.fields, 1, NULL);
    answer(1, OK, true);
    assert_log(guest, ":status 100\n" OK);
    send_data(&guest, 1, LITERAL("ping"));
    assert_string_equal(buffer_text(received(upstream, 1)), "ping");
    send_data(&upstream, 1, LITERAL("pong"));
    assert_string_equal(buffer_text(received(guest, 1)), "pong");
    send_end(&guest, 1, "sum 1\nx-original-url /private\n");
    assert_log(upstream, "sum 1\n<end 1>");
    send_end(&upstream, 1, "grpc-status 0\n");
    assert_log(guest, "grpc-status 0\n<end 1>");
    assert_string_equal(buffer_text(&rig.audit), "allow POST / allow[0]\n");
}

TEST(each_stream_is_judged_and_a_refusal_spares_the_others)
{
    static const struct http_field cases[] = {
        {TO("other.example.com", "GET", "/"), ":status 403\nx-airlock-gateway denied\n"},
        {TO(PLAIN_HOST ":444", "GET", "/"), ":status 403\n"},
        {GET("/") "host other.example.com\n", ":status 403\n"},
        {GET("/%70rivate"), ":status 403\n"},
        {":method CONNECT\n:authority " PLAIN_HOST ":443\n", ":status 403\n"},
        {GET("https://other.example.com/"), "PROTOCOL_ERROR"},
        {GET("/") "transfer-encoding chunked\n", "PROTOCOL_ERROR"},
        {GET("/private") GRPC, "grpc-status 7\ngrpc-message Airlock%20blocked"},
    };

    start(PLAIN_HOST, true);
    ask(GET("/"), false);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        ask(cases[i].name, false);
        assert_logged(guest, cases[i].value);
    }
    assert_holds(buffer_text(received(guest, 3)), "other.example.com");
    assert_log(upstream, GET("/") "<end 1>");
    assert_true(rig_reconfigure("/other"));
    answer(1, OK, true);
    assert_log(guest, OK);
    assert_false(rig_reconfigure("/"));
}

TEST(an_unscrubbed_stream_ends_when_its_host_gets_a_secret)
{
    start(PLAIN_HOST, true);
    ask(GET("/"), false);
    answer(1, OK, true);
    assert_true(rig_change_secret("another-value", BOUND_HOST));
    assert_false(rig_change_secret(SECRET, PLAIN_HOST));
}

TEST(a_refused_upload_is_drained)
{
    start(PLAIN_HOST, true);
    append_repeated(&body_of(&guest, 1)->unsent, 'a', MIB(1));
    ask(TO(PLAIN_HOST, "POST", "/private"), true);
    assert_logged(guest, ":status 403\n");
    assert_int_equal(body_of(&guest, 1)->unsent.length, 0);
    assert_log(upstream, "");
}

TEST(it_works_without_an_upstream)
{
    start(PLAIN_HOST, false);
    rig_refuse(403);
    settle();
    assert_log(guest, "");
    ask(GET("/"), false);
    assert_logged(guest, "<end 1><goaway NO_ERROR>");
    assert_string_equal(buffer_text(received(guest, 1)), "No way.\n");
    assert_int_equal(rig.state, RIG_CLOSED);

    start(PLAIN_HOST, false);
    ask(GET("/") GRPC, false);
    rig_refuse(502);
    settle();
    assert_logged(guest, "grpc-status 14\n");
}

TEST(a_body_waits_for_the_dial_of_a_cleartext_flow)
{
    start(PLAIN_HOST, false);
    ask(POST, true);
    send_data(&guest, 1, LITERAL("early"));
    send_end(&guest, 1, NULL);
    rig_connect();
    settle();
    assert_logged(upstream, ":scheme http\n");
    assert_string_equal(buffer_text(received(upstream, 1)), "early");
}

TEST(a_stalled_stream_holds_back_its_sender_and_no_other)
{
    const size_t size = 3 * H2_WINDOW_MAX;

    for (int is_upload = 0; is_upload < 2; is_upload++) {
        struct peer *from = is_upload ? &guest : &upstream;
        struct peer *to = is_upload ? &upstream : &guest;

        start(PLAIN_HOST, true);
        body_of(to, 1)->is_stalled = true;
        for (int32_t id = 1; id <= 3; id += 2) {
            answer(ask(POST, true), OK, true);
            append_repeated(&body_of(from, id)->unsent, 'a', size);
            send_end(from, id, NULL);
        }
        assert_int_equal(received(*to, 3)->length, size);
        assert_in_range(size - body_of(from, 1)->unsent.length, 1, 3 * H2_WINDOW_MIN);
        body_of(to, 1)->is_stalled = false;
        nghttp2_session_consume_stream(to->session, 1, received(*to, 1)->length);
        settle();
        assert_int_equal(received(*to, 1)->length, size);
        assert_logged(*to, "<end 3><end 1>");
    }
}

TEST(resets_pass_both_ways)
{
    start(PLAIN_HOST, true);
    send_reset(&guest, ask(GET("/"), false), NGHTTP2_CANCEL);
    assert_logged(upstream, "<reset 1 CANCEL>");
    send_reset(&upstream, ask(GET("/"), false), NGHTTP2_REFUSED_STREAM);
    assert_log(guest, "<reset 3 REFUSED_STREAM>");
    answer(ask(GET("/"), false), OK, true);
    send_reset(&upstream, 5, NGHTTP2_NO_ERROR);
    assert_log(guest, OK "<reset 5 INTERNAL_ERROR>");
    answer(ask(POST, true), ":status 413\n", false);
    send_reset(&upstream, 7, NGHTTP2_NO_ERROR);
    assert_log(guest, ":status 413\n<end 7>");
    append_repeated(&body_of(&guest, 7)->unsent, 'a', MIB(1));
    send_end(&guest, 7, NULL);
    assert_int_equal(body_of(&guest, 7)->unsent.length, 0);
}

TEST(goaway_lets_started_streams_finish)
{
    start(PLAIN_HOST, true);
    answer(ask(GET("/"), false), OK, true);
    ask(GET("/"), false);
    nghttp2_submit_goaway(upstream.session, NGHTTP2_FLAG_NONE, 1, NGHTTP2_NO_ERROR, NULL, 0);
    settle();
    assert_log(guest, OK "<reset 3 REFUSED_STREAM><goaway NO_ERROR>");
    send_end(&upstream, 1, NULL);
    assert_log(guest, "<end 1>");
    assert_int_equal(rig.state, RIG_CLOSED);

    start(PLAIN_HOST, true);
    settle();
    nghttp2_session_terminate_session(guest.session, NGHTTP2_NO_ERROR);
    settle();
    assert_log(upstream, "<goaway NO_ERROR>");
}

TEST(a_lost_upstream_takes_only_what_it_had_not_sent)
{
    start(PLAIN_HOST, true);
    body_of(&guest, 1)->is_stalled = true;
    answer(ask(GET("/"), false), OK, true);
    append_repeated(&body_of(&upstream, 1)->unsent, 'a', KIB(80));
    send_end(&upstream, 1, NULL);
    answer(ask(GET("/"), false), OK, true);
    ask(GET("/"), false);
    rig_end(&rig.upstream);
    settle();
    assert_holds(buffer_text(&guest.log), "<reset 3 INTERNAL_ERROR>");
    assert_logged(guest, ":status 502\n");
    nghttp2_session_consume_stream(guest.session, 1, received(guest, 1)->length);
    settle();
    assert_log(guest, "<end 1>");
    assert_int_equal(received(guest, 1)->length, KIB(80));
    assert_int_equal(rig.state, RIG_CLOSED);

    start(PLAIN_HOST, true);
    rig_send(&rig.upstream, LITERAL("HTTP/1.1 400 Bad Request\r\n\r\n"));
    ask(GET("/"), false);
    assert_logged(guest, ":status 502\n");
}

TEST(requests_wait_for_a_place_upstream)
{
    start(PLAIN_HOST, true);
    nghttp2_submit_settings(upstream.session, NGHTTP2_FLAG_NONE,
                            &(nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 1},
                            1);
    ask(GET("/1"), false);
    ask(GET("/2"), false);
    assert_log(upstream, GET("/1") "<end 1>");
    answer(1, OK, false);
    assert_log(upstream, GET("/2") "<end 3>");
}

TEST(floods_and_large_heads_are_refused)
{
    AUTO_BUFFER struct buffer head = {0};

    start(PLAIN_HOST, true);
    buffer_printf(&head, "%s", GET("/"));
    for (size_t i = 0; i < H2_FIELDS_MAX; i++)
        buffer_printf(&head, "a b\n");
    ask(buffer_text(&head), false);
    assert_logged(guest, ":status 431\n");

    for (int is_ping = 0; is_ping < 2; is_ping++) {
        start(PLAIN_HOST, true);
        for (int i = 0; i < 100000 && rig.state == RIG_RELAYING; i++) {
            if (is_ping)
                nghttp2_submit_ping(guest.session, NGHTTP2_FLAG_NONE, NULL);
            else
                send_reset(&guest, ask(GET("/"), false), NGHTTP2_CANCEL);
            settle();
        }
        assert_logged(guest, "<goaway ENHANCE_YOUR_CALM>");
    }
}

TEST(a_client_may_cancel_every_call_that_was_answered)
{
    start(PLAIN_HOST, true);
    for (int i = 0; i < 1500; i++) {
        int32_t id = ask(GET("/"), false);

        answer(id, OK, true);
        send_reset(&guest, id, NGHTTP2_CANCEL);
    }
    assert_int_equal(rig.state, RIG_RELAYING);
}

TEST(secrets_are_never_indexed_and_never_come_back)
{
    start(BOUND_HOST, true);
    ask(TO(BOUND_HOST, "GET", "/") "key " PLACEHOLDER "\n", false);
    assert_logged(upstream, "key " SECRET " (never indexed)\n");
    answer(1, OK "echo " SECRET "\n", true);
    send_data(&upstream, 1, LITERAL("<sk-Zq81"));
    send_data(&upstream, 1, LITERAL("xWv7Lp30>sk"));
    send_end(&upstream, 1, "echo " SECRET "\n");
    assert_log(guest, OK "echo " MASKED "\necho " MASKED "\n<end 1>");
    assert_string_equal(buffer_text(received(guest, 1)), "<" MASKED ">sk");

    answer(ask(TO(BOUND_HOST, "GET", "/"), false), OK "content-encoding compress\n", true);
    assert_logged(guest, ":status 502\n");
    assert_logged(upstream, "<reset 3 CANCEL>");
}

static void send_compressed_message(struct span plain)
{
    AUTO_BUFFER struct buffer coded = {0};
    struct buffer *unsent = &body_of(&upstream, 1)->unsent;

    append_deflated(&coded, plain);
    buffer_append_u8(unsent, 1);
    buffer_append_u32(unsent, htobe32((uint32_t)coded.length));
    send_data(&upstream, 1, buffer_span(&coded));
}

TEST(grpc_messages_are_decompressed_and_never_held)
{
    AUTO_BUFFER struct buffer large = {0};

    start(BOUND_HOST, true);
    ask(CALL "grpc-accept-encoding deflate\n", true);
    assert_log(upstream, CALL "accept-encoding identity\n");
    answer(1, OK GRPC "grpc-encoding deflate\n", true);
    assert_log(guest, OK GRPC);
    send_compressed_message(LITERAL(SECRET "!"));
    send_data(&upstream, 1, LITERAL("\0\0\0\0\1s"));
    assert_span_equal(buffer_span(received(guest, 1)),
                      LITERAL("\0\0\0\0\x10" MASKED "!\0\0\0\0\1s"));

    buffer_clear(received(guest, 1));
    append_repeated(&large, ' ', MIB(4));
    send_compressed_message(buffer_span(&large));
    assert_int_equal(received(guest, 1)->length, 5 + MIB(4));
    append_repeated(&large, ' ', 1);
    send_compressed_message(buffer_span(&large));
    assert_log(guest, "<reset 1 INTERNAL_ERROR>");

    start(BOUND_HOST, true);
    answer(ask(CALL, true), OK GRPC, true);
    send_compressed_message(LITERAL(SECRET));
    assert_log(guest, OK GRPC "<reset 1 INTERNAL_ERROR>");
    assert_int_equal(received(guest, 1)->length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_streams_both_ways_with_trailers),
        cmocka_unit_test(each_stream_is_judged_and_a_refusal_spares_the_others),
        cmocka_unit_test(an_unscrubbed_stream_ends_when_its_host_gets_a_secret),
        cmocka_unit_test(a_refused_upload_is_drained),
        cmocka_unit_test(it_works_without_an_upstream),
        cmocka_unit_test(a_body_waits_for_the_dial_of_a_cleartext_flow),
        cmocka_unit_test(a_stalled_stream_holds_back_its_sender_and_no_other),
        cmocka_unit_test(resets_pass_both_ways),
        cmocka_unit_test(goaway_lets_started_streams_finish),
        cmocka_unit_test(a_lost_upstream_takes_only_what_it_had_not_sent),
        cmocka_unit_test(requests_wait_for_a_place_upstream),
        cmocka_unit_test(floods_and_large_heads_are_refused),
        cmocka_unit_test(a_client_may_cancel_every_call_that_was_answered),
        cmocka_unit_test(secrets_are_never_indexed_and_never_come_back),
        cmocka_unit_test(grpc_messages_are_decompressed_and_never_held),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    rig_stop();
    release_peer(&guest);
    release_peer(&upstream);
    return failures;
}
