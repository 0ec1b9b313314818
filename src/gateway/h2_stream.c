#include "base/memory.h"
#include "base/text.h"
#include "gateway/h2.h"
#include "http/target.h"

#define STATUS_MAX 999

#define GRPC_INVALID_ARGUMENT "3"
#define GRPC_PERMISSION_DENIED "7"
#define GRPC_RESOURCE_EXHAUSTED "8"
#define GRPC_UNAVAILABLE "14"

/* Fields in nghttp2's form. It copies them when they are submitted, and lowers their names. */
struct block {
    nghttp2_nv *items;
    size_t count;
};

#define AUTO_BLOCK __attribute__((cleanup(block_release)))

static size_t streams_in_all;

static void block_release(struct block *block)
{
    free(block->items);
}

static void block_add(struct block *block, const struct http_field *fields, size_t count,
                      uint8_t flags)
{
    if (count > 0)
        block->items = xrealloc(block->items, (block->count + count) * sizeof(*block->items));
    for (size_t i = 0; i < count; i++) {
        block->items[block->count++] = (nghttp2_nv){
            .name = (uint8_t *)fields[i].name,
            .namelen = strlen(fields[i].name),
            .value = (uint8_t *)fields[i].value,
            .valuelen = strlen(fields[i].value),
            .flags = flags,
        };
    }
}

struct h2_stream *h2_stream_new(struct h2_relay *relay, int32_t guest_id)
{
    if (streams_in_all == H2_STREAMS_IN_ALL_MAX)
        return NULL;
    struct h2_stream *stream = NEW(struct h2_stream);

    stream->relay = relay;
    stream->halves[H2_GUEST] =
        (struct h2_half){.id = guest_id, .is_open = true, .window = H2_WINDOW_MIN};
    stream->halves[H2_UPSTREAM].window = H2_WINDOW_MIN;
    stream->response.request = &stream->request;
    list_append(&relay->streams, &stream->node);
    relay->sides[H2_GUEST].stream_count++;
    streams_in_all++;
    return stream;
}

void h2_stream_free(struct h2_stream *stream)
{
    for (size_t peer = 0; peer < H2_PEERS; peer++) {
        field_list_release(&stream->halves[peer].fields);
        h2_body_release(&stream->halves[peer]);
    }
    buffer_release(&stream->filtered);
    response_release(&stream->response);
    request_release(&stream->request);
    list_remove(&stream->node);
    streams_in_all--;
    free(stream);
}

void h2_stream_note_close(struct h2_stream *stream, enum h2_peer peer, uint32_t code)
{
    struct h2_half *half = &stream->halves[peer];

    if (!half->is_open)
        return;
    nghttp2_session_set_stream_user_data(h2_session(stream, peer), half->id, NULL);
    half->is_open = false;
    half->close_code = code;
    stream->relay->sides[peer].stream_count--;
    if (peer == H2_UPSTREAM) {
        h2_body_discard(stream, H2_GUEST);
        h2_body_wake(stream, H2_UPSTREAM);
    }
}

void h2_stream_reset_guest(struct h2_stream *stream, uint32_t code)
{
    if (!stream->is_reset)
        nghttp2_submit_rst_stream(h2_session(stream, H2_GUEST), NGHTTP2_FLAG_NONE,
                                  stream->halves[H2_GUEST].id, code);
    stream->is_reset = true;
    stream->is_held = false;
}

static void reset_upstream(struct h2_stream *stream, uint32_t code)
{
    const struct h2_half *half = &stream->halves[H2_UPSTREAM];

    if (half->is_open)
        nghttp2_submit_rst_stream(h2_session(stream, H2_UPSTREAM), NGHTTP2_FLAG_NONE, half->id,
                                  code);
    h2_stream_note_close(stream, H2_UPSTREAM, code);
}

static void submit_response(struct h2_stream *stream, int status, const struct field_list *fields,
                            bool has_body)
{
    nghttp2_session *session = h2_session(stream, H2_GUEST);
    int32_t id = stream->halves[H2_GUEST].id;
    AUTO_BLOCK struct block block = {0};
    char digits[sizeof("200")];

    if (!stream->halves[H2_GUEST].is_open)
        return;
    text_format(digits, sizeof(digits), "%d", status);
    block_add(&block, &(struct http_field){":status", digits}, 1, NGHTTP2_NV_FLAG_NONE);
    block_add(&block, fields->items, fields->count, NGHTTP2_NV_FLAG_NONE);
    if (status < 200) {
        nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, id, NULL, block.items, block.count,
                               NULL);
        return;
    }
    nghttp2_submit_response(session, id, block.items, block.count,
                            has_body ? &h2_body_provider : NULL);
    stream->relay->has_answered = true;
}

static const char *grpc_status(int status)
{
    if (status == 403)
        return GRPC_PERMISSION_DENIED;
    if (status == 429)
        return GRPC_RESOURCE_EXHAUSTED;
    return status < 500 ? GRPC_INVALID_ARGUMENT : GRPC_UNAVAILABLE;
}

