#include "http/multipart.h"

#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "http/head.h"
#include "http/target.h"

#define LINE_END "\r\n"
#define LINE_END_SIZE 2
/* For a step that has moved on and has nothing to tell. */
#define GO_ON ((enum multipart_event)(MULTIPART_PART_ENDS + 1))

/* Parameters, as in `form-data; name="file"`. */

static void skip(struct span *text, size_t length)
{
    struct span skipped;

    CHECK(span_take(text, length, &skipped));
}

static struct span take_item(struct span *text)
{
    struct span item;

    if (!span_take_until(text, ';', &item))
        CHECK(span_take(text, text->length, &item));
    return http_trimmed(item);
}

/* Browsers leave a backslash as it is, so it escapes only itself and a quotation mark. */
static bool take_quoted(struct span *text, struct buffer *value)
{
    for (uint8_t byte; span_take_u8(text, &byte);) {
        if (byte == '"')
            return take_item(text).length == 0;
        if (byte == '\\' && span_skip_prefix(text, "\""))
            byte = '"';
        else if (byte == '\\')
            span_skip_prefix(text, "\\");
        buffer_append_u8(value, byte);
    }
    return false;
}

/* Leaves *found NULL if there is none. False if the parameters are malformed or repeat it. */
static bool find_parameter(struct span text, const char *wanted, char **found)
{
    take_item(&text);
    while (http_trimmed(text).length > 0) {
        AUTO_BUFFER struct buffer value = {0};
        struct span name;

        if (!span_take_until(&text, '=', &name) || !http_is_token(http_trimmed(name)))
            return false;
        text = http_trimmed(text);
        if (!span_skip_prefix(&text, "\""))
            buffer_append_span(&value, take_item(&text));
        else if (!take_quoted(&text, &value))
            return false;

        if (!span_equal_in_any_case(http_trimmed(name), wanted))
            continue;
        if (*found)
            return false;
        *found = xstrdup(buffer_text(&value));
    }
    return true;
}

int multipart_init(struct multipart *parser, const char *content_type, struct error *error)
{
    AUTO_FREE char *boundary = NULL;

    *parser = (struct multipart){0};
    if (!find_parameter(span_of_text(content_type), "boundary", &boundary) || !boundary ||
        !*boundary ||
        !text_format(parser->delimiter, sizeof(parser->delimiter), LINE_END "--%s", boundary))
        return FAIL(error, ERROR_INVALID, "Content-Type must give one boundary of 1 to %d bytes",
                    MULTIPART_BOUNDARY_MAX);
    return 0;
}

void multipart_release(struct multipart *parser)
{
    free(TAKE(parser->name));
    free(TAKE(parser->filename));
}

/* A part's head. */

/* Some clients put an exact name (RFC 8187) beside an approximate one. */
static bool prefer_exact_filename(struct multipart *parser, struct span disposition)
{
    static const char charset[] = "UTF-8'";
    AUTO_FREE char *exact = NULL;

    if (!find_parameter(disposition, "filename*", &exact))
        return false;
    if (!exact)
        return true;

    char *quote = strncasecmp(exact, charset, strlen(charset)) == 0
                      ? strchr(exact + strlen(charset), '\'')
                      : NULL;
    if (!quote || !http_percent_decode(quote + 1))
        return false;
    free(parser->filename);
    parser->filename = xstrdup(quote + 1);
    return true;
}

static int read_field(struct multipart *parser, struct span line, struct error *error)
{
    struct span name;
    struct span value;

    if (!http_field_split(line, &name, &value))
        return FAIL(error, ERROR_INVALID, "a part of the form has a malformed header field");
    if (span_equal_in_any_case(name, "Content-Disposition") &&
        !(find_parameter(value, "name", &parser->name) &&
          find_parameter(value, "filename", &parser->filename) &&
          prefer_exact_filename(parser, value)))
        return FAIL(error, ERROR_INVALID, "a part of the form has a malformed Content-Disposition");
    if (span_equal_in_any_case(name, "Content-Transfer-Encoding") &&
        !span_equal_in_any_case(value, "binary") && !span_equal_in_any_case(value, "8bit") &&
        !span_equal_in_any_case(value, "7bit"))
        return FAIL(error, ERROR_INVALID,
                    "send each part's own bytes, with no Content-Transfer-Encoding");
    return 0;
}

