/* The server on loopback. The test is both its owner and its clients, and turns the loop itself. */
#include "seeded.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/sse.h"
#include "http/websocket.h"

#define PATIENCE_MS 60000
#define SHORT_MS 30
#define COLLECT_LIMIT 100
#define FLOOD_SIZE MIB(32)
#define HEAD(line) line " HTTP/1.1\r\nHost: example.com\r\n"
#define UPGRADE                                                                                    \
    HEAD("GET /socket")                                                                            \
    "Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n"       \
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"

struct peer {
    int fd;
    struct buffer heard;
    bool has_ended;
};

static struct {
    uv_loop_t loop;
    struct http_server *server;
    uint16_t port;
    struct peer peers[12];
    size_t peer_count;
    struct http_exchange *held;
    size_t requests;
    size_t closes;
    size_t received;
    size_t flooded;
} world;

static void on_body(UNUSED void *exchange, struct span content)
{
    world.received += content.length;
}

static void on_body_end(void *exchange)
{
    http_reply(exchange, 200, NULL, http_body_collected(exchange));
}

static void flood(void *exchange)
{
    static const uint8_t zeros[KIB(32)];

    while (world.flooded < FLOOD_SIZE) {
        world.flooded += sizeof(zeros);
        if (!http_stream_write(exchange, span_of(zeros, sizeof(zeros))))
            return;
    }
    http_stream_end(exchange);
}

static void on_close(void *exchange)
{
    /* Calls that come too late must do nothing. */
    http_reply(exchange, 500, NULL, LITERAL("too late"));
    assert_false(http_stream_write(exchange, LITERAL("too late")));
    world.closes++;
    if (world.held == exchange)
        world.held = NULL;
}

static void echo_message(void *exchange, enum websocket_opcode opcode, struct span payload)
{
    websocket_send(exchange, opcode, payload);
}

static void on_request(struct http_exchange *exchange, UNUSED void *context)
{
    static const struct http_watcher watcher = {on_body, on_body_end, flood, on_close};
    static const struct websocket_options options = {"chat", 100, echo_message};
    const char *path = http_request_target(exchange)->path;
    const char *owner = http_target_parameter(http_request_target(exchange), "owner");
    struct error error;

    world.requests++;
    http_watch(exchange, &watcher, exchange);
    if (owner && !http_claim(exchange, owner)) {
        http_reply(exchange, 429, NULL, LITERAL("in the owner's words"));
    } else if (text_equal(path, "/hold")) {
        world.held = exchange;
    } else if (text_equal(path, "/echo")) {
        http_body_collect(exchange, COLLECT_LIMIT);
    } else if (text_equal(path, "/flood")) {
        http_stream_start(exchange, 200, NULL, FLOOD_SIZE);
        flood(exchange);
    } else if (!text_equal(path, "/socket")) {
        http_reply(exchange, 200, "text/plain", span_of_text(path));
    } else if (websocket_accept(exchange, &options, &error) < 0) {
        http_reply(exchange, 400, NULL, span_of_text(error.message));
    }
}

static void on_refusal(struct http_exchange *exchange, int status, UNUSED const char *message,
                       UNUSED void *context)
{
    http_reply(exchange, status, NULL, LITERAL("in the owner's words"));
}

static void start(struct http_limits limits)
{
    const struct http_server_options options = {on_request, on_refusal, NULL, limits};
    struct error error;
    struct http_listener *listener = http_listener_open("localhost:0", NULL, NULL, &error);
    uint64_t port = 0;

    memset(&world, 0, sizeof(world));
    assert_non_null(listener);
    assert_true(http_listener_is_loopback(listener));
    assert_true(text_parse_number(
        span_of_text(text_after(http_listener_url(listener), "http://127.0.0.1:")), UINT16_MAX,
        &port));
    world.port = (uint16_t)port;
    assert_int_equal(uv_loop_init(&world.loop), 0);
    world.server = http_server_start(&world.loop, listener, &options, &error);
    assert_non_null(world.server);
}

