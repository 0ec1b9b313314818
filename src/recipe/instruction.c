#include "recipe/instruction.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"

static bool ends_with(struct span text, char character)
{
    return text.length > 0 && text.data[text.length - 1] == (uint8_t)character;
}

int lines_open(struct lines *lines, struct span text, struct error *error)
{
    if (text.length > 0 && memchr(text.data, '\0', text.length))
        return FAIL(error, ERROR_INVALID, "the file holds NUL bytes; save it as UTF-8");
    span_skip_prefix(&text, BYTE_ORDER_MARK);
    *lines = (struct lines){.rest = text};
    return 0;
}

bool lines_next(struct lines *lines, struct span *line)
{
    if (lines->rest.length == 0)
        return false;
    if (!span_take_until(&lines->rest, '\n', line))
        CHECK(span_take(&lines->rest, lines->rest.length, line));
    while (ends_with(*line, '\r'))
        line->length--;
    lines->number++;
    return true;
}

static bool is_named(struct span text, const char *name)
{
    return span_equal_in_any_case(span_trim(text), name);
}

int directives_take(struct lines *lines, char *escape, struct error *error)
{
    struct span line;
    struct span name;

    for (struct lines ahead = *lines; lines_next(&ahead, &line); *lines = ahead) {
        line = span_trim(line);
        if (!span_skip_prefix(&line, "#") || !span_take_until(&line, '=', &name))
            break;
        if (is_named(name, "syntax") || is_named(name, "check"))
            continue;
        if (!is_named(name, "escape"))
            break;
        if (!is_named(line, "\\") && !is_named(line, "`"))
            return FAIL(error, ERROR_INVALID, "line %u: the escape character must be \\ or `",
                        ahead.number);
        *escape = is_named(line, "`") ? '`' : '\\';
    }
    return 0;
}

/* Removes the escape character that continues a line. A doubled one continues nothing. */
static bool cut_continuation(struct span *line, char escape)
{
    struct span rest = *line;

    while (ends_with(rest, ' ') || ends_with(rest, '\t'))
        rest.length--;
    if (!ends_with(rest, escape))
        return false;
    rest.length--;
    if (ends_with(rest, escape))
        return false;
    *line = rest;
    return true;
}

char *instruction_take(struct lines *lines, char escape, unsigned *line)
{
    AUTO_BUFFER struct buffer joined = {0};
    struct span part;

    while (lines_next(lines, &part)) {
        struct span content = span_trim(part);

        if (content.length == 0 || span_skip_prefix(&content, "#"))
            continue;

        bool is_continued = cut_continuation(&part, escape);
        if (joined.length == 0 && span_trim(part).length == 0)
            continue;
        if (joined.length == 0)
            *line = lines->number;
        buffer_append_span(&joined, part);
        if (!is_continued)
            break;
    }
    if (joined.length == 0)
        return NULL;

    struct span text = span_trim(buffer_span(&joined));
    return xstrndup((const char *)text.data, text.length);
}

/* What follows the "<<", which may have a descriptor's number before it; or NULL. */
static const char *after_arrows(const char *word)
{
    return text_after(word + strspn(word, "0123456789"), "<<");
}

bool document_is_marker(const char *word)
{
    const char *name = after_arrows(word);

    return name && name[*name == '-'] && !strchr(name, '<');
}

json_t *document_take(struct lines *lines, const char *marker, struct error *error)
{
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer content = {0};
    AUTO_BUFFER struct buffer written = {0};
    const char *word = after_arrows(marker);
    bool strips_tabs = *word == '-';
    struct span line;

    for (const char *at = word + strips_tabs; *at; at++) {
        if (!strchr("\"'\\", *at))
            buffer_append(&name, at, 1);
    }
    while (lines_next(lines, &line)) {
        buffer_append_span(&written, line);
        buffer_append_u8(&written, '\n');
        while (strips_tabs && span_skip_prefix(&line, "\t"))
            continue;
        if (!span_equal(line, buffer_span(&name))) {
            buffer_append_span(&content, line);
            buffer_append_u8(&content, '\n');
            continue;
        }
        if (!text_is_utf8(buffer_span(&written))) {
            error_set(error, ERROR_INVALID, "the here-document is not UTF-8");
            return NULL;
        }
        return json_pack("{ss ss sb ss}", "name", buffer_text(&name), "content",
                         buffer_text(&content), "expands", !strpbrk(word, "\"'\\"), "lines",
                         buffer_text(&written));
    }
    error_set(error, ERROR_INVALID, "no line '%s' ends the here-document", buffer_text(&name));
    return NULL;
}
