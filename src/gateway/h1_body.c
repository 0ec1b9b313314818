#include "gateway/h1_body.h"

/* Pieces are gathered up to this size, so that each chunk does not cost a write of its own. */
#define BATCH_SIZE KIB(64)

void h1_append_text(struct buffer *to, const char *text)
{
    buffer_append_span(to, span_of_text(text));
}

void h1_append_fields(struct buffer *to, const struct http_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        h1_append_text(to, fields[i].name);
        h1_append_text(to, ": ");
        h1_append_text(to, fields[i].value);
        h1_append_text(to, "\r\n");
    }
}

void h1_body_start(struct h1_body *body, const struct http_head *head)
{
    http_body_start(&body->framing, head);
    body->framing.trailers = &body->trailers;
}

void h1_body_release(struct h1_body *body)
{
    buffer_release(&body->trailers);
    *body = (struct h1_body){0};
}

static bool is_filtered(const struct h1_body *body)
{
    return body->response && response_is_filtered(body->response);
}

static bool has_more(const struct h1_body *body)
{
    return body->response && response_has_more(body->response);
}

static void append_chunk(struct buffer *batch, struct span content)
{
    if (content.length > 0)
        http_chunk_encode(batch, content);
}

static bool pass_content(struct h1_body *body, struct span content, struct buffer *batch)
{
    AUTO_BUFFER struct buffer filtered = {0};

    if (!body->sends_chunks && is_filtered(body))
        return response_filter(body->response, content, batch);
    if (!body->sends_chunks) {
        endpoint_write(body->to, content);
        return true;
    }
    if (is_filtered(body)) {
        if (!response_filter(body->response, content, &filtered))
            return false;
        content = buffer_span(&filtered);
    }
    append_chunk(batch, content);
    return true;
}

static void append_trailers(struct h1_body *body, struct buffer *batch)
{
    AUTO_FIELDS struct field_list received = {0};
    AUTO_FIELDS struct field_list passing = {0};
    struct span text = buffer_span(&body->trailers);
    const char *name;
    const char *value;

    while (received.count < HTTP_FIELDS_MAX && span_take_text(&text, &name) &&
           span_take_text(&text, &value))
        field_list_add(&received, name, value);
    if (body->response)
        response_pass_fields(body->response, received.items, received.count, &passing);
    else
        request_pass_trailers(&received, &passing);
    h1_append_fields(batch, passing.items, passing.count);
}

static enum h1_progress finish(struct h1_body *body, struct buffer *batch)
{
    AUTO_BUFFER struct buffer last = {0};

    if (is_filtered(body) && !response_finish(body->response, body->sends_chunks ? &last : batch))
        return H1_BODY_BROKEN;
    if (body->sends_chunks) {
        append_chunk(batch, buffer_span(&last));
        h1_append_text(batch, "0\r\n");
        append_trailers(body, batch);
        h1_append_text(batch, "\r\n");
    }
    return H1_BODY_SENT;
}

/* Once all that has arrived is used. */
static enum h1_progress run_dry(struct h1_body *body, struct buffer *batch)
{
    if (body->framing.state == HTTP_BODY_ENDED)
        return finish(body, batch);
    if (!endpoint_has_ended(body->from))
        return H1_BODY_WAITS;
    bool was_reset = endpoint_was_cut(body->from) && endpoint_failure(body->from);

    if (body->framing.state == HTTP_BODY_UNTIL_CLOSE && !was_reset)
        return finish(body, batch);
    return H1_BODY_CUT;
}

static enum h1_progress pass_pieces(struct h1_body *body, struct span *input, struct buffer *batch)
{
    while (!endpoint_is_congested(body->to)) {
        struct span content = span_of("", 0);
        struct http_fault fault;

        if (!has_more(body)) {
            if (http_body_decode(&body->framing, input, &content, &fault) == HTTP_PARSE_FAILED)
                return H1_BODY_BROKEN;
            if (content.length == 0)
                return run_dry(body, batch);
        }
        if (!pass_content(body, content, batch))
            return H1_BODY_BROKEN;
        if (batch->length >= BATCH_SIZE) {
            endpoint_write(body->to, buffer_span(batch));
            buffer_clear(batch);
        }
    }
    return H1_BODY_WAITS;
}

enum h1_progress h1_body_pump(struct h1_body *body)
{
    AUTO_BUFFER struct buffer batch = {0};
    struct span input = endpoint_input(body->from);
    size_t offered = input.length;
    enum h1_progress progress = pass_pieces(body, &input, &batch);

    endpoint_write(body->to, buffer_span(&batch));
    endpoint_consume(body->from, offered - input.length);
    return progress;
}
