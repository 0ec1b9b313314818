#include "seeded.h"

#include "base/memory.h"
#include "http/body.h"
#include "http/frame.h"
#include "http/target.h"

#define START "POST / HTTP/1.1\r\nHost: example.com\r\n"
#define ACCEPTED 0
#define INCOMPLETE (-1)

static int verdict(enum http_parse result, const struct http_fault *fault)
{
    if (result == HTTP_PARSE_FAILED)
        return fault->status;
    return result == HTTP_PARSE_DONE ? ACCEPTED : INCOMPLETE;
}

static int judge_head(struct span input)
{
    struct http_head head = {0};
    struct http_fault fault;
    int result = verdict(http_head_parse(&head, &input, &fault), &fault);

    http_head_release(&head);
    return result;
}

TEST(a_head_is_taken_whole_and_no_further)
{
    struct span input = LITERAL("\r\nPUT /a?b HTTP/1.1\r\nhOsT:example.com:80 \t\r\nEmpty:\r\n"
                                "Accept: text/html , Text/Event-Stream ;q=1\r\naccept: ,x/y\r\n"
                                "Content-Length: 007\r\nExpect: 100-Continue\r\n\r\ncontent");
    struct http_head head = {0};
    struct http_fault fault;

    assert_int_equal(http_head_parse(&head, &input, &fault), HTTP_PARSE_DONE);
    assert_span_equal(input, LITERAL("content"));
    assert_string_equal(head.method, "PUT");
    assert_string_equal(head.target, "/a?b");
    assert_string_equal(http_head_field(&head, "Host"), "example.com:80");
    assert_string_equal(http_head_field(&head, "empty"), "");
    assert_null(http_head_field(&head, "Absent"));
    assert_true(http_head_lists(&head, "Accept", "text/event-stream"));
    assert_true(http_head_lists(&head, "Accept", "x/y"));
    assert_false(http_head_lists(&head, "Accept", "text"));
    assert_int_equal(head.content_length, 7);
    assert_true(head.keeps_alive && head.expects_continue && !head.is_chunked);
    http_head_release(&head);
}

