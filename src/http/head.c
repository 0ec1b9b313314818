#include "http/head.h"

#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "proto/field_name.h"

#define CRLF_SIZE 2
#define STATUS_DIGITS 3
#define STATUS_MIN 100
#define STATUS_MAX 999

enum message_kind {
    REQUEST,
    RESPONSE
};

static bool is_alphanumeric(uint8_t byte)
{
    return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

static bool is_control(uint8_t byte)
{
    return (byte < ' ' && byte != '\t') || byte == 0x7f;
}

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t';
}

static bool consists_of_alphanumerics_and(struct span text, const char *others)
{
    uint8_t byte;

    while (span_take_u8(&text, &byte)) {
        if (!is_alphanumeric(byte) && (byte == '\0' || !strchr(others, byte)))
            return false;
    }
    return true;
}

struct span http_trimmed(struct span text)
{
    while (text.length > 0 && is_blank(text.data[0]))
        text = span_of(text.data + 1, text.length - 1);
    while (text.length > 0 && is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

bool http_is_token(struct span text)
{
    return text.length > 0 && consists_of_alphanumerics_and(text, TOKEN_PUNCTUATION);
}

bool http_is_field_value(struct span text)
{
    uint8_t byte;

    while (span_take_u8(&text, &byte)) {
        if (is_control(byte))
            return false;
    }
    return true;
}

bool http_field_split(struct span line, struct span *name, struct span *value)
{
    if (!span_take_until(&line, ':', name))
        return false;
    *value = http_trimmed(line);
    return http_is_token(*name) && http_is_field_value(*value);
}

bool http_list_next(struct span *list, struct span *item)
{
    while (span_take_until(list, ',', item) ||
           (list->length > 0 && span_take(list, list->length, item))) {
        *item = http_trimmed(*item);
        if (item->length > 0)
            return true;
    }
    return false;
}

const char *fields_find(const struct http_field *fields, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(fields[i].name, name) == 0)
            return fields[i].value;
    }
    return NULL;
}

const char *http_head_field(const struct http_head *head, const char *name)
{
    return fields_find(head->fields, head->field_count, name);
}

size_t http_head_count(const struct http_head *head, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < head->field_count; i++)
        count += strcasecmp(head->fields[i].name, name) == 0;
    return count;
}

bool http_value_lists(const char *value, const char *wanted)
{
    struct span list = span_of_text(value);
    struct span item;

    while (http_list_next(&list, &item)) {
        struct span bare;

        if (span_equal_in_any_case(span_take_until(&item, ';', &bare) ? http_trimmed(bare) : item,
                                   wanted))
            return true;
    }
    return false;
}

bool fields_list_item(const struct http_field *fields, size_t count, const char *name,
                      const char *item)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(fields[i].name, name) == 0 && http_value_lists(fields[i].value, item))
            return true;
    }
    return false;
}

bool http_head_lists(const struct http_head *head, const char *name, const char *item)
{
    return fields_list_item(head->fields, head->field_count, name, item);
}

/* Finds the blank line. It looks at each byte once, however the input was cut up. */
static enum http_parse scan(struct http_head *head, enum message_kind kind, struct span input,
                            struct http_fault *fault)
{
    while (head->scanned < input.length) {
        bool follows_cr = head->scanned > 0 && input.data[head->scanned - 1] == '\r';
        uint8_t byte = input.data[head->scanned++];
        size_t line_length = head->scanned - head->line_start;

        if (follows_cr != (byte == '\n') && (follows_cr || kind == REQUEST))
            return http_fail(fault, 400, "every line of the head must end with CR LF");
        if (is_control(byte) && byte != '\r' && byte != '\n')
            return http_fail(fault, 400, "the head contains a control character");
        if (kind == REQUEST && line_length > HTTP_LINE_MAX && head->line_start <= CRLF_SIZE)
            return http_fail(fault, 414, "the request line is longer than 16 KiB");
        if (kind == REQUEST && line_length > HTTP_LINE_MAX)
            return http_fail(fault, 431, "a header field is longer than 16 KiB");
        if (head->scanned > HTTP_HEAD_MAX)
            return http_fail(fault, 431, "the head is larger than 64 KiB");
        if (byte != '\n')
            continue;
        /* One blank line may come first: some clients send it after a body. */
        if (line_length == (follows_cr ? CRLF_SIZE : 1) && head->line_start > 0)
            return HTTP_PARSE_DONE;
        head->line_start = head->scanned;
    }
    return HTTP_PARSE_MORE;
}

/* Only for text that has passed scan. */
static struct span take_line(struct span *text)
{
    struct span line;

    CHECK(span_take_until(text, '\n', &line));
    if (line.length > 0 && line.data[line.length - 1] == '\r')
        line.length--;
    return line;
}