/* Every test ends here, and so shows that stopping leaves no handle and no exchange. */
static void finish(void)
{
    for (size_t i = 0; i < world.peer_count; i++) {
        fd_close(&world.peers[i].fd);
        buffer_release(&world.peers[i].heard);
    }
    http_server_stop(world.server);
    uv_run(&world.loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&world.loop), 0);
    assert_int_equal(world.closes, world.requests);
}

static void turn(void)
{
    uv_run(&world.loop, UV_RUN_NOWAIT);
    if (uv_backend_timeout(&world.loop) != 0)
        poll(&(struct pollfd){uv_backend_fd(&world.loop), POLLIN}, 1, 1);
}

#define AWAIT(condition)                                                                           \
    for (int64_t end = clock_monotonic_ms() + PATIENCE_MS; !(condition); turn())                   \
    assert_true(clock_monotonic_ms() < end)

/* Returns how much the socket took without waiting. */
static size_t offer(struct peer *peer, struct span bytes)
{
    ssize_t count = send(peer->fd, bytes.data, bytes.length, MSG_DONTWAIT | MSG_NOSIGNAL);

    assert_true(count >= 0 || errno == EAGAIN);
    return count < 0 ? 0 : (size_t)count;
}

static void say(struct peer *peer, const char *text)
{
    assert_int_equal(offer(peer, span_of_text(text)), strlen(text));
}

static void say_zeros(struct peer *peer, size_t *left)
{
    static const uint8_t zeros[KIB(256)];

    *left -= offer(peer, span_of(zeros, LESSER(*left, sizeof(zeros))));
}

static struct peer *dial(const char *text)
{
    const struct sockaddr_in address = {AF_INET, htons(world.port), {htonl(INADDR_LOOPBACK)}};
    struct peer *peer = &world.peers[world.peer_count++];

    peer->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(peer->fd, (const struct sockaddr *)&address, sizeof(address)), 0);
    say(peer, text);
    return peer;
}

static bool has_ended(struct peer *peer)
{
    ssize_t count = recv(peer->fd, buffer_reserve(&peer->heard, MIB(1)), MIB(1), MSG_DONTWAIT);

    buffer_commit(&peer->heard, (size_t)GREATER(count, 0));
    peer->has_ended |= count == 0 || (count < 0 && errno != EAGAIN);
    return peer->has_ended;
}

/* Drops what was heard up to the end of `text`. */
static bool has_heard(struct peer *peer, const char *text)
{
    bool is_last_chance = has_ended(peer);
    struct span heard = buffer_span(&peer->heard);
    const uint8_t *found = memmem(heard.data, heard.length, text, strlen(text));

    if (found)
        buffer_consume(&peer->heard, (size_t)(found - heard.data) + strlen(text));
    else if (is_last_chance)
        fail_msg("\"%s\" is not in \"%s\"", text, buffer_text(&peer->heard));
    return found;
}

static void expect(struct peer *peer, const char *text)
{
    AWAIT(has_heard(peer, text));
}

static void expect_end(struct peer *peer)
{
    AWAIT(has_ended(peer));
    assert_int_equal(peer->heard.length, 0);
}

static void expect_refusal(struct peer *peer, const char *status)
{
    expect(peer, status);
    expect(peer, "Connection: close\r\n\r\nin the owner's words");
    expect_end(peer);
}

TEST(a_pipeline_is_answered_in_order_even_after_a_half_close)
{
    start((struct http_limits){0});
    struct peer *peer =
        dial(HEAD("POST /unread") "Content-Length: 4\r\n\r\nGET " HEAD("HEAD /head") "\r\n");
    say(peer, HEAD("POST /echo") "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n");
    shutdown(peer->fd, SHUT_WR);
    expect(peer, "\r\n\r\n/unreadHTTP/1.1 200 OK\r\n");
    expect(peer, "Content-Length: 5\r\n\r\nHTTP/1.1 200 OK\r\n");
    expect(peer, "Content-Length: 2\r\n\r\nab");
    expect_end(peer);
    finish();
}

