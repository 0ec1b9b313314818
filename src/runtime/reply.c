#include "runtime/reply.h"

#include <strings.h>

#include "base/json.h"
#include "base/text.h"

#define STATUS_DIGITS 3
#define STATUS_MAX 599

static struct reply reply_of(enum reply_kind kind, const char *text)
{
    struct reply reply = {kind};

    text_copy(reply.text, sizeof(reply.text), text);
    text_make_printable(reply.text);
    return reply;
}

struct reply reply_take_qmp(struct span *input)
{
    const char *event;
    const char *text;
    struct span line;

    if (!span_take_until(input, '\n', &line))
        return reply_of(REPLY_INCOMPLETE, "");

    AUTO_JSON json_t *message = json_loadb((const char *)line.data, line.length, 0, NULL);
    if (!json_is_object(message))
        return reply_of(REPLY_MALFORMED, "");
    if (json_object_get(message, "return"))
        return reply_of(REPLY_SUCCESS, "");
    if (json_unpack(message, "{s:{s:s}}", "error", "desc", &text) == 0)
        return reply_of(REPLY_FAILURE, text);
    if (json_unpack(message, "{s:s, s:{s:s}}", "event", &event, "data", "status", &text) == 0 &&
        text_equal(event, "MIGRATION"))
        return reply_of(REPLY_MIGRATION, text);
    return reply_of(REPLY_OTHER, "");
}

static bool take_line(struct span *input, struct span *line)
{
    if (!span_take_until(input, '\n', line))
        return false;
    if (line->length > 0 && line->data[line->length - 1] == '\r')
        line->length--;
    return true;
}

static bool take_prefix(struct span *line, const char *prefix)
{
    struct span rest = *line;
    struct span start;

    if (!span_take(&rest, strlen(prefix), &start) ||
        strncasecmp((const char *)start.data, prefix, start.length) != 0)
        return false;
    *line = rest;
    return true;
}

/* Firecracker neither chunks a body nor ends one by closing. */
struct reply reply_take_http(struct span *input)
{
    struct span rest = *input;
    struct span line;
    struct span digits;
    struct span body;
    uint64_t status;
    uint64_t length = 0;

    if (!take_line(&rest, &line))
        return reply_of(REPLY_INCOMPLETE, "");
    if (!take_prefix(&line, "HTTP/1.1 ") || !span_take(&line, STATUS_DIGITS, &digits) ||
        !text_parse_number(digits, STATUS_MAX, &status))
        return reply_of(REPLY_MALFORMED, "");
    for (bool in_head = true; in_head;) {
        if (!take_line(&rest, &line))
            return reply_of(REPLY_INCOMPLETE, "");
        in_head = line.length > 0;
        if (take_prefix(&line, "Content-Length: ") && !text_parse_number(line, INT32_MAX, &length))
            return reply_of(REPLY_MALFORMED, "");
    }
    if (!span_take(&rest, length, &body))
        return reply_of(REPLY_INCOMPLETE, "");
    *input = rest;
    if (status / 100 == 2)
        return reply_of(REPLY_SUCCESS, "");

    AUTO_JSON json_t *fault = json_loadb((const char *)body.data, body.length, 0, NULL);
    const char *text = json_string_value(json_object_get(fault, "fault_message"));
    return reply_of(REPLY_FAILURE, text ? text : "no reason given");
}

enum error_code reply_error_code(const struct reply *reply)
{
    return strstr(reply->text, "No space left on device") ? ERROR_DISK_FULL : ERROR_INTERNAL;
}