/* A gRPC client shows its user the message only if the status is 200. */
static void reply_in_grpc(struct h2_stream *stream, struct field_list *fields)
{
    const struct local_reply *reply = &stream->request.reply;
    AUTO_BUFFER struct buffer message = {0};

    http_percent_encode(&message, reply->text);
    field_list_add(fields, "content-type", "application/grpc");
    field_list_add(fields, "grpc-status", grpc_status(reply->status));
    field_list_add(fields, "grpc-message", buffer_text(&message));
    submit_response(stream, 200, fields, false);
}

/* The reply takes the place of what the upstream would have sent. */
static void reply_locally(struct h2_stream *stream)
{
    const struct local_reply *reply = &stream->request.reply;
    struct h2_half *half = &stream->halves[H2_UPSTREAM];
    AUTO_FIELDS struct field_list fields = {0};

    reset_upstream(stream, NGHTTP2_CANCEL);
    h2_body_discard(stream, H2_GUEST);
    response_release(&stream->response);
    field_list_release(&half->fields);
    stream->is_held = false;
    half->has_head = half->has_ended = true;
    request_add_reply_fields(&stream->request, &fields);
    if (stream->is_grpc) {
        reply_in_grpc(stream, &fields);
        return;
    }
    buffer_append_span(&half->data, span_of_text(reply->text));
    field_list_add(&fields, "content-type", "text/plain; charset=utf-8");
    field_list_add_length(&fields, (int64_t)half->data.length);
    submit_response(stream, reply->status, &fields,
                    http_response_has_body(stream->request.method, reply->status));
}

static void fail(struct h2_stream *stream, const char *problem)
{
    request_fail(&stream->request, problem);
    reply_locally(stream);
}

/* nghttp2 has checked these numbers, and holds the body to its length. */
static int64_t find_number(const struct field_list *fields, const char *name, uint64_t max)
{
    const char *digits = field_list_find(fields, name);
    uint64_t number;

    return digits && text_parse_number(span_of_text(digits), max, &number) ? (int64_t)number
                                                                           : NO_LENGTH;
}

static void take_request(struct h2_stream *stream, const struct field_list *fields)
{
    const char *path = field_list_find(fields, ":path");
    const char *type = field_list_find(fields, "content-type");

    stream->is_held = true;
    stream->is_grpc =
        type && span_equal_in_any_case(span_of(type, strcspn(type, "+; ")), "application/grpc");
    if (stream->halves[H2_GUEST].has_too_many_fields) {
        request_start_broken(&stream->request, stream->relay->flow,
                             (struct http_fault){431, "its head is too large"});
        return;
    }
    request_start(&stream->request, stream->relay->flow,
                  &(struct request_head){
                      .method = field_list_find(fields, ":method"),
                      .target = path ? path : "",
                      .authority = field_list_find(fields, ":authority"),
                      .fields = fields->items,
                      .field_count = fields->count,
                      .content_length = find_number(fields, "content-length", INT64_MAX),
                  });
}

static void take_response(struct h2_stream *stream, const struct field_list *fields, bool is_end)
{
    struct h2_half *half = &stream->halves[H2_UPSTREAM];
    AUTO_FIELDS struct field_list passing = {0};
    struct response_head head = {
        .status = (int)find_number(fields, ":status", STATUS_MAX),
        .fields = fields->items,
        .field_count = fields->count,
        .content_length = find_number(fields, "content-length", INT64_MAX),
    };

    stream->relay->upstream_has_served = true;
    if (half->has_too_many_fields || head.status < 100) {
        fail(stream, "sent a head that is too large or has no status");
    } else if (head.status < 200) {
        if (stream->interim_heads == H2_INTERIM_HEADS_MAX)
            return;
        stream->interim_heads++;
        response_pass_fields(&stream->response, head.fields, head.field_count, &passing);
        submit_response(stream, head.status, &passing, true);
    } else if (response_start(&stream->response, &head, &passing)) {
        half->has_head = true;
        submit_response(stream, head.status, &passing, !is_end);
    } else {
        reply_locally(stream);
    }
}

void h2_stream_take_head(struct h2_stream *stream, enum h2_peer from, bool is_end)
{
    struct h2_half *half = &stream->halves[from];

    if (half->has_head && half->has_too_many_fields) {
        reset_upstream(stream, NGHTTP2_CANCEL);
        h2_stream_reset_guest(stream, NGHTTP2_ENHANCE_YOUR_CALM);
        return;
    }
    half->has_ended = is_end;
    if (half->has_head) {
        h2_body_wake(stream, from);
        return;
    }
    AUTO_FIELDS struct field_list fields = half->fields;

    half->fields = (struct field_list){0};
    if (from == H2_GUEST) {
        half->has_head = true;
        take_request(stream, &fields);
    } else {
        take_response(stream, &fields, is_end);
    }
}