TEST(a_body_is_invited_only_if_it_is_wanted)
{
    start((struct http_limits){0});
    struct peer *peer = dial(HEAD("PUT /echo") "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n");
    expect(peer, "HTTP/1.1 100 Continue\r\n\r\n");
    say(peer, "hi" HEAD("PUT /echo") "Expect: 100-continue\r\nContent-Length: 101\r\n\r\n");
    expect_refusal(peer, "\r\n\r\nhiHTTP/1.1 413 ");
    finish();
}

TEST(an_early_refusal_reaches_a_client_that_is_still_sending)
{
    size_t left = FLOOD_SIZE;

    start((struct http_limits){0});
    struct peer *peer = dial(HEAD("PUT /echo") "Transfer-Encoding: chunked\r\n\r\n2000000\r\n");
    AWAIT((say_zeros(peer, &left), left == 0));
    expect_refusal(peer, "HTTP/1.1 413 ");
    finish();
}

TEST(a_body_that_is_held_back_holds_the_client_back)
{
    size_t left = FLOOD_SIZE;

    start((struct http_limits){0});
    struct peer *peer = dial(HEAD("PUT /hold") "Content-Length: 33554432\r\n\r\n");
    AWAIT(world.held);
    http_body_resume(world.held);
    AWAIT((say_zeros(peer, &left), world.received > 0));
    http_body_pause(world.held);
    size_t received = world.received;
    for (size_t i = 0; i < 2 * FLOOD_SIZE / KIB(256); i++) {
        say_zeros(peer, &left);
        turn();
    }
    assert_true(left > 0);
    assert_int_equal(world.received, received);

    http_body_resume(world.held);
    AWAIT((say_zeros(peer, &left), world.closes == 1));
    assert_int_equal(world.received, FLOOD_SIZE);
    expect(peer, "HTTP/1.1 200 ");
    finish();
}

TEST(a_stream_waits_for_its_reader)
{
    start((struct http_limits){0});
    struct peer *peer = dial(HEAD("GET /flood") "Connection: close\r\n\r\n");
    struct peer *other = dial("");
    for (int i = 0; i < 300; i++) {
        say(other, HEAD("GET /other") "\r\n");
        expect(other, "/other");
    }
    assert_in_range(world.flooded, 1, FLOOD_SIZE - 1);
    expect(peer, "\r\n\r\n");
    AWAIT(has_ended(peer));
    assert_int_equal(peer->heard.length, FLOOD_SIZE);
    finish();
}

TEST(a_stream_that_breaks_its_promise_ends_the_connection)
{
    start((struct http_limits){0});
    struct peer *peer = dial(HEAD("GET /hold") "\r\n" HEAD("GET /next") "\r\n");
    AWAIT(world.held);
    http_stream_start(world.held, 200, NULL, 10);
    http_stream_write(world.held, LITERAL("short"));
    http_stream_end(world.held);
    expect(peer, "\r\n\r\nshort");
    expect_end(peer);
    finish();
}

TEST(values_cannot_forge_fields_or_events)
{
    start((struct http_limits){0});
    struct peer *peer = dial(HEAD("GET /hold") "\r\n");
    AWAIT(world.held);
    http_reply_field(world.held, "Echo", "a\r\nForged: b");
    sse_start(world.held, 200);
    sse_send(world.held, "out\ndata: forged", "7\r", LITERAL("a\r\n\nid: 8\rb"));
    http_stream_end(world.held);
    expect(peer, "\r\nEcho: a  Forged: b\r\n");
    expect(peer, "\r\nevent: out\nid: 7\ndata: a\ndata: \ndata: id: 8\ndata: b\n\n\r\n0\r\n\r\n");
    finish();
}