TEST(ambiguous_heads_are_refused)
{
    static const struct {
        const char *text;
        int verdict;
    } cases[] = {
        {START "Transfer-Encoding: Chunked\r\n\r\n", ACCEPTED},
        {"GET / HTTP/1.0\r\n\r\n", ACCEPTED},
        {START "Content-Length: 1\r\n\r", INCOMPLETE},
        {START "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
        {START "Content-Length: 1\r\ncontent-length: 1\r\n\r\n", 400},
        {START "Content-Length: 1, 1\r\n\r\n", 400},
        {START "Content-Length: +1\r\n\r\n", 400},
        {START "Content-Length: 0x1\r\n\r\n", 400},
        {START "Content-Length:\r\n\r\n", 400},
        {START "Content-Length: 9223372036854775808\r\n\r\n", 400},
        {START "Content-Length : 1\r\n\r\n", 400},
        {START "Transfer-Encoding: gzip, chunked\r\n\r\n", 400},
        {START "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
        {START "Transfer-Encoding: \vchunked\r\n\r\n", 400},
        {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
        {START "A: b\r\n c\r\n\r\n", 400},
        {START "A: b\nC: d\r\n\r\n", 400},
        {START "A: b\rC: d\r\n\r\n", 400},
        {START ": b\r\n\r\n", 400},
        {START "A\r\n\r\n", 400},
        {START "Host: example.com\r\n\r\n", 400},
        {START "Expect: more\r\n\r\n", 417},
        {"GET / HTTP/1.1\r\n\r\n", 400},
        {"GET / HTTP/1.1\r\nHost: a@b\r\n\r\n", 400},
        {"GET  / HTTP/1.0\r\n\r\n", 400},
        {"GET / HTTP/1.0 \r\n\r\n", 400},
        {"GET /\tx HTTP/1.0\r\n\r\n", 400},
        {"GET / http/1.0\r\n\r\n", 400},
        {"GET /\r\n\r\n", 400},
        {"\r\n\r\n", 400},
        {"PRI * HTTP/2.0\r\n\r\n", 505},
        {"\x16\x03\x01", 400},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (judge_head(span_of_text(cases[i].text)) != cases[i].verdict)
            fail_msg("case %zu: %s", i, cases[i].text);
    }
    assert_int_equal(judge_head(LITERAL(START "A: \0\r\n\r\n")), 400);
}

static int judge_padded_head(size_t field_count, size_t line_size)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "GET / HTTP/1.0\r\n");
    for (size_t i = 0; i < field_count; i++)
        buffer_printf(&text, "A:%*s\r\n", (int)(line_size - strlen("A:\r\n")), "");
    buffer_printf(&text, "\r\n");
    return judge_head(buffer_span(&text));
}

TEST(a_head_has_limits)
{
    AUTO_FREE char *endless = xprintf("GET /%0*d", (int)HTTP_LINE_MAX, 0);

    assert_int_equal(judge_padded_head(HTTP_FIELDS_MAX, 10), ACCEPTED);
    assert_int_equal(judge_padded_head(HTTP_FIELDS_MAX + 1, 10), 431);
    assert_int_equal(judge_padded_head(3, HTTP_LINE_MAX), ACCEPTED);
    assert_int_equal(judge_padded_head(1, HTTP_LINE_MAX + 1), 431);
    assert_int_equal(judge_padded_head(HTTP_HEAD_MAX / HTTP_LINE_MAX, HTTP_LINE_MAX), 431);
    assert_int_equal(judge_head(span_of_text(endless)), 414);
}

/* Feeds the decoder at most `step` new bytes at a time. */
static int decode_chunks(struct span stream, size_t step, struct buffer *decoded)
{
    enum http_parse result = HTTP_PARSE_MORE;
    struct span input = span_of(stream.data, 0);
    struct span content = {0};
    struct http_fault fault;
    struct http_body body;

    http_body_start(&body, &(struct http_head){.is_chunked = true});
    while (result == HTTP_PARSE_MORE) {
        size_t unseen = (size_t)(stream.data + stream.length - input.data) - input.length;

        if (unseen == 0 && content.length == 0)
            break;
        input.length += LESSER(unseen, step);
        result = http_body_decode(&body, &input, &content, &fault);
        buffer_append_span(decoded, content);
    }
    return verdict(result, &fault);
}

TEST(chunks_survive_any_cutting)
{
    static uint8_t bytes[20000];
    uint64_t seed = 1;

    for (int round = 0; round < 300; round++) {
        AUTO_BUFFER struct buffer encoded = {0};
        AUTO_BUFFER struct buffer decoded = {0};
        struct span original = span_of(bytes, seeded_size(&seed, sizeof(bytes)));
        struct span chunk;

        seeded_fill(&seed, bytes, original.length);
        for (struct span rest = original; rest.length > 0; http_chunk_encode(&encoded, chunk))
            assert_true(span_take(&rest, 1 + seeded_size(&seed, rest.length - 1), &chunk));
        http_chunk_encode(&encoded, LITERAL(""));
        assert_int_equal(
            decode_chunks(buffer_span(&encoded), 1 + seeded_size(&seed, 4096), &decoded), ACCEPTED);
        assert_span_equal(buffer_span(&decoded), original);
    }
}

TEST(ambiguous_chunks_are_refused)
{
    static const char *const refused[] = {
        "\r\n",
        "g\r\n",
        "0x1\r\n",
        "-1\r\n",
        " 1\r\n",
        "1 \r\n",
        "1\na\r\n",
        "1\r\r\n",
        "1\r\nab\r\n",
        "1\r\na\n",
        "1;a=\"b\r\n",
        "1;a\rb\r\n",
        "0\r\n\n",
        "0\r\nA\r\n",
        "0\r\n A: b\r\n",
        "8000000000000000\r\n",
        "10000000000000001\r\n",
    };
    AUTO_FREE char *endless = xprintf("1;%0*d", (int)HTTP_CHUNK_LINE_MAX, 0);
    AUTO_BUFFER struct buffer trailers = {0};
    AUTO_BUFFER struct buffer decoded = {0};

    assert_int_equal(
        decode_chunks(LITERAL("02;a=\"b\\\"\"\r\nhi\r\n0\r\nA: b\r\n\r\n"), 1, &decoded), ACCEPTED);
    assert_span_equal(buffer_span(&decoded), LITERAL("hi"));
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
        if (decode_chunks(span_of_text(refused[i]), 1, &decoded) != 400)
            fail_msg("case %zu: %s", i, refused[i]);
    }
    assert_int_equal(decode_chunks(span_of_text(endless), 100, &decoded), 400);
    for (buffer_printf(&trailers, "0\r\n"); trailers.length < 2 * HTTP_TRAILERS_MAX;)
        buffer_printf(&trailers, "Name: value\r\n");
    assert_int_equal(decode_chunks(buffer_span(&trailers), SIZE_MAX, &decoded), 431);
}