/* Turns the line break before each line that starts with a blank into spaces. */
static void unfold(char *text)
{
    for (char *end = strchr(text, '\n'); end; end = strchr(end + 1, '\n')) {
        if (!is_blank((uint8_t)end[1]))
            continue;
        *end = ' ';
        if (end[-1] == '\r')
            end[-1] = ' ';
    }
}

/* Makes a string of a part of the head's own copy, by overwriting the delimiter behind it. */
static const char *terminated(struct http_head *head, struct span part)
{
    char *start = head->text + ((const char *)part.data - head->text);

    start[part.length] = '\0';
    return start;
}

static enum http_parse parse_request_line(struct http_head *head, struct span line,
                                          struct http_fault *fault)
{
    struct span method;
    struct span target;
    struct span protocol;

    if (!span_take_until(&line, ' ', &method) || !span_take_until(&line, ' ', &target) ||
        !span_take_until(&line, '/', &protocol) || !http_is_token(method) || target.length == 0 ||
        memchr(target.data, '\t', target.length) || !span_equal(protocol, span_of_text("HTTP")) ||
        line.length != strlen("1.1"))
        return http_fail(fault, 400, "the request line must be: METHOD TARGET HTTP/1.1");
    head->method = terminated(head, method);
    head->target = terminated(head, target);
    head->minor_version = span_equal(line, span_of_text("1.1"));
    if (head->minor_version == 0 && !span_equal(line, span_of_text("1.0")))
        return http_fail(fault, 505, "only HTTP/1.1 and HTTP/1.0 are spoken here");
    return HTTP_PARSE_DONE;
}

static enum http_parse parse_status_line(struct http_head *head, struct span line,
                                         struct http_fault *fault)
{
    struct span version;
    struct span digits;
    uint64_t status;

    if (!span_take_until(&line, ' ', &version) || !span_take(&line, STATUS_DIGITS, &digits) ||
        !text_parse_number(digits, STATUS_MAX, &status) || status < STATUS_MIN ||
        (line.length > 0 && line.data[0] != ' '))
        return http_fail(fault, 502, "the status line must be: HTTP/1.1 STATUS REASON");
    head->minor_version = span_equal(version, span_of_text("HTTP/1.1"));
    if (head->minor_version == 0 && !span_equal(version, span_of_text("HTTP/1.0")))
        return http_fail(fault, 502, "the response is neither HTTP/1.1 nor HTTP/1.0");
    head->status = (int)status;
    head->reason = terminated(head, http_trimmed(line));
    return HTTP_PARSE_DONE;
}

static bool split_response_field(struct span line, struct span *name, struct span *value)
{
    if (!span_take_until(&line, ':', name))
        return false;
    *name = http_trimmed(*name);
    *value = http_trimmed(line);
    return http_is_token(*name);
}

static enum http_parse parse_fields(struct http_head *head, enum message_kind kind,
                                    struct span text, struct http_fault *fault)
{
    for (struct span line = take_line(&text); line.length > 0; line = take_line(&text)) {
        struct span name;
        struct span value;

        if (kind == REQUEST && head->field_count == HTTP_FIELDS_MAX)
            return http_fail(fault, 431, "the head has more than 100 fields");
        if (head->field_count == HTTP_RESPONSE_FIELDS_MAX)
            return http_fail(fault, 431, "the head has more than 256 fields");
        if (is_blank(line.data[0]))
            return http_fail(fault, 400, "a header field must not be folded over lines");
        if (!(kind == REQUEST ? http_field_split : split_response_field)(line, &name, &value))
            return http_fail(fault, 400, "a header field must be a name, a colon and a value");
        head->fields[head->field_count++] =
            (struct http_field){terminated(head, name), terminated(head, value)};
    }
    return HTTP_PARSE_DONE;
}

static enum http_parse read_framing(struct http_head *head, struct http_fault *fault)
{
    const char *length = http_head_field(head, "Content-Length");
    const char *coding = http_head_field(head, "Transfer-Encoding");

    if (http_head_count(head, "Content-Length") + http_head_count(head, "Transfer-Encoding") > 1)
        return http_fail(fault, 400, "only one Content-Length or Transfer-Encoding is allowed");
    if (length && !text_parse_number(span_of_text(length), INT64_MAX, &head->content_length))
        return http_fail(fault, 400, "Content-Length must be one decimal number");
    if (coding && head->minor_version == 0)
        return http_fail(fault, 400, "HTTP/1.0 has no Transfer-Encoding");
    if (coding && strcasecmp(coding, "chunked") != 0)
        return http_fail(fault, 400, "the only Transfer-Encoding allowed is chunked");
    head->is_chunked = coding != NULL;
    head->has_content_length = length != NULL;
    return HTTP_PARSE_DONE;
}