TEST(the_owner_hears_when_a_client_leaves)
{
    start((struct http_limits){0});
    struct peer *peer = dial(HEAD("GET /hold") "\r\n");
    AWAIT(world.held);
    fd_close(&peer->fd);
    AWAIT(!world.held);
    finish();
}

TEST(a_slow_head_meets_its_deadline)
{
    start((struct http_limits){.head_ms = SHORT_MS});
    expect_end(dial(""));
    expect_refusal(dial(HEAD("GET /")), "HTTP/1.1 408 ");
    finish();
}

TEST(slow_bodies_readers_and_idlers_meet_their_deadlines)
{
    start((struct http_limits){.body_ms = SHORT_MS, .write_ms = SHORT_MS, .idle_ms = SHORT_MS});
    dial(HEAD("PUT /hold") "Content-Length: 1\r\n\r\n");
    dial(HEAD("GET /flood") "\r\n");
    AWAIT(world.closes == 1);
    assert_true(world.flooded < FLOOD_SIZE);
    expect_refusal(dial(HEAD("PUT /echo") "Content-Length: 2\r\n\r\n1"), "HTTP/1.1 408 ");

    struct peer *idler = dial(HEAD("GET /once") "\r\n");
    expect(idler, "/once");
    expect_end(idler);
    /* The owner's own delay counts against nobody. */
    assert_non_null(world.held);
    finish();
}

TEST(a_body_may_be_allowed_a_longer_silence)
{
    start((struct http_limits){.body_ms = SHORT_MS});
    struct peer *typist = dial(HEAD("PUT /hold") "Content-Length: 2\r\n\r\n1");
    AWAIT(world.held);
    http_body_allow_silence(world.held, INT32_MAX);
    http_body_resume(world.held);
    expect_refusal(dial(HEAD("PUT /echo") "Content-Length: 2\r\n\r\n1"), "HTTP/1.1 408 ");
    assert_non_null(world.held);
    http_body_allow_silence(world.held, 2 * SHORT_MS);
    http_body_pause(world.held);
    http_body_resume(world.held);
    expect_refusal(typist, "HTTP/1.1 408 ");
    finish();
}

/* Answers the held request with more events than the sockets hold. */
static void flood_with_events(void)
{
    static uint8_t zeros[FLOOD_SIZE];

    AWAIT(world.held);
    sse_start(world.held, 200);
    assert_false(sse_send(world.held, NULL, NULL, span_of(zeros, sizeof(zeros))));
}

/* A plain reply that is left unread outlasts write_ms, and so lets that much time pass. */
static void outlast_write_deadline(void)
{
    size_t closes = world.closes;

    world.flooded = 0;
    dial(HEAD("GET /flood") "\r\n");
    AWAIT(world.closes > closes);
}

TEST(a_reader_of_events_may_rest)
{
    start((struct http_limits){.write_ms = SHORT_MS, .idle_ms = SHORT_MS});
    struct peer *peer = dial(HEAD("GET /hold") "\r\n");
    flood_with_events();
    outlast_write_deadline();
    assert_non_null(world.held);

    sse_send(world.held, "last", NULL, LITERAL("words"));
    http_stream_end(world.held);
    AWAIT(!world.held);
    outlast_write_deadline();
    expect(peer, "event: last\ndata: words\n\n\r\n0\r\n\r\n");
    finish();
}

TEST(the_unread_end_of_a_stream_makes_room_for_a_newcomer)
{
    start((struct http_limits){.connections = 1, .write_ms = 1000});
    dial(HEAD("GET /hold") "\r\n");
    flood_with_events();
    http_stream_end(world.held);
    AWAIT(!world.held);
    /* A surplus connection that stays silent outlasts write_ms. */
    expect_end(dial(""));
    expect(dial(HEAD("GET /welcome") "\r\n"), "/welcome");
    finish();
}

static struct peer *ask_for_large_reply(void)
{
    static uint8_t zeros[FLOOD_SIZE];
    struct peer *peer = dial(HEAD("GET /hold") "Connection: close\r\n\r\n");

