#include "gateway/h2.h"

#define FILTER_STEP KIB(32)
#define KEPT_CAPACITY_MAX KIB(256)

static size_t window_growth_in_all;

static void grow_window(nghttp2_session *session, struct h2_half *half)
{
    if (half->passed < half->window || half->window == H2_WINDOW_MAX ||
        window_growth_in_all + half->window > H2_WINDOW_GROWTH_IN_ALL_MAX)
        return;
    window_growth_in_all += half->window;
    half->window *= 2;
    half->passed = 0;
    nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, half->id,
                                          (int32_t)half->window);
}

/* Lets the sender replace bytes that we hold no longer. */
static void reopen_window(struct h2_stream *stream, enum h2_peer from, size_t size)
{
    struct h2_half *half = &stream->halves[from];

    if (!half->is_open || half->has_ended)
        return;
    nghttp2_session_consume_stream(h2_session(stream, from), half->id, size);
    half->passed += size;
    if (!half->is_discarded)
        grow_window(h2_session(stream, from), half);
}

static void consume(struct h2_stream *stream, enum h2_peer from, size_t size)
{
    struct buffer *data = &stream->halves[from].data;

    buffer_consume(data, size);
    if (data->length == 0 && data->capacity > KEPT_CAPACITY_MAX)
        buffer_release(data);
    reopen_window(stream, from, size);
}

void h2_body_wake(struct h2_stream *stream, enum h2_peer from)
{
    const struct h2_half *receiver = &stream->halves[h2_other(from)];

    /* It fails, harmlessly, if the provider was not waiting. */
    if (receiver->is_open)
        nghttp2_session_resume_data(h2_session(stream, h2_other(from)), receiver->id);
}

void h2_body_take(struct h2_stream *stream, enum h2_peer from, struct span data)
{
    if (stream->halves[from].is_discarded) {
        reopen_window(stream, from, data.length);
        return;
    }
    buffer_append_span(&stream->halves[from].data, data);
    h2_body_wake(stream, from);
}

void h2_body_discard(struct h2_stream *stream, enum h2_peer from)
{
    stream->halves[from].is_discarded = true;
    consume(stream, from, stream->halves[from].data.length);
}

void h2_body_release(struct h2_half *half)
{
    window_growth_in_all -= half->window - H2_WINDOW_MIN;
    buffer_release(&half->data);
}

static bool is_filtered(const struct h2_stream *stream, enum h2_peer from)
{
    return from == H2_UPSTREAM && response_is_filtered(&stream->response);
}

/* Filters until more than `wanted` bytes are ready, so that the last frame can carry the end. */
static bool run_filter(struct h2_stream *stream, size_t wanted)
{
    struct h2_half *half = &stream->halves[H2_UPSTREAM];

    while (stream->filtered.length <= wanted && !stream->is_filter_finished) {
        bool has_more = response_has_more(&stream->response);
        size_t size = has_more ? 0 : LESSER(half->data.length, FILTER_STEP);

        if (!has_more && size == 0) {
            stream->is_filter_finished = half->has_ended;
            return !half->has_ended || response_finish(&stream->response, &stream->filtered);
        }
        if (!response_filter(&stream->response, span_of(buffer_span(&half->data).data, size),
                             &stream->filtered))
            return false;
        consume(stream, H2_UPSTREAM, size);
    }
    return true;
}

static ssize_t cut_response(struct h2_stream *stream, uint32_t code)
{
    /* Some clients take NO_ERROR for the end of the body. */
    h2_stream_reset_guest(stream, code == NGHTTP2_NO_ERROR ? NGHTTP2_INTERNAL_ERROR : code);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static ssize_t promise(nghttp2_session *session, int32_t id, UNUSED uint8_t *room, size_t room_size,
                       uint32_t *flags, UNUSED nghttp2_data_source *source, void *context)
{
    const struct h2_side *side = context;
    struct h2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    enum h2_peer from = h2_other(side->peer);

    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    const struct h2_half *half = &stream->halves[from];
    size_t ready = half->data.length;
    bool is_all = half->has_ended;

    if (is_filtered(stream, from)) {
        if (!run_filter(stream, room_size))
            return cut_response(stream, NGHTTP2_INTERNAL_ERROR);
        ready = stream->filtered.length;
        is_all = stream->is_filter_finished;
    }
    if (ready == 0 && !is_all)
        return from == H2_UPSTREAM && !half->is_open ? cut_response(stream, half->close_code)
                                                     : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (is_all && ready <= room_size) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (h2_stream_pass_trailers(stream, from))
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
    return (ssize_t)LESSER(ready, room_size);
}

const nghttp2_data_provider h2_body_provider = {.read_callback = promise};

void h2_body_give(struct h2_stream *stream, enum h2_peer from, size_t size, struct buffer *to)
{
    if (is_filtered(stream, from)) {
        buffer_append(to, buffer_span(&stream->filtered).data, size);
        buffer_consume(&stream->filtered, size);
    } else {
        buffer_append(to, buffer_span(&stream->halves[from].data).data, size);
        consume(stream, from, size);
    }
}
