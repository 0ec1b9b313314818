/*
 * The head of an HTTP/1.1 message: its first line and header fields. The parser does no I/O and
 * trusts nothing. A request that two parsers could read in two ways is refused, never repaired. A
 * response may have the flaws of real servers, so pass on what was parsed and never its bytes.
 */
#pragma once

#include "base/span.h"

#define HTTP_LINE_MAX KIB(16)
#define HTTP_HEAD_MAX KIB(64)
#define HTTP_FIELDS_MAX 100
#define HTTP_RESPONSE_FIELDS_MAX 256

enum http_parse {
    HTTP_PARSE_MORE, /* valid so far; call again with more input */
    HTTP_PARSE_DONE,
    HTTP_PARSE_FAILED,
};

/* Why a message was refused: the status to answer with, and a static sentence. */
struct http_fault {
    int status;
    const char *message;
};

static inline enum http_parse http_fail(struct http_fault *fault, int status, const char *message)
{
    *fault = (struct http_fault){status, message};
    return HTTP_PARSE_FAILED;
}

struct http_field {
    const char *name;  /* in the sender's letter case */
    const char *value; /* trimmed; no control character but tab; not always UTF-8 */
};

/* A zeroed head is ready to parse. Its strings live until http_head_release. */
struct http_head {
    const char *method;
    const char *target; /* as sent: see target.h */
    int status;         /* a response has these two instead */
    const char *reason;
    unsigned minor_version;
    struct http_field fields[HTTP_RESPONSE_FIELDS_MAX];
    size_t field_count;

    bool is_chunked;
    bool has_content_length;
    uint64_t content_length; /* otherwise 0 */
    bool keeps_alive;
    bool expects_continue;

    /* The parser's own. */
    char *text;
    size_t scanned;
    size_t line_start;
};

/*
 * Takes one whole head from the front of `input`. After HTTP_PARSE_MORE nothing has been taken, and
 * the next call must offer the same bytes again, with more behind them.
 */
enum http_parse http_head_parse(struct http_head *head, struct span *input,
                                struct http_fault *fault);
/*
 * The same for a response. It mends bare line feeds, folded lines, space before a colon, a repeated
 * length, and a length beside chunking. A fault's status is 502.
 */
enum http_parse http_head_parse_response(struct http_head *head, struct span *input,
                                         struct http_fault *fault);
/* False if the response ends with its head, whatever its fields say. */
bool http_response_has_body(const char *method, int status);
/* Leaves the head zeroed. */
void http_head_release(struct http_head *head);

const char *http_status_phrase(int status);

/* The value of the first field of that name, in any letter case, or NULL. */
const char *http_head_field(const struct http_head *head, const char *name);
size_t http_head_count(const struct http_head *head, const char *name);
/*
 * Whether any field of that name lists `item`, in any letter case. Parameters are ignored, so
 * ("Accept", "text/event-stream") matches "text/html, text/event-stream;q=0.9".
 */
bool http_head_lists(const struct http_head *head, const char *name, const char *item);
/* The same for one value. */
bool http_value_lists(const char *value, const char *wanted);
/* As http_head_field and http_head_lists, for fields that are in no head. */
const char *fields_find(const struct http_field *fields, size_t count, const char *name);
bool fields_list_item(const struct http_field *fields, size_t count, const char *name,
                      const char *item);

/* Takes the next item of a comma-separated value, trimmed. Empty items are skipped. */
MUST_CHECK bool http_list_next(struct span *list, struct span *item);

/* Without spaces and tabs at either end. */
struct span http_trimmed(struct span text);

/* The grammar of fields, for those who write them or read them outside a head. */
bool http_is_token(struct span text);
bool http_is_field_value(struct span text);
MUST_CHECK bool http_field_split(struct span line, struct span *name, struct span *value);
