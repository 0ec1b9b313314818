#include "http/body.h"

#include "base/text.h"

#define CHUNK_DIGITS_MAX 16

void http_body_start(struct http_body *body, const struct http_head *head)
{
    *body = (struct http_body){.remaining = head->content_length, .is_response = head->status != 0};
    if (head->is_chunked)
        body->state = HTTP_BODY_CHUNK_SIZE;
    else if (body->remaining > 0)
        body->state = HTTP_BODY_PLAIN;
    else if (body->is_response && !head->has_content_length)
        body->state = HTTP_BODY_UNTIL_CLOSE;
}

static enum http_parse take_line(struct span *input, struct span *line, struct http_fault *fault)
{
    struct span window = span_of(input->data, LESSER(input->length, HTTP_CHUNK_LINE_MAX));

    if (!span_take_until(&window, '\n', line)) {
        return input->length < HTTP_CHUNK_LINE_MAX
                   ? HTTP_PARSE_MORE
                   : http_fail(fault, 400, "a line of the chunked framing is longer than 4 KiB");
    }
    CHECK(span_take_until(input, '\n', line));
    if (line->length == 0 || line->data[--line->length] != '\r' || !http_is_field_value(*line))
        return http_fail(fault, 400, "every line of the chunked framing must end with CR LF");
    return HTTP_PARSE_DONE;
}

/* A quote left open would make a laxer parser read on past the end of the line. */
static bool closes_its_quotes(struct span extensions)
{
    bool is_quoted = false;
    uint8_t byte;

    while (span_take_u8(&extensions, &byte)) {
        if (byte == '"')
            is_quoted = !is_quoted;
        else if (byte == '\\' && (!is_quoted || !span_take_u8(&extensions, &byte)))
            return false;
    }
    return !is_quoted;
}

static bool parse_chunk_size(struct span line, uint64_t *size)
{
    struct span digits = line;
    uint8_t byte;

    if (span_take_until(&line, ';', &digits) && !closes_its_quotes(line))
        return false;
    if (digits.length == 0 || digits.length > CHUNK_DIGITS_MAX)
        return false;
    *size = 0;
    while (span_take_u8(&digits, &byte)) {
        int digit = text_hex_digit(byte);

        if (digit < 0)
            return false;
        *size = *size << 4 | (unsigned)digit;
    }
    return *size <= INT64_MAX;
}

static enum http_parse read_line(struct http_body *body, struct span line, struct http_fault *fault)
{
    struct span name;
    struct span value;

    if (body->state == HTTP_BODY_CHUNK_SIZE) {
        /* Some servers pad the size with spaces. */
        if (!parse_chunk_size(body->is_response ? http_trimmed(line) : line, &body->remaining))
            return http_fail(fault, 400, "a chunk's size must be one hexadecimal number");
        body->state = body->remaining > 0 ? HTTP_BODY_CHUNK_DATA : HTTP_BODY_TRAILERS;
    } else if (body->state == HTTP_BODY_CHUNK_END) {
        if (line.length > 0)
            return http_fail(fault, 400, "a chunk is longer than its size says");
        body->state = HTTP_BODY_CHUNK_SIZE;
    } else if (line.length == 0) {
        body->state = HTTP_BODY_ENDED;
    } else {
        body->trailer_bytes += line.length;
        if (body->trailer_bytes > HTTP_TRAILERS_MAX)
            return http_fail(fault, 431, "the trailers are larger than 16 KiB");
        if (!http_field_split(line, &name, &value))
            return http_fail(fault, 400, "a trailer must be a name, a colon and a value");
        if (body->trailers) {
            buffer_append_span(body->trailers, name);
            buffer_append_u8(body->trailers, '\0');
            buffer_append_span(body->trailers, value);
            buffer_append_u8(body->trailers, '\0');
        }
    }
    return HTTP_PARSE_DONE;
}

enum http_parse http_body_decode(struct http_body *body, struct span *input, struct span *content,
                                 struct http_fault *fault)
{
    *content = span_of("", 0);
    if (body->state == HTTP_BODY_UNTIL_CLOSE) {
        CHECK(span_take(input, input->length, content));
        return HTTP_PARSE_MORE;
    }
    while (body->state != HTTP_BODY_ENDED && body->remaining == 0) {
        struct span line;
        enum http_parse result = take_line(input, &line, fault);

        if (result == HTTP_PARSE_DONE)
            result = read_line(body, line, fault);
        if (result != HTTP_PARSE_DONE)
            return result;
    }
    if (body->remaining > 0) {
        CHECK(span_take(input, LESSER(input->length, body->remaining), content));
        body->remaining -= content->length;
        if (body->remaining == 0)
            body->state = body->state == HTTP_BODY_PLAIN ? HTTP_BODY_ENDED : HTTP_BODY_CHUNK_END;
    }
    return body->state == HTTP_BODY_ENDED ? HTTP_PARSE_DONE : HTTP_PARSE_MORE;
}

void http_chunk_encode(struct buffer *to, struct span content)
{
    buffer_printf(to, "%zx\r\n", content.length);
    buffer_append_span(to, content);
    buffer_append_span(to, span_of_text("\r\n"));
}