TEST(a_target_is_split_before_it_is_decoded)
{
    static const char *const refused[] = {
        "*", "a/b", "/%", "/%4", "/%zz", "/%00", "/?a=%00", "/#a", "http:///a", "http://a@b/",
    };
    struct http_target target;
    struct error error;

    assert_int_equal(http_target_parse(&target, "/a%2Fb+?x=1+%2B%26=&&y&x=2", &error), 0);
    assert_string_equal(target.path, "/a%2Fb+");
    assert_string_equal(http_target_parameter(&target, "x"), "1 +&=");
    assert_string_equal(http_target_parameter(&target, "y"), "");
    assert_null(http_target_parameter(&target, "z"));
    http_target_release(&target);

    assert_int_equal(http_target_parse(&target, "HTTP://example.com:80?x=/", &error), 0);
    assert_string_equal(target.path, "/");
    http_target_release(&target);

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_int_equal(http_target_parse(&target, refused[i], &error), -1);

    AUTO_BUFFER struct buffer crowded = {0};
    for (int i = 0; i <= HTTP_PARAMETERS_MAX; i++)
        buffer_printf(&crowded, i == 0 ? "/?a" : "&a");
    assert_int_equal(http_target_parse(&target, buffer_text(&crowded), &error), -1);
    http_target_release(&target);
}

static void expect_message(struct websocket_decoder *decoder, struct span *input,
                           enum websocket_opcode opcode, struct span payload)
{
    struct websocket_message message;
    struct http_fault fault;

    assert_int_equal(websocket_decode(decoder, input, &message, &fault), HTTP_PARSE_DONE);
    assert_int_equal(message.opcode, opcode);
    assert_span_equal(message.payload, payload);
}

