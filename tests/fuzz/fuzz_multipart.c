/*
 * A form must read the same whole and in pieces. The input is the size of the pieces, a
 * Content-Type and a line feed, then the body. The Content-Type is also read as a Range.
 */
#include "base/buffer.h"
#include "base/memory.h"
#include "http/multipart.h"
#include "http/range.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* False once the form has failed. */
static bool take_events(struct multipart *parser, struct buffer *pending, struct buffer *story)
{
    for (;;) {
        struct span input = buffer_span(pending);
        struct span content;
        struct error error;

        enum multipart_event event = multipart_next(parser, &input, &content, &error);
        if (event == MULTIPART_CONTENT) {
            CHECK(content.length > 0);
            buffer_append_span(story, content);
        } else if (event == MULTIPART_PART_BEGINS) {
            buffer_printf(story, "<%s|%s>", parser->name ? parser->name : "-",
                          parser->filename ? parser->filename : "-");
        } else if (event != MULTIPART_NEEDS_INPUT) {
            buffer_printf(story, "<%s>", event == MULTIPART_FAILED ? error.message : "end");
        }
        buffer_consume(pending, pending->length - input.length);
        if (event == MULTIPART_FAILED || event == MULTIPART_NEEDS_INPUT)
            return event == MULTIPART_NEEDS_INPUT;
    }
}

static void read_form(const char *type, struct span body, size_t step, struct buffer *story)
{
    __attribute__((cleanup(multipart_release))) struct multipart parser;
    AUTO_BUFFER struct buffer pending = {0};
    struct span piece;
    struct error error;

    if (multipart_init(&parser, type, &error) < 0)
        return;
    while (body.length > 0 && span_take(&body, LESSER(step, body.length), &piece)) {
        buffer_append_span(&pending, piece);
        if (!take_events(&parser, &pending, story))
            return;
        CHECK(pending.length < MULTIPART_HEAD_MAX);
    }
    buffer_append_u8(story, multipart_is_complete(&parser));
}

static void check_range(const char *value, uint64_t size)
{
    struct http_range range;

    if (http_range_parse(value, &range) && http_range_fit(&range, size))
        CHECK(range.length > 0 && range.offset < size && range.length <= size - range.offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer in_pieces = {0};
    struct span body = span_of(data, size);
    struct span line;
    uint8_t step;

    if (!span_take_u8(&body, &step) || !span_take_until(&body, '\n', &line))
        return 0;

    AUTO_FREE char *type = xstrndup((const char *)line.data, line.length);
    check_range(type, step);
    read_form(type, body, SIZE_MAX, &whole);
    read_form(type, body, step + 1u, &in_pieces);
    CHECK(span_equal(buffer_span(&whole), buffer_span(&in_pieces)));
    return 0;
}