    AWAIT(world.held);
    http_reply(world.held, 200, NULL, span_of(zeros, sizeof(zeros)));
    AWAIT(!world.held);
    return peer;
}

TEST(unread_replies_cannot_pile_up)
{
    start((struct http_limits){.unsent = FLOOD_SIZE});
    struct peer *stalled = ask_for_large_reply();
    struct peer *newcomer = ask_for_large_reply();
    AWAIT(has_ended(stalled));
    assert_true(stalled->heard.length < FLOOD_SIZE);
    AWAIT(has_ended(newcomer));
    assert_true(newcomer->heard.length > FLOOD_SIZE);
    finish();
}

TEST(past_the_limit_a_client_hears_503)
{
    start((struct http_limits){.connections = 1});
    dial(HEAD("GET /hold") "\r\n");
    AWAIT(world.held);
    expect_refusal(dial(HEAD("GET /") "\r\n"), "HTTP/1.1 503 ");
    finish();
}

TEST(a_dawdler_makes_room_for_a_newcomer)
{
    start((struct http_limits){.connections = 1, .head_ms = 2 * PATIENCE_MS});
    struct peer *dawdler = dial("GET /");
    /* A surplus connection that stays silent outlasts the dawdler's period of grace. */
    expect_end(dial(""));
    expect(dial(HEAD("GET /welcome") "\r\n"), "/welcome");
    expect_end(dawdler);
    finish();
}

static struct peer *hold(const char *request)
{
    struct peer *peer = dial(request);

    world.held = NULL;
    AWAIT(world.held);
    return peer;
}

TEST(no_owner_can_take_the_reserve)
{
    start((struct http_limits){.connections = 7, .reserve = 4, .share = 2});
    for (int i = 0; i < 3; i++)
        hold(HEAD("GET /hold?owner=a") "\r\n");
    expect_refusal(dial(HEAD("GET /hold?owner=a") "\r\n"), "HTTP/1.1 429 ");
    hold(HEAD("GET /hold?owner=b") "\r\n");
    hold(HEAD("GET /hold?owner=b") "\r\n");
    expect_refusal(dial(HEAD("GET /hold?owner=b") "\r\n"), "HTTP/1.1 429 ");
    finish();
}

TEST(busy_strangers_give_way_and_owners_do_not)
{
    start((struct http_limits){.connections = 4, .reserve = 2});
    struct peer *owned = hold(HEAD("GET /hold?owner=a") "\r\n");
    struct peer *oldest = hold(HEAD("GET /hold") "\r\n");
    struct peer *later = hold(HEAD("GET /hold") "\r\n");
    hold(HEAD("GET /hold") "\r\n");

    expect(dial(HEAD("GET /welcome?owner=b") "\r\n"), "/welcome");
    expect_end(oldest);
    assert_false(has_ended(owned) || has_ended(later));
    finish();
}

TEST(a_request_without_an_owner_makes_its_connection_a_stranger_s)
{
    start((struct http_limits){.connections = 1, .reserve = 1});
    struct peer *peer =
        hold(HEAD("GET /?owner=a") "\r\n" HEAD("GET /") "\r\n" HEAD("GET /hold") "\r\n");

    expect(dial(HEAD("GET /welcome") "\r\n"), "/welcome");
    AWAIT(has_ended(peer));
    finish();
}

static void say_frame(struct peer *peer, enum websocket_opcode opcode, struct span payload)
{
    AUTO_BUFFER struct buffer frame = {0};

    websocket_encode(&frame, WEBSOCKET_CLIENT, opcode, payload);
    assert_int_equal(offer(peer, buffer_span(&frame)), frame.length);
}