TEST(frames_match_the_examples_of_rfc_6455)
{
    struct websocket_decoder decoder = {WEBSOCKET_CLIENT, 5};
    struct span masked = LITERAL("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
    AUTO_BUFFER struct buffer answer = {0};

    expect_message(&decoder, &masked, WEBSOCKET_TEXT, LITERAL("Hello"));
    websocket_decoder_release(&decoder);
    websocket_answer_key(&answer, "dGhlIHNhbXBsZSBub25jZQ==");
    assert_string_equal(buffer_text(&answer), "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
}

TEST(a_ping_may_come_between_the_halves_of_a_character)
{
    struct websocket_decoder decoder = {WEBSOCKET_SERVER, 3};
    struct span input = LITERAL("\x01\x01\xe2\x89\x01?\x80\x02\x89\xa4\x82\x00");

    expect_message(&decoder, &input, WEBSOCKET_PING, LITERAL("?"));
    expect_message(&decoder, &input, WEBSOCKET_TEXT, LITERAL("≤"));
    expect_message(&decoder, &input, WEBSOCKET_BINARY, LITERAL(""));
    websocket_decoder_release(&decoder);
}

TEST(frames_of_every_size_class_survive)
{
    static const size_t sizes[] = {0, 125, 126, 65535, 65536};
    static uint8_t bytes[65536];
    struct websocket_decoder decoder = {WEBSOCKET_CLIENT, sizeof(bytes)};
    AUTO_BUFFER struct buffer encoded = {0};
    uint64_t seed = 2;

    seeded_fill(&seed, bytes, sizeof(bytes));
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        websocket_encode(&encoded, WEBSOCKET_CLIENT, WEBSOCKET_BINARY, span_of(bytes, sizes[i]));
    struct span input = buffer_span(&encoded);
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        expect_message(&decoder, &input, WEBSOCKET_BINARY, span_of(bytes, sizes[i]));
    websocket_decoder_release(&decoder);
}

static int judge_frames(enum websocket_side sender, struct span input)
{
    struct websocket_decoder decoder = {sender, 200};
    struct websocket_message message;
    struct http_fault fault;
    int result = verdict(websocket_decode(&decoder, &input, &message, &fault), &fault);

    websocket_decoder_release(&decoder);
    return result;
}

#define EXPECT_FRAMES(bytes, expected)                                                             \
    assert_int_equal(judge_frames(WEBSOCKET_SERVER, LITERAL(bytes)), expected)

TEST(bad_frames_are_refused)
{
    assert_int_equal(judge_frames(WEBSOCKET_CLIENT, LITERAL("\x81\x00")), 1002);
    EXPECT_FRAMES("\x81\x80", 1002);
    EXPECT_FRAMES("\xc1\x00", 1002);
    EXPECT_FRAMES("\x83\x00", 1002);
    EXPECT_FRAMES("\x8b\x00", 1002);
    EXPECT_FRAMES("\x80\x00", 1002);
    EXPECT_FRAMES("\x01\x00\x81\x00", 1002);
    EXPECT_FRAMES("\x09\x00", 1002);
    EXPECT_FRAMES("\x89\x7e\x00\x7e", 1002);
    EXPECT_FRAMES("\x82\x7e\x00\x7d", 1002);
    EXPECT_FRAMES("\x88\x01\x03", 1002);
    EXPECT_FRAMES("\x88\x02\x03\xed", 1002);
    EXPECT_FRAMES("\x88\x03\x03\xe8\xff", 1007);
    EXPECT_FRAMES("\x81\x02\xc0\x80", 1007);
    EXPECT_FRAMES("\x82\x7e\x00\xc8", INCOMPLETE);
    EXPECT_FRAMES("\x02\x01!\x80\x7e\x00\xc8", 1009);
    EXPECT_FRAMES("\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff", 1009);
}

TEST(the_flaws_of_real_responses_are_mended)
{
    struct span input = LITERAL("HTTP/1.0 200\nFolded: a\r\n\tb\n c\nSpaced : x\r\n"
                                "Content-Length: 4, 4\r\ncontent-length: 04\n"
                                "Connection: Keep-Alive\n\nbody");
    struct http_head head = {0};
    struct http_fault fault;

    assert_int_equal(http_head_parse_response(&head, &input, &fault), HTTP_PARSE_DONE);
    assert_span_equal(input, LITERAL("body"));
    assert_int_equal(head.status, 200);
    assert_string_equal(head.reason, "");
    assert_string_equal(http_head_field(&head, "Folded"), "a  \tb  c");
    assert_string_equal(http_head_field(&head, "Spaced"), "x");
    assert_true(head.has_content_length && head.content_length == 4 && head.keeps_alive);
    http_head_release(&head);

    input = LITERAL("HTTP/1.1 404 Not here \r\nContent-Length: 3\r\n"
                    "Transfer-Encoding: chunked\r\n\r\n");
    assert_int_equal(http_head_parse_response(&head, &input, &fault), HTTP_PARSE_DONE);
    assert_string_equal(head.reason, "Not here");
    assert_true(head.is_chunked && !head.has_content_length && !head.keeps_alive);
    http_head_release(&head);
}

TEST(unreadable_responses_are_refused)
{
    static const char *const cases[] = {
        "SSH-2.0-OpenSSH\r\n\r\n",
        "HTTP/2 200 OK\r\n\r\n",
        "HTTP/1.1 099 Low\r\n\r\n",
        "HTTP/1.1 2000 OK\r\n\r\n",
        "HTTP/1.1 200 OK\r\n Folded: first\r\n\r\n",
        "HTTP/1.1 200 OK\r\nA: b\rC: d\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length:\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
        "\n\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct span input = span_of_text(cases[i]);
        struct http_head head = {0};
        struct http_fault fault;

        assert_int_equal(verdict(http_head_parse_response(&head, &input, &fault), &fault), 502);
        http_head_release(&head);
    }
}

TEST(a_response_may_end_at_close_or_with_trailers)
{
    struct span input = LITERAL("0\r\n\r\n");
    AUTO_BUFFER struct buffer trailers = {0};
    struct http_body body;
    struct http_fault fault;
    struct span content;

    http_body_start(&body, &(struct http_head){.status = 200});
    assert_int_equal(http_body_decode(&body, &input, &content, &fault), HTTP_PARSE_MORE);
    assert_span_equal(content, LITERAL("0\r\n\r\n"));

    input = LITERAL("0  \r\nSum: 1 \r\nEmpty:\r\n\r\n");
    http_body_start(&body, &(struct http_head){.status = 200, .is_chunked = true});
    body.trailers = &trailers;
    assert_int_equal(http_body_decode(&body, &input, &content, &fault), HTTP_PARSE_DONE);
    assert_span_equal(buffer_span(&trailers), LITERAL("Sum\0001\0Empty\0\0"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_is_taken_whole_and_no_further),
        cmocka_unit_test(ambiguous_heads_are_refused),
        cmocka_unit_test(a_head_has_limits),
        cmocka_unit_test(the_flaws_of_real_responses_are_mended),
        cmocka_unit_test(unreadable_responses_are_refused),
        cmocka_unit_test(a_response_may_end_at_close_or_with_trailers),
        cmocka_unit_test(chunks_survive_any_cutting),
        cmocka_unit_test(ambiguous_chunks_are_refused),
        cmocka_unit_test(a_target_is_split_before_it_is_decoded),
        cmocka_unit_test(frames_match_the_examples_of_rfc_6455),
        cmocka_unit_test(a_ping_may_come_between_the_halves_of_a_character),
        cmocka_unit_test(frames_of_every_size_class_survive),
        cmocka_unit_test(bad_frames_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
