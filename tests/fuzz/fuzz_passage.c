/*
 * The input is a client's head and then a guest's. What the proxy writes for either side is one
 * well-formed head, and keeps the promises of passage.h on both kinds of origin.
 */
#include <strings.h>

#include "api/proxy/passage.h"
#include "base/memory.h"
#include "base/text.h"

#define SECRET "hush"
/* The proxy adds a few fields, which must not take the head past the parser's limit. */
#define FIELDS_MAX (HTTP_FIELDS_MAX - 8)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_request(const struct passage *passage)
{
    AUTO_BUFFER struct buffer written = {0};
    struct http_head seen = {0};
    struct http_fault fault;

    passage_write_request(passage, (const char *[]){SECRET, NULL}, &written);
    struct span text = buffer_span(&written);
    CHECK(http_head_parse(&seen, &text, &fault) == HTTP_PARSE_DONE && text.length == 0);
    CHECK(seen.is_chunked == passage->request->is_chunked &&
          seen.content_length == passage->request->content_length);
    CHECK(passage->has_own_origin || !http_head_field(&seen, "Cookie"));
    for (size_t i = 0; i < seen.field_count; i++)
        CHECK(!strstr(seen.fields[i].value, SECRET));
    http_head_release(&seen);
}

static void check_location(const char *location, const char *prefix)
{
    static const char *const ways_up[] = {"/../", "/.%2e/", "/%2e./", "/%2e%2e/"};
    const char *rest = text_after(location, prefix);

    CHECK(rest && rest[0] == '/' && rest[1] != '/' && !strpbrk(rest, "\\\t "));

    AUTO_FREE char *path = xprintf("%.*s/", (int)strcspn(rest, "?#"), rest);
    for (size_t i = 0; i < ARRAY_SIZE(ways_up); i++)
        CHECK(!strcasestr(path, ways_up[i]));
}

static void check_reply(const struct passage *passage, const struct http_head *reply)
{
    AUTO_FIELDS struct field_list fields = {0};

    if (passage_translate_reply(passage, reply, &fields))
        return;
    CHECK(reply->status != 101 || passage_is_upgrade(passage));
    CHECK(!field_list_find(&fields, "Content-Length") &&
          !field_list_find(&fields, "Transfer-Encoding"));
    for (size_t i = 0; i < fields.count; i++) {
        const struct http_field *field = &fields.items[i];

        CHECK(http_is_token(span_of_text(field->name)) &&
              http_is_field_value(span_of_text(field->value)));
        if (strcasecmp(field->name, "Set-Cookie") == 0)
            CHECK(passage->has_own_origin && !strcasestr(field->value, ";domain="));
        if (strcasecmp(field->name, "Location") == 0 && !passage->has_own_origin)
            check_location(field->value, passage->prefix);
    }
    CHECK(passage->has_own_origin ||
          text_equal(field_list_find(&fields, "Content-Security-Policy"), "sandbox"));
}

static void check_each_way(const struct http_head *request, const struct http_head *reply)
{
    static const struct passage ways[] = {
        {.prefix = "", .host = "80-box.example.com", .port = 80, .has_own_origin = true},
        {.prefix = "", .host = "localhost:80", .port = 80},
        {.prefix = "/proxy", .host = "localhost:80", .port = 80},
    };

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        struct passage passage = ways[i];

        passage.request = request;
        passage.target = request->target;
        check_request(&passage);
        check_reply(&passage, reply);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = span_of(data, LESSER(size, HTTP_LINE_MAX / 2));
    struct http_head request = {0};
    struct http_head reply = {0};
    struct http_fault fault;

    if (http_head_parse(&request, &input, &fault) == HTTP_PARSE_DONE && *request.target == '/' &&
        request.field_count <= FIELDS_MAX &&
        http_head_parse_response(&reply, &input, &fault) == HTTP_PARSE_DONE)
        check_each_way(&request, &reply);
    http_head_release(&request);
    http_head_release(&reply);
    return 0;
}
