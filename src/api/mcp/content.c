#include "api/mcp/content.h"

#include <inttypes.h>

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"

#define ESCAPE 0x1b
#define CONTINUATIONS_MAX 3

void excerpt_add(struct excerpt *excerpt, struct span bytes)
{
    struct span first;

    CHECK(span_take(&bytes, LESSER(bytes.length, EXCERPT_HEAD_MAX - excerpt->head.length), &first));
    buffer_append_span(&excerpt->head, first);
    buffer_append_span(&excerpt->tail, bytes);

    size_t surplus = excerpt->tail.length - LESSER(excerpt->tail.length, EXCERPT_TAIL_MAX);
    buffer_consume(&excerpt->tail, surplus);
    excerpt->cut += surplus;
}

void excerpt_release(struct excerpt *excerpt)
{
    buffer_release(&excerpt->head);
    buffer_release(&excerpt->tail);
}

static bool is_continuation(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

struct span content_whole_characters(struct span text)
{
    for (size_t back = 1; back <= LESSER(text.length, CONTINUATIONS_MAX); back++) {
        uint8_t byte = text.data[text.length - back];
        size_t size = 1 + (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);

        if (!is_continuation(byte))
            return span_of(text.data, text.length - (size > back ? back : 0));
    }
    return text;
}

static struct span from_first_character(struct span text)
{
    struct span rest = text;
    uint8_t byte;

    for (int i = 0; i < CONTINUATIONS_MAX && span_take_u8(&rest, &byte) && is_continuation(byte);
         i++)
        text = rest;
    return text;
}

/* What follows an ESC in a control sequence: '[', parameters, and one final byte. */
static bool take_sequence(struct span *text)
{
    struct span rest = *text;
    uint8_t byte;

    if (!span_take_u8(&rest, &byte) || byte != '[')
        return false;
    while (span_take_u8(&rest, &byte) && byte >= ' ' && byte <= '~') {
        if (byte >= '@') {
            *text = rest;
            return true;
        }
    }
    return false;
}

static void write_lines(struct span text, struct buffer *to)
{
    uint8_t last = '\n';
    uint8_t byte;

    while (span_take_u8(&text, &byte)) {
        if (byte != ESCAPE || !take_sequence(&text))
            buffer_append_u8(to, last = byte);
    }
    if (last != '\n')
        buffer_append_u8(to, '\n');
}

void excerpt_write(const struct excerpt *excerpt, struct buffer *to)
{
    AUTO_BUFFER struct buffer whole = {0};
    struct span head = buffer_span(&excerpt->head);
    struct span tail = buffer_span(&excerpt->tail);
    uint64_t total = head.length + excerpt->cut + tail.length;

    if (excerpt->cut == 0) {
        buffer_append_span(&whole, head);
        buffer_append_span(&whole, tail);
        write_lines(buffer_span(&whole), to);
        return;
    }
    head = content_whole_characters(head);
    tail = from_first_character(tail);
    write_lines(head, to);
    buffer_printf(to, "[%" PRIu64 " of %" PRIu64 " bytes were cut here]\n",
                  total - head.length - tail.length, total);
    write_lines(tail, to);
}

json_t *content_text(struct span text)
{
    AUTO_FREE char *copy = xzalloc(text.length + 1);
    uint8_t byte;

    for (char *next = copy; span_take_u8(&text, &byte); next++)
        *next = (char)(byte ? byte : '?');
    text_make_utf8(copy);
    return json_pack("{ss ss}", "type", "text", "text", copy);
}

static bool has_at(struct span bytes, size_t offset, const char *signature)
{
    struct span found;

    return span_take(&bytes, offset, &found) && span_take(&bytes, strlen(signature), &found) &&
           span_equal(found, span_of_text(signature));
}

const char *content_image_type(struct span bytes)
{
    if (has_at(bytes, 0, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (has_at(bytes, 0, "\xff\xd8\xff"))
        return "image/jpeg";
    if (has_at(bytes, 0, "GIF87a") || has_at(bytes, 0, "GIF89a"))
        return "image/gif";
    return has_at(bytes, 0, "RIFF") && has_at(bytes, 8, "WEBP") ? "image/webp" : NULL;
}

json_t *content_image(struct span bytes)
{
    AUTO_BUFFER struct buffer encoded = {0};
    const char *type = content_image_type(bytes);

    if (!type || bytes.length > IMAGE_MAX)
        return NULL;
    base64_encode(&encoded, bytes);
    return json_pack("{ss ss ss}", "type", "image", "mimeType", type, "data",
                     buffer_text(&encoded));
}
