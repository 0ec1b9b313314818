#include "seeded.h"

#include "proto/channel.h"

#define SESSION 7
#define FLOW_STREAMS 6
#define FLOW_BYTES KIB(600)
#define SEEDS 40
#define STEPS_MAX 2000000

/* Two ends of a channel and the bytes in flight between them. */
struct pair {
    struct channel host;
    struct channel guest;
    struct buffer to_guest;
    struct buffer to_host;
    uint64_t seed;
};

static void connect_host(struct pair *pair)
{
    uint8_t nonce[LINK_NONCE_SIZE];

    seeded_fill(&pair->seed, nonce, sizeof(nonce));
    link_connect(&pair->host.link, nonce);
}

static void pair_open(struct pair *pair, uint64_t seed)
{
    *pair = (struct pair){.seed = seed};
    channel_init(&pair->host, LINK_HOST, SESSION);
    channel_init(&pair->guest, LINK_GUEST, 0);
    connect_host(pair);
}

static void pair_close(struct pair *pair)
{
    channel_release(&pair->host);
    channel_release(&pair->guest);
    buffer_release(&pair->to_guest);
    buffer_release(&pair->to_host);
}

static size_t transmit(struct channel *from, struct buffer *wire, size_t limit)
{
    struct span output = link_output(&from->link);

    output.length = LESSER(output.length, limit);
    buffer_append_span(wire, output);
    link_output_done(&from->link, output.length);
    return output.length;
}

static void deliver(struct buffer *wire, struct channel *to, size_t limit)
{
    size_t size = LESSER(wire->length, limit);
    struct error error;

    buffer_append(&to->link.input, buffer_span(wire).data, size);
    buffer_consume(wire, size);
    if (channel_process_input(to, &error) < 0)
        fail_msg("%s", error.message);
}

static void settle(struct pair *pair)
{
    size_t moved;

    do {
        moved = transmit(&pair->host, &pair->to_guest, SIZE_MAX);
        deliver(&pair->to_guest, &pair->guest, SIZE_MAX);
        moved += transmit(&pair->guest, &pair->to_host, SIZE_MAX);
        deliver(&pair->to_host, &pair->host, SIZE_MAX);
    } while (moved > 0);
}

/* Returns the host's end, and stores the guest's. */
static struct stream *open_stream(struct pair *pair, struct stream **guest_end)
{
    struct stream *host_end = channel_open(&pair->host);

    assert_non_null(host_end);
    settle(pair);
    *guest_end = channel_next_ready(&pair->guest);
    assert_non_null(*guest_end);
    return host_end;
}

/* Like virtio-serial, which loses some bytes, keeps others, and tells the guest nothing. */
static void break_serial(struct pair *pair)
{
    pair->to_guest.length = seeded_below(&pair->seed, pair->to_guest.length + 1);
    buffer_consume(&pair->to_host, seeded_below(&pair->seed, pair->to_host.length + 1));
    connect_host(pair);
}

static void break_vsock(struct pair *pair)
{
    buffer_clear(&pair->to_guest);
    buffer_clear(&pair->to_host);
    link_connect(&pair->guest.link, NULL);
    connect_host(pair);
}

/* One direction of a stream. Both ends derive the messages from the same seed. */
struct flow {
    struct stream *sender;
    struct stream *receiver;
    uint64_t sender_seed;
    uint64_t receiver_seed;
    size_t sent;
    size_t received;
};

static struct span next_message(uint64_t *seed)
{
    static uint8_t bytes[MESSAGE_SIZE_MAX];
    size_t size = seeded_size(seed, sizeof(bytes));

    /* Zeros are what padding is made of. */
    if (seeded_below(seed, 4) == 0)
        memset(bytes, 0, size);
    else
        seeded_fill(seed, bytes, size);
    return span_of(bytes, size);
}

static void flow_send(struct flow *flow)
{
    if (flow->sent < FLOW_BYTES && stream_can_send(flow->sender)) {
        struct span message = next_message(&flow->sender_seed);
        stream_send_encoded(flow->sender, message);
        flow->sent += message.length;
    }
}

static void flow_receive(struct flow *flow)
{
    struct span message;

    if (stream_peek(flow->receiver, &message)) {
        assert_span_equal(message, next_message(&flow->receiver_seed));
        flow->received += message.length;
        stream_consume(flow->receiver);
    }
}

static bool all_arrived(const struct flow *flows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (flows[i].received < FLOW_BYTES)
            return false;
    }
    return true;
}

static void move_some_bytes(struct pair *pair)
{
    size_t limit = seeded_size(&pair->seed, KIB(96));

    switch (seeded_below(&pair->seed, 4)) {
    case 0:
        transmit(&pair->host, &pair->to_guest, limit);
        break;
    case 1:
        transmit(&pair->guest, &pair->to_host, limit);
        break;
    case 2:
        deliver(&pair->to_guest, &pair->guest, limit);
        break;
    default:
        deliver(&pair->to_host, &pair->host, limit);
    }
}

