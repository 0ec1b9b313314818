#include "base/clock.h"
#include "gateway/h2.h"

#define FRAME_HEAD_SIZE 9
#define BATCH_SIZE KIB(64)
/* Only the windows of streams hold a peer back, so that one stalled stream stalls no other. */
#define CONNECTION_WINDOW (1 << 30)
/* Frames that wait for a peer that does not read. */
#define QUEUED_FRAMES_MAX 4096

/*
 * Resets, pings and their like cost a peer one credit each, and it earns credit by time and by
 * real traffic. gRPC pings as often as data arrives, and may cancel every call that it makes.
 */
#define CREDIT_MAX 1000
#define CREDIT_PER_FRAME 2
#define MS_PER_CREDIT 20
/* nghttp2 limits resets too, whatever was earned. Its default would stop a busy gRPC client. */
#define RESETS_AT_ONCE_MAX 10000
#define RESETS_PER_SECOND_MAX 1000

static struct h2_stream *find_stream(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void earn(struct h2_side *side, int64_t credit)
{
    side->credit = LESSER(side->credit + credit, CREDIT_MAX);
}

static int charge(struct h2_side *side)
{
    int64_t earned = (clock_monotonic_ms() - side->credit_ms) / MS_PER_CREDIT;

    earn(side, earned);
    side->credit_ms += earned * MS_PER_CREDIT;
    return --side->credit < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_begin_frame(nghttp2_session *session, const nghttp2_frame_hd *head, void *context)
{
    if (nghttp2_session_get_outbound_queue_size(session) > QUEUED_FRAMES_MAX)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (head->type == NGHTTP2_HEADERS || head->type == NGHTTP2_WINDOW_UPDATE)
        return 0;
    if (head->type != NGHTTP2_DATA ||
        (head->length == 0 && !(head->flags & NGHTTP2_FLAG_END_STREAM)))
        return charge(context);
    earn(context, CREDIT_PER_FRAME);
    return 0;
}

/* A peer can also have its streams reset by breaking a rule on each. */
static int on_invalid_frame(UNUSED nghttp2_session *session, UNUSED const nghttp2_frame *frame,
                            UNUSED int error, void *context)
{
    return charge(context);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2_side *side = context;
    int32_t id = frame->hd.stream_id;

    if (side->peer != H2_GUEST || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct h2_stream *stream = h2_stream_new(side->relay, id);
    if (stream)
        nghttp2_session_set_stream_user_data(session, id, stream);
    else
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
    return stream ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length,
                     UNUSED uint8_t flags, void *context)
{
    const struct h2_side *side = context;
    struct h2_stream *stream = find_stream(session, frame->hd.stream_id);

    if (!stream || frame->hd.type != NGHTTP2_HEADERS)
        return 0;
    struct h2_half *half = &stream->halves[side->peer];
    if (half->fields.count == H2_FIELDS_MAX ||
        half->fields.size + name_length + value_length > H2_HEAD_MAX)
        half->has_too_many_fields = true;
    else
        field_list_add_bytes(&half->fields, span_of(name, name_length),
                             http_trimmed(span_of(value, value_length)));
    return 0;
}

static int on_data(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *context)
{
    const struct h2_side *side = context;
    struct h2_stream *stream = find_stream(session, id);

    nghttp2_session_consume_connection(session, length);
    if (stream)
        h2_body_take(stream, side->peer, span_of(data, length));
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2_side *side = context;
    struct h2_stream *stream = find_stream(session, frame->hd.stream_id);
    bool is_end = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    if (frame->hd.type == NGHTTP2_GOAWAY) {
        side->is_leaving = true;
        side->leaving_code = frame->goaway.error_code;
    } else if (stream && frame->hd.type == NGHTTP2_HEADERS) {
        h2_stream_take_head(stream, side->peer, is_end);
    } else if (stream && frame->hd.type == NGHTTP2_DATA && is_end) {
        stream->halves[side->peer].has_ended = true;
        h2_body_wake(stream, side->peer);
    }
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    const struct h2_side *side = context;
    struct h2_stream *stream = find_stream(session, id);

    if (stream)
        h2_stream_note_close(stream, side->peer, code);
    return 0;
}

static int on_frame_sent(UNUSED nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA)
        earn(context, CREDIT_PER_FRAME);
    return 0;
}

static void flush(struct h2_side *side)
{
    side->has_written |= side->output.length > 0;
    endpoint_write(side->endpoint, buffer_span(&side->output));
    buffer_clear(&side->output);
}

static ssize_t send_bytes(UNUSED nghttp2_session *session, const uint8_t *data, size_t length,
                          UNUSED int flags, void *context)
{
    struct h2_side *side = context;

    buffer_append(&side->output, data, length);
    return (ssize_t)length;
}

static int send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head,
                     size_t length, UNUSED nghttp2_data_source *source, void *context)
{
    struct h2_side *side = context;

    buffer_append(&side->output, head, FRAME_HEAD_SIZE);
    h2_body_give(find_stream(session, frame->hd.stream_id), h2_other(side->peer), length,
                 &side->output);
    if (side->output.length >= BATCH_SIZE)
        flush(side);
    return endpoint_is_congested(side->endpoint) ? NGHTTP2_ERR_PAUSE : 0;
}

static nghttp2_session_callbacks *make_callbacks(void)
{
    nghttp2_session_callbacks *callbacks;

    CHECK(nghttp2_session_callbacks_new(&callbacks) == 0);
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_send_callback(callbacks, send_bytes);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
    return callbacks;
}

static nghttp2_option *make_options(enum h2_peer peer)
{
    nghttp2_option *options;

    CHECK(nghttp2_option_new(&options) == 0);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_peer_max_concurrent_streams(options, 100);
    nghttp2_option_set_stream_reset_rate_limit(options, RESETS_AT_ONCE_MAX, RESETS_PER_SECOND_MAX);
    /* A head that we took must not be lost for growing by its credentials. */
    nghttp2_option_set_max_send_header_block_length(options, SIZE_MAX);
    /* Real servers leave space around values, and real clients accept it. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, peer == H2_UPSTREAM);
    return options;
}

void h2_side_open(struct h2_side *side, struct h2_relay *relay, enum h2_peer peer,
                  struct endpoint *endpoint)
{
    const nghttp2_settings_entry of_server = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                              H2_STREAMS_MAX};
    const nghttp2_settings_entry of_client = {NGHTTP2_SETTINGS_ENABLE_PUSH, 0};
    const nghttp2_settings_entry settings[] = {
        peer == H2_GUEST ? of_server : of_client,
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, H2_WINDOW_MIN},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, H2_HEAD_MAX},
    };
    nghttp2_session_callbacks *callbacks = make_callbacks();
    nghttp2_option *options = make_options(peer);

    *side = (struct h2_side){.relay = relay,
                             .peer = peer,
                             .endpoint = endpoint,
                             .credit = CREDIT_MAX,
                             .credit_ms = clock_monotonic_ms()};
    CHECK((peer == H2_GUEST ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
              &side->session, callbacks, side, options) == 0);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    CHECK(nghttp2_submit_settings(side->session, NGHTTP2_FLAG_NONE, settings,
                                  ARRAY_SIZE(settings)) == 0);
    CHECK(nghttp2_session_set_local_window_size(side->session, NGHTTP2_FLAG_NONE, 0,
                                                CONNECTION_WINDOW) == 0);
}

void h2_side_release(struct h2_side *side)
{
    nghttp2_session_del(side->session);
    buffer_release(&side->output);
}

bool h2_side_receive(struct h2_side *side)
{
    struct span input = endpoint_input(side->endpoint);
    size_t size = LESSER(input.length, BATCH_SIZE);

    if (size == 0 || side->is_broken)
        return false;
    ssize_t result = nghttp2_session_mem_recv(side->session, input.data, size);
    endpoint_consume(side->endpoint, size);
    if (result < 0) {
        bool is_flood = result == NGHTTP2_ERR_CALLBACK_FAILURE || result == NGHTTP2_ERR_FLOODED;

        nghttp2_session_terminate_session(side->session, is_flood ? NGHTTP2_ENHANCE_YOUR_CALM
                                                                  : NGHTTP2_PROTOCOL_ERROR);
        side->is_broken = true;
    }
    return true;
}

bool h2_side_transmit(struct h2_side *side)
{
    side->has_written = false;
    if (!endpoint_is_congested(side->endpoint) && nghttp2_session_send(side->session) < 0)
        side->is_broken = true;
    flush(side);
    buffer_release(&side->output);
    return side->has_written;
}

bool h2_side_is_over(const struct h2_side *side)
{
    return side->is_broken ||
           (endpoint_has_ended(side->endpoint) && endpoint_input(side->endpoint).length == 0) ||
           (!nghttp2_session_want_read(side->session) &&
            !nghttp2_session_want_write(side->session));
}