TEST(a_websocket_echoes_and_closes)
{
    start((struct http_limits){0});
    struct peer *peer = dial(UPGRADE);
    say_frame(peer, WEBSOCKET_TEXT, LITERAL("early"));
    say_frame(peer, WEBSOCKET_PING, LITERAL("?"));
    say_frame(peer, WEBSOCKET_CLOSE, LITERAL("\x03\xe8"));
    expect(peer, "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
                 "Sec-WebSocket-Protocol: chat\r\n\r\n\x81\005early\x8a\x01?\x88\x02\x03\xe8");
    expect_end(peer);

    peer = dial(UPGRADE "\x81\x01!");
    expect(peer, "\x03\xea"
                 "clients must mask");
    expect(dial(HEAD("GET /socket") "\r\n"), "HTTP/1.1 400 ");
    finish();
}

TEST(stopping_tells_every_client)
{
    start((struct http_limits){0});
    struct peer *idle = dial("");
    struct peer *waiting = dial(HEAD("GET /hold") "\r\n");
    struct peer *upgraded = dial(UPGRADE);
    dial(HEAD("GET /flood") "\r\n");
    AWAIT(world.requests == 3);
    http_server_stop(TAKE(world.server));
    assert_int_equal(world.closes, 0);
    uv_run(&world.loop, UV_RUN_DEFAULT);
    expect_end(idle);
    expect_refusal(waiting, "HTTP/1.1 503 ");
    expect(upgraded, "\x03\xf4the server is restarting");
    finish();
}

TEST(a_listener_says_why_it_cannot_open)
{
    static const char *const malformed[] = {
        "", "8080", ":8080", "localhost", "localhost:65536", "example.com:80", "::1:80", "[]:80",
    };
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++) {
        assert_null(http_listener_open(malformed[i], NULL, NULL, &error));
        assert_non_null(strstr(error.message, "write it as"));
    }
    assert_null(http_listener_open("localhost:0", "/missing.pem", NULL, &error));
    assert_non_null(strstr(error.message, "both"));
    assert_null(http_listener_open("localhost:0", "/missing.pem", "/missing.pem", &error));
    assert_non_null(strstr(error.message, "No such file"));

    start((struct http_limits){0});
    AUTO_FREE char *taken = xprintf("127.0.0.1:%u", world.port);
    assert_null(http_listener_open(taken, NULL, NULL, &error));
    assert_non_null(strstr(error.message, "already in use"));
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pipeline_is_answered_in_order_even_after_a_half_close),
        cmocka_unit_test(a_body_is_invited_only_if_it_is_wanted),
        cmocka_unit_test(an_early_refusal_reaches_a_client_that_is_still_sending),
        cmocka_unit_test(a_body_that_is_held_back_holds_the_client_back),
        cmocka_unit_test(a_stream_waits_for_its_reader),
        cmocka_unit_test(a_stream_that_breaks_its_promise_ends_the_connection),
        cmocka_unit_test(values_cannot_forge_fields_or_events),
        cmocka_unit_test(the_owner_hears_when_a_client_leaves),
        cmocka_unit_test(a_slow_head_meets_its_deadline),
        cmocka_unit_test(slow_bodies_readers_and_idlers_meet_their_deadlines),
        cmocka_unit_test(a_body_may_be_allowed_a_longer_silence),
        cmocka_unit_test(a_reader_of_events_may_rest),
        cmocka_unit_test(the_unread_end_of_a_stream_makes_room_for_a_newcomer),
        cmocka_unit_test(unread_replies_cannot_pile_up),
        cmocka_unit_test(past_the_limit_a_client_hears_503),
        cmocka_unit_test(a_dawdler_makes_room_for_a_newcomer),
        cmocka_unit_test(no_owner_can_take_the_reserve),
        cmocka_unit_test(busy_strangers_give_way_and_owners_do_not),
        cmocka_unit_test(a_request_without_an_owner_makes_its_connection_a_stranger_s),
        cmocka_unit_test(a_websocket_echoes_and_closes),
        cmocka_unit_test(stopping_tells_every_client),
        cmocka_unit_test(a_listener_says_why_it_cannot_open),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