/* GO_ON if there was a whole line. */
static enum multipart_event take_line(struct multipart *parser, struct span *input,
                                      struct span *line, struct error *error)
{
    size_t room = MULTIPART_HEAD_MAX - parser->head_size;
    const uint8_t *end = memmem(input->data, LESSER(input->length, room), LINE_END, LINE_END_SIZE);

    if (!end && input->length < room)
        return MULTIPART_NEEDS_INPUT;
    if (!end)
        return FAIL(error, ERROR_INVALID, "the head of a part of the form exceeds %zu bytes",
                    MULTIPART_HEAD_MAX);
    CHECK(span_take(input, (size_t)(end - input->data), line) && span_skip_prefix(input, LINE_END));
    parser->head_size += line->length + LINE_END_SIZE;
    return GO_ON;
}

static enum multipart_event read_head(struct multipart *parser, struct span *input,
                                      struct error *error)
{
    struct span line;

    enum multipart_event event = take_line(parser, input, &line, error);
    if (event != GO_ON)
        return event;
    if (line.length > 0)
        return read_field(parser, line, error) < 0 ? MULTIPART_FAILED : GO_ON;
    parser->state = MULTIPART_BEFORE_TEXT;
    parser->is_in_part = true;
    return MULTIPART_PART_BEGINS;
}

/* Boundaries, and the text between them. */

/* Where there is no text at all, the boundary needs no line end of its own. */
static enum multipart_event begin_text(struct multipart *parser, struct span *input)
{
    const char *boundary = parser->delimiter + LINE_END_SIZE;

    if (input->length < strlen(boundary))
        return MULTIPART_NEEDS_INPUT;
    parser->state =
        span_skip_prefix(input, boundary) ? MULTIPART_AFTER_BOUNDARY : MULTIPART_IN_TEXT;
    parser->head_size = 0;
    return GO_ON;
}

static enum multipart_event read_text(struct multipart *parser, struct span *input,
                                      struct span *content)
{
    size_t size = strlen(parser->delimiter);

    if (input->length < size)
        return MULTIPART_NEEDS_INPUT;
    if (span_skip_prefix(input, parser->delimiter)) {
        parser->state = MULTIPART_AFTER_BOUNDARY;
        return GO_ON;
    }

    /* The last bytes may turn out to start a delimiter. */
    const uint8_t *found = memmem(input->data, input->length, parser->delimiter, size);
    CHECK(span_take(input, found ? (size_t)(found - input->data) : input->length - size + 1,
                    content));
    return parser->is_in_part ? MULTIPART_CONTENT : GO_ON;
}

/* Only the rest of the line shows that a boundary is one, and so that the part before is whole. */
static enum multipart_event end_boundary(struct multipart *parser, struct span *input,
                                         struct error *error)
{
    bool was_in_part = parser->is_in_part;
    struct span line;

    if (span_skip_prefix(input, "--")) {
        parser->state = MULTIPART_IN_EPILOGUE;
    } else {
        enum multipart_event event = take_line(parser, input, &line, error);
        if (event != GO_ON)
            return event;
        if (http_trimmed(line).length > 0)
            return FAIL(error, ERROR_INVALID, "the form's boundary occurs within its content");
        parser->state = MULTIPART_IN_HEAD;
    }
    multipart_release(parser);
    parser->is_in_part = false;
    return was_in_part ? MULTIPART_PART_ENDS : GO_ON;
}

enum multipart_event multipart_next(struct multipart *parser, struct span *input,
                                    struct span *content, struct error *error)
{
    enum multipart_event event = GO_ON;

    while (event == GO_ON && input->length > 0) {
        switch (parser->state) {
        case MULTIPART_BEFORE_TEXT:
            event = begin_text(parser, input);
            break;
        case MULTIPART_IN_TEXT:
            event = read_text(parser, input, content);
            break;
        case MULTIPART_AFTER_BOUNDARY:
            event = end_boundary(parser, input, error);
            break;
        case MULTIPART_IN_HEAD:
            event = read_head(parser, input, error);
            break;
        case MULTIPART_IN_EPILOGUE:
            skip(input, input->length);
            break;
        }
    }
    return event == GO_ON ? MULTIPART_NEEDS_INPUT : event;
}

bool multipart_is_complete(const struct multipart *parser)
{
    return parser->state == MULTIPART_IN_EPILOGUE;
}