/* Returns the number of breaks. */
static size_t run_flows(uint64_t seed, void (*break_transport)(struct pair *))
{
    struct flow flows[2 * FLOW_STREAMS] = {0};
    size_t break_odds = 30 << (seed % 6);
    size_t breaks = 0;
    struct span extra;
    struct pair pair;

    pair_open(&pair, seed);
    for (struct flow *flow = flows; flow < flows + ARRAY_SIZE(flows); flow += 2) {
        flow[0].sender = flow[1].receiver = open_stream(&pair, &flow[0].receiver);
        flow[1].sender = flow[0].receiver;
        flow[0].sender_seed = flow[0].receiver_seed = seeded_next(&pair.seed);
        flow[1].sender_seed = flow[1].receiver_seed = seeded_next(&pair.seed);
    }
    for (size_t step = 0; !all_arrived(flows, ARRAY_SIZE(flows)); step++) {
        assert_true(step < STEPS_MAX);
        flow_send(&flows[seeded_below(&pair.seed, ARRAY_SIZE(flows))]);
        flow_receive(&flows[seeded_below(&pair.seed, ARRAY_SIZE(flows))]);
        move_some_bytes(&pair);
        if (seeded_below(&pair.seed, break_odds) == 0) {
            break_transport(&pair);
            breaks++;
        }
    }
    settle(&pair);
    for (size_t i = 0; i < ARRAY_SIZE(flows); i++) {
        assert_int_equal(flows[i].received, flows[i].sent);
        assert_false(stream_peek(flows[i].receiver, &extra));
    }
    pair_close(&pair);
    return breaks;
}

TEST(breaks_lose_and_repeat_nothing)
{
    size_t breaks = 0;

    for (uint64_t seed = 0; seed < SEEDS; seed++)
        breaks += run_flows(seed, seed % 5 ? break_serial : break_vsock);
    assert_true(breaks > 10 * SEEDS);
}

TEST(a_frame_may_be_cut_at_every_byte)
{
    struct span sent = LITERAL("\0\xa5 cut \0");
    struct stream *guest_end;
    struct span message;
    struct pair pair;

    pair_open(&pair, 1);
    struct stream *host_end = open_stream(&pair, &guest_end);
    for (size_t cut = 0; cut < sent.length + 16; cut++) {
        stream_send_encoded(host_end, sent);
        transmit(&pair.host, &pair.to_guest, cut);
        connect_host(&pair);
        settle(&pair);
        assert_true(stream_peek(guest_end, &message));
        assert_span_equal(message, sent);
        stream_consume(guest_end);
        assert_false(stream_peek(guest_end, &message));
    }
    pair_close(&pair);
}

static size_t send_until_stalled(struct stream *stream)
{
    static const uint8_t bytes[MESSAGE_DATA_MAX];
    size_t sent = 0;

    for (; stream_can_send(stream); sent += sizeof(bytes))
        stream_send_encoded(stream, span_of(bytes, sizeof(bytes)));
    return sent;
}

TEST(a_stalled_stream_holds_up_no_other)
{
    struct stream *stalled;
    struct stream *lively;
    struct span message;
    struct pair pair;

    pair_open(&pair, 1);
    struct stream *stalled_reader = open_stream(&pair, &stalled);
    struct stream *lively_reader = open_stream(&pair, &lively);
    assert_int_equal(send_until_stalled(stalled), STREAM_WINDOW);
    for (int round = 0; round < 20; round++) {
        assert_true(send_until_stalled(lively) > 0);
        settle(&pair);
        while (stream_peek(lively_reader, &message))
            stream_consume(lively_reader);
        settle(&pair);
        assert_ptr_equal(channel_next_ready(&pair.guest), lively);
        assert_null(channel_next_ready(&pair.guest));
        assert_false(stream_can_send(stalled));
    }
    while (stream_peek(stalled_reader, &message))
        stream_consume(stalled_reader);
    settle(&pair);
    assert_ptr_equal(channel_next_ready(&pair.guest), stalled);
    assert_true(stream_can_send(stalled));
    pair_close(&pair);
}

TEST(a_congested_link_stops_senders_and_wakes_them)
{
    struct stream *senders[16];
    size_t woken = 0;
    size_t sent = 0;
    struct pair pair;

    pair_open(&pair, 1);
    for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
        open_stream(&pair, &senders[i]);
    for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
        sent += send_until_stalled(senders[i]);
    assert_int_equal(sent, LINK_BACKLOG_HIGH);
    settle(&pair);
    while (channel_next_ready(&pair.guest))
        woken++;
    assert_int_equal(woken, ARRAY_SIZE(senders));
    assert_true(stream_can_send(senders[ARRAY_SIZE(senders) - 1]));
    pair_close(&pair);
}

