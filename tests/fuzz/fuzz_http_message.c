/* A stream of requests, or of responses, reads the same whether it arrives at once or in pieces. */
#include "http/body.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef enum http_parse head_parser(struct http_head *head, struct span *input,
                                    struct http_fault *fault);

struct reader {
    head_parser *parse_head;
    struct http_head head;
    struct http_body body;
    bool is_in_body;
    uint64_t body_size;
    struct buffer held;
    struct buffer transcript;
};

static void note_head(struct reader *reader)
{
    const struct http_head *head = &reader->head;

    if (head->method) {
        CHECK(http_is_token(span_of_text(head->method)) && !strpbrk(head->target, " \t\r\n"));
        CHECK(!head->is_chunked || !http_head_field(head, "Content-Length"));
        buffer_printf(&reader->transcript, "%s %s", head->method, head->target);
    } else {
        CHECK(http_is_field_value(span_of_text(head->reason)));
        CHECK(!head->is_chunked || !head->has_content_length);
        buffer_printf(&reader->transcript, "%d %s", head->status, head->reason);
    }
    buffer_printf(&reader->transcript, " %d\n", head->keeps_alive);
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];

        CHECK(http_is_token(span_of_text(field->name)) && !strpbrk(field->value, "\r\n"));
        buffer_printf(&reader->transcript, "%s=%s\n", field->name, field->value);
    }
    http_body_start(&reader->body, head);
    reader->body.trailers = &reader->transcript;
    reader->body_size = 0;
}

static enum http_parse read_body(struct reader *reader, struct span *input,
                                 struct http_fault *fault)
{
    enum http_parse result;
    struct span content;

    do {
        result = http_body_decode(&reader->body, input, &content, fault);
        buffer_append_span(&reader->transcript, content);
        reader->body_size += content.length;
    } while (result == HTTP_PARSE_MORE && content.length > 0);
    if (result == HTTP_PARSE_DONE) {
        CHECK(reader->head.is_chunked || reader->body_size == reader->head.content_length);
        buffer_printf(&reader->transcript, "<end>");
        http_head_release(&reader->head);
    }
    return result;
}

static bool feed(struct reader *reader, struct span piece)
{
    enum http_parse result = HTTP_PARSE_DONE;
    struct http_fault fault;

    buffer_append_span(&reader->held, piece);
    struct span input = buffer_span(&reader->held);
    while (result == HTTP_PARSE_DONE) {
        result = reader->is_in_body ? read_body(reader, &input, &fault)
                                    : reader->parse_head(&reader->head, &input, &fault);
        if (result == HTTP_PARSE_DONE && !reader->is_in_body)
            note_head(reader);
        reader->is_in_body ^= result == HTTP_PARSE_DONE;
    }
    if (result == HTTP_PARSE_FAILED) {
        buffer_printf(&reader->transcript, "<%d %s>", fault.status, fault.message);
        return false;
    }
    buffer_consume(&reader->held, reader->held.length - input.length);
    CHECK(reader->held.length <= (reader->is_in_body ? HTTP_CHUNK_LINE_MAX : HTTP_HEAD_MAX));
    return true;
}

static struct buffer transcribe(head_parser *parse_head, struct span input, size_t piece_size)
{
    struct reader reader = {.parse_head = parse_head};
    struct span piece;

    while (input.length > 0 && span_take(&input, LESSER(input.length, piece_size), &piece) &&
           feed(&reader, piece))
        continue;
    http_head_release(&reader.head);
    buffer_release(&reader.held);
    return reader.transcript;
}

static void compare(head_parser *parse_head, struct span input)
{
    AUTO_BUFFER struct buffer whole = transcribe(parse_head, input, input.length);
    AUTO_BUFFER struct buffer pieces = transcribe(parse_head, input, 1 + input.length % 7);

    CHECK(span_equal(buffer_span(&whole), buffer_span(&pieces)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    compare(http_head_parse, span_of(data, size));
    compare(http_head_parse_response, span_of(data, size));
    return 0;
}