bool h2_stream_pass_trailers(struct h2_stream *stream, enum h2_peer from)
{
    const struct field_list *trailers = &stream->halves[from].fields;
    AUTO_FIELDS struct field_list passing = {0};
    AUTO_BLOCK struct block block = {0};
    enum h2_peer to = h2_other(from);

    if (from == H2_GUEST)
        request_pass_trailers(trailers, &passing);
    else
        response_pass_fields(&stream->response, trailers->items, trailers->count, &passing);
    block_add(&block, passing.items, passing.count, NGHTTP2_NV_FLAG_NONE);
    return block.count > 0 && nghttp2_submit_trailer(h2_session(stream, to), stream->halves[to].id,
                                                     block.items, block.count) == 0;
}

static void submit_request(struct h2_stream *stream, const struct injection *injection)
{
    const struct request *request = &stream->request;
    const struct h2_half *sent = &stream->halves[H2_GUEST];
    struct h2_side *upstream = &stream->relay->sides[H2_UPSTREAM];
    bool has_body = !sent->has_ended || sent->data.length > 0 || sent->fields.count > 0;
    const struct http_field pseudo[] = {
        {":method", request->method},
        {":scheme", request->flow->is_tls ? "https" : "http"},
        {":authority", request->authority},
        {":path", request->path},
    };
    AUTO_BLOCK struct block block = {0};

    block_add(&block, pseudo, ARRAY_SIZE(pseudo), NGHTTP2_NV_FLAG_NONE);
    /* In the compression table, a secret could be guessed at by the size of later heads. */
    block_add(&block, injection->fields, injection->field_count,
              injection->has_secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE);
    int32_t id = nghttp2_submit_request(upstream->session, NULL, block.items, block.count,
                                        has_body ? &h2_body_provider : NULL, stream);
    if (id < 0) {
        h2_stream_reset_guest(stream, NGHTTP2_REFUSED_STREAM);
        return;
    }
    stream->is_held = false;
    stream->halves[H2_UPSTREAM].id = id;
    stream->halves[H2_UPSTREAM].is_open = true;
    upstream->stream_count++;
}

static bool has_room(const struct h2_side *upstream)
{
    return !endpoint_is_congested(upstream->endpoint) &&
           upstream->stream_count < nghttp2_session_get_remote_settings(
                                        upstream->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

/* A client tries again after REFUSED_STREAM, which is futile if the upstream never serves. */
static void turn_away(struct h2_stream *stream)
{
    if (stream->relay->upstream_has_served) {
        h2_stream_reset_guest(stream, NGHTTP2_REFUSED_STREAM);
        return;
    }
    request_audit(
        &stream->request,
        (struct audit_event){.decision = AUDIT_DENY, .reason = "the server closed the connection"});
    fail(stream, "closed the connection, or does not speak HTTP/2");
}

static void send_request(struct h2_stream *stream)
{
    const struct h2_side *upstream = &stream->relay->sides[H2_UPSTREAM];
    bool wants_upstream = upstream->session && stream->request.reply.status == 0;
    struct injection injection;

    if (wants_upstream && upstream->is_leaving) {
        turn_away(stream);
        return;
    }
    if (wants_upstream && !has_room(upstream))
        return;
    switch (request_prepare(&stream->request, &injection)) {
    case REQUEST_WAITS:
        break;
    case REQUEST_PASSES:
        submit_request(stream, &injection);
        injection_release(&injection);
        break;
    case REQUEST_REFUSED:
        reply_locally(stream);
    }
}

/*
 * Only for one that had no response. After a head, the provider reports a body that was cut. If the
 * response was whole, the rest of the request is drained: curl loses a response that a reset
 * follows.
 */
static void follow_closed_upstream(struct h2_stream *stream)
{
    uint32_t code = stream->halves[H2_UPSTREAM].close_code;

    if (stream->relay->upstream_is_lost && code != NGHTTP2_REFUSED_STREAM)
        fail(stream, "closed the connection, or does not speak HTTP/2");
    else
        h2_stream_reset_guest(stream, code);
}

static void follow_closed_guest(struct h2_stream *stream)
{
    const struct h2_half *guest = &stream->halves[H2_GUEST];
    const struct h2_half *upstream = &stream->halves[H2_UPSTREAM];
    bool is_whole =
        guest->close_code == NGHTTP2_NO_ERROR && guest->has_ended && upstream->has_ended;

    /* After an early answer, the end of the request may still be on its way. */
    if (is_whole && upstream->is_open)
        return;
    reset_upstream(stream,
                   guest->close_code == NGHTTP2_NO_ERROR ? NGHTTP2_CANCEL : guest->close_code);
    h2_stream_free(stream);
}

void h2_stream_advance(struct h2_stream *stream)
{
    const struct h2_half *upstream = &stream->halves[H2_UPSTREAM];

    if (!stream->halves[H2_GUEST].is_open)
        follow_closed_guest(stream);
    else if (stream->is_held)
        send_request(stream);
    else if (upstream->id != 0 && !upstream->is_open && !upstream->has_head && !stream->is_reset)
        follow_closed_upstream(stream);
}