TEST(the_last_message_needs_no_credit_and_precedes_the_end)
{
    struct stream *guest_end;
    struct span message = {0};
    uint8_t last = 0;
    struct pair pair;

    pair_open(&pair, 1);
    struct stream *host_end = open_stream(&pair, &guest_end);
    send_until_stalled(guest_end);
    stream_send(guest_end, &(struct message){.type = MESSAGE_OK});
    stream_close(guest_end);
    settle(&pair);
    while (!stream_has_ended(host_end)) {
        assert_true(stream_peek(host_end, &message));
        assert_true(span_take_u8(&message, &last));
        stream_consume(host_end);
    }
    assert_int_equal(last, MESSAGE_OK);
    pair_close(&pair);
}

TEST(a_new_session_ends_the_old_streams)
{
    struct stream *old;
    struct span message;
    struct pair pair;

    pair_open(&pair, 1);
    stream_send_encoded(open_stream(&pair, &old), LITERAL("for the parent"));
    settle(&pair);
    stream_send_encoded(old, LITERAL("from the parent"));
    transmit(&pair.guest, &pair.to_host, 12);

    channel_release(&pair.host);
    channel_init(&pair.host, LINK_HOST, SESSION + 1);
    connect_host(&pair);
    struct stream *host_end = channel_open(&pair.host);
    stream_send_encoded(host_end, LITERAL("for the clone"));
    settle(&pair);

    assert_ptr_equal(channel_next_ready(&pair.guest), old);
    assert_true(stream_has_ended(old));
    assert_int_equal(old->id, host_end->id);
    stream_send(old, &(struct message){.type = MESSAGE_OK});
    stream_close(old);
    assert_true(stream_peek(channel_next_ready(&pair.guest), &message));
    assert_span_equal(message, LITERAL("for the clone"));
    settle(&pair);
    assert_null(channel_next_ready(&pair.host));
    pair_close(&pair);
}

TEST(streams_are_limited)
{
    struct stream *stream = NULL;
    struct pair pair;

    pair_open(&pair, 1);
    for (int i = 0; i < CHANNEL_STREAMS_MAX; i++)
        assert_non_null(stream = channel_open(&pair.host));
    assert_null(channel_open(&pair.host));
    stream_close(stream);
    assert_non_null(channel_open(&pair.host));
    pair_close(&pair);
}

/* The host must fail, saying `cause`, when its guest sends `bytes` up to `repeats` times. */
static void expect_refusal(struct span bytes, size_t repeats, const char *cause)
{
    struct error error = {0};
    struct stream *guest_end;
    struct pair pair;
    int result = 0;

    pair_open(&pair, 1);
    open_stream(&pair, &guest_end);
    for (size_t i = 0; i < repeats && result == 0; i++) {
        buffer_append_span(&pair.host.link.input, bytes);
        result = channel_process_input(&pair.host, &error);
    }
    assert_int_equal(result, -1);
    assert_non_null(strstr(error.message, cause));
    pair_close(&pair);
}

TEST(a_hostile_guest_is_refused)
{
    expect_refusal(LITERAL("\x09"), 1, "unknown frame kind");
    expect_refusal(LITERAL("\0"), 1, "unknown frame kind");
    expect_refusal(LITERAL("\5\1\0\0\0\xff\xff\xff\xff"), 1, "too long");
    expect_refusal(LITERAL("\5\1\0\0\0\0\0\0\0\0"), 1, "does not end");
    expect_refusal(LITERAL("\1\0\0\0\0\0\0\0\0\xa5"), 1, "out of turn");
    expect_refusal(LITERAL("\2\0\0\0\0\0\0\0\0\xa5"), 1, "out of turn");
    expect_refusal(LITERAL("\4\2\0\0\0\0\0\0\0\xa5"), 1, "opened stream 2");
    expect_refusal(LITERAL("\3\0\0\0\0\x08\0\0\0\0\0\1\0\0\0\0\0\xa5"), 1, "never sent");
    expect_refusal(LITERAL("\6\1\0\0\0\4\0\0\0\1\0\0\0\xa5"), 1, "undue credit");
    expect_refusal(LITERAL("\5\1\0\0\0\0\0\0\0\xa5"), STREAM_WINDOW, "overran the window");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(breaks_lose_and_repeat_nothing),
        cmocka_unit_test(a_frame_may_be_cut_at_every_byte),
        cmocka_unit_test(a_stalled_stream_holds_up_no_other),
        cmocka_unit_test(a_congested_link_stops_senders_and_wakes_them),
        cmocka_unit_test(the_last_message_needs_no_credit_and_precedes_the_end),
        cmocka_unit_test(a_new_session_ends_the_old_streams),
        cmocka_unit_test(streams_are_limited),
        cmocka_unit_test(a_hostile_guest_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
