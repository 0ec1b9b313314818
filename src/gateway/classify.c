#include "gateway/classify.h"

#include <ctype.h>
#include <strings.h>

#include "proto/field_name.h"

#define METHOD_MAX 64

enum {
    RECORD_TYPE_FIRST = 20,
    RECORD_TYPE_LAST = 23,
    RECORD_MAJOR_VERSION = 3
};

static const char *const usual_methods[] = {"GET",     "HEAD",  "POST",  "PUT",     "DELETE",
                                            "OPTIONS", "PATCH", "TRACE", "CONNECT", "PRI"};

static bool is_blank(uint8_t byte)
{
    return byte != '\n' && isspace(byte);
}

static bool is_space(uint8_t byte)
{
    return isspace(byte);
}

static bool is_token(uint8_t byte)
{
    return isalnum(byte) || (byte != '\0' && strchr(TOKEN_PUNCTUATION, byte));
}

static bool is_in_line(uint8_t byte)
{
    return byte != '\n' && byte != '\0';
}

static struct span take_while(struct span *from, bool (*belongs)(uint8_t))
{
    struct span taken;
    size_t length = 0;

    while (length < from->length && belongs(from->data[length]))
        length++;
    CHECK(span_take(from, length, &taken));
    return taken;
}

static bool is_usual_method(struct span word, bool may_be_partial)
{
    for (size_t i = 0; i < ARRAY_SIZE(usual_methods); i++) {
        struct span method = span_of_text(usual_methods[i]);

        if (may_be_partial)
            method.length = LESSER(method.length, word.length);
        if (span_equal(word, method))
            return true;
    }
    return false;
}

static bool names_http_version(struct span line)
{
    const size_t size = strlen("HTTP/");

    for (size_t i = 1; i + size <= line.length; i++) {
        if (is_blank(line.data[i - 1]) &&
            strncasecmp((const char *)line.data + i, "HTTP/", size) == 0)
            return true;
    }
    return false;
}

static enum speech classify_line(struct span rest)
{
    take_while(&rest, is_space);
    struct span method = take_while(&rest, is_token);
    if (method.length > METHOD_MAX)
        return SPEECH_OTHER;
    if (rest.length == 0)
        return method.length > 0 && is_usual_method(method, true) ? SPEECH_UNDECIDED
                                                                  : SPEECH_PROBABLY_OTHER;
    if (method.length == 0 || take_while(&rest, is_blank).length == 0)
        return SPEECH_OTHER;

    /* With a path, it is a request even if no version follows, as in HTTP/0.9. */
    struct span line = take_while(&rest, is_in_line);
    bool has_path = line.length > 0 && line.data[0] == '/';
    bool is_usual = is_usual_method(method, false);
    if ((is_usual && has_path) || names_http_version(line))
        return SPEECH_HTTP1;
    if (rest.length > 0)
        return SPEECH_OTHER;
    return is_usual || has_path ? SPEECH_UNDECIDED : SPEECH_PROBABLY_OTHER;
}

enum speech classify(struct span first_bytes)
{
    const struct span preface = span_of_text("PRI * HTTP/2.0\r\n");
    struct span start = span_of(first_bytes.data, LESSER(first_bytes.length, CLASSIFY_LINE_MAX));
    size_t common = LESSER(start.length, preface.length);

    if (span_equal(span_of(start.data, common), span_of(preface.data, common)))
        return common == preface.length ? SPEECH_HTTP2 : SPEECH_UNDECIDED;
    if (start.data[0] >= RECORD_TYPE_FIRST && start.data[0] <= RECORD_TYPE_LAST) {
        if (start.length == 1)
            return SPEECH_UNDECIDED;
        return start.data[1] == RECORD_MAJOR_VERSION ? SPEECH_TLS : SPEECH_OTHER;
    }

    enum speech speech = classify_line(start);
    if (start.length < CLASSIFY_LINE_MAX)
        return speech;
    if (speech == SPEECH_UNDECIDED)
        return SPEECH_HTTP1;
    return speech == SPEECH_PROBABLY_OTHER ? SPEECH_OTHER : speech;
}

bool is_http2_greeting(struct span first_bytes)
{
    static const uint8_t settings_of_connection[] = {4, 0, 0, 0, 0, 0};
    struct span length;
    struct span rest;

    return span_take(&first_bytes, 3, &length) &&
           span_take(&first_bytes, sizeof(settings_of_connection), &rest) &&
           span_equal(rest, span_of(settings_of_connection, sizeof(settings_of_connection)));
}