static enum http_parse read_meaning(struct http_head *head, struct http_fault *fault)
{
    bool asks_to_close = http_head_lists(head, "Connection", "close");
    const char *host = http_head_field(head, "Host");
    const char *expectation = http_head_field(head, "Expect");
    bool is_modern = head->minor_version > 0;

    if ((is_modern && !host) || http_head_count(head, "Host") > 1)
        return http_fail(fault, 400, "a request must have exactly one Host field");
    if (host && !consists_of_alphanumerics_and(span_of_text(host), "-._~:[]%"))
        return http_fail(fault, 400, "the Host field is not a host and port");
    if (expectation && strcasecmp(expectation, "100-continue") != 0)
        return http_fail(fault, 417, "the only expectation that can be met is 100-continue");
    head->expects_continue = is_modern && expectation;
    head->keeps_alive = is_modern && !asks_to_close;
    return read_framing(head, fault);
}

/* A length may be repeated, in one field or in several, but never differ. */
static bool read_response_length(struct http_head *head, struct span list)
{
    struct span item;
    uint64_t length;

    while (http_list_next(&list, &item)) {
        if (!text_parse_number(item, INT64_MAX, &length) ||
            (head->has_content_length && length != head->content_length))
            return false;
        head->has_content_length = true;
        head->content_length = length;
    }
    return head->has_content_length;
}

static enum http_parse read_response_meaning(struct http_head *head, struct http_fault *fault)
{
    size_t codings = http_head_count(head, "Transfer-Encoding");

    head->keeps_alive =
        !http_head_lists(head, "Connection", "close") &&
        (head->minor_version > 0 || http_head_lists(head, "Connection", "keep-alive"));
    if (codings > 0) {
        const char *coding = http_head_field(head, "Transfer-Encoding");

        if (codings > 1 || !coding || strcasecmp(coding, "chunked") != 0)
            return http_fail(fault, 502, "the only Transfer-Encoding allowed is chunked");
        head->is_chunked = true;
        /* Chunking wins, but what follows such a message is in doubt. */
        if (head->minor_version == 0 || http_head_field(head, "Content-Length"))
            head->keeps_alive = false;
        return HTTP_PARSE_DONE;
    }
    for (size_t i = 0; i < head->field_count; i++) {
        if (strcasecmp(head->fields[i].name, "Content-Length") == 0 &&
            !read_response_length(head, span_of_text(head->fields[i].value)))
            return http_fail(fault, 502, "Content-Length must be one decimal number");
    }
    return HTTP_PARSE_DONE;
}

static enum http_parse parse_lines(struct http_head *head, enum message_kind kind,
                                   struct span *input, struct http_fault *fault)
{
    enum http_parse result = scan(head, kind, *input, fault);
    struct span text;

    if (result != HTTP_PARSE_DONE)
        return result;
    CHECK(span_take(input, head->scanned, &text));
    head->text = xstrndup((const char *)text.data, text.length);
    text = span_of(head->text, text.length);

    struct span line = take_line(&text);
    if (line.length == 0)
        line = take_line(&text);
    if (kind == RESPONSE)
        unfold(head->text + head->scanned - text.length);
    result = (kind == REQUEST ? parse_request_line : parse_status_line)(head, line, fault);
    return result == HTTP_PARSE_DONE ? parse_fields(head, kind, text, fault) : result;
}

enum http_parse http_head_parse(struct http_head *head, struct span *input,
                                struct http_fault *fault)
{
    enum http_parse result = parse_lines(head, REQUEST, input, fault);

    return result == HTTP_PARSE_DONE ? read_meaning(head, fault) : result;
}

enum http_parse http_head_parse_response(struct http_head *head, struct span *input,
                                         struct http_fault *fault)
{
    enum http_parse result = parse_lines(head, RESPONSE, input, fault);

    if (result == HTTP_PARSE_FAILED)
        fault->status = 502;
    return result == HTTP_PARSE_DONE ? read_response_meaning(head, fault) : result;
}

bool http_response_has_body(const char *method, int status)
{
    return status >= 200 && status != 204 && status != 304 && !text_equal(method, "HEAD");
}

const char *http_status_phrase(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {412, "Precondition Failed"},
        {413, "Content Too Large"},
        {414, "URI Too Long"},
        {415, "Unsupported Media Type"},
        {416, "Range Not Satisfiable"},
        {417, "Expectation Failed"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {505, "HTTP Version Not Supported"},
        {507, "Insufficient Storage"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(phrases); i++) {
        if (phrases[i].status == status)
            return phrases[i].phrase;
    }
    return "";
}

void http_head_release(struct http_head *head)
{
    free(head->text);
    *head = (struct http_head){0};
}
