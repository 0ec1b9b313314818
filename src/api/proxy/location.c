#include "api/proxy/location.h"

#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

static bool is_same_server(const struct passage *passage, struct span authority)
{
    static const char *const local_names[] = {"localhost", "127.0.0.1", "[::1]", "0.0.0.0"};
    const char *asked_host = http_head_field(passage->request, "Host");

    for (size_t i = 0; i < ARRAY_SIZE(local_names); i++) {
        AUTO_FREE char *local = xprintf("%s:%u", local_names[i], passage->port);

        if (span_equal_in_any_case(authority, local))
            return true;
    }
    /* A server that heeds X-Forwarded-Host names the client's. */
    return span_equal_in_any_case(authority, passage->host) ||
           (asked_host && span_equal_in_any_case(authority, asked_host));
}

/* What follows "//", in a reference that has an HTTP scheme or none; otherwise NULL. */
static const char *find_authority(const char *location)
{
    static const char *const starts[] = {"//", "http://", "https://"};

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        if (strncasecmp(location, starts[i], strlen(starts[i])) == 0)
            return location + strlen(starts[i]);
    }
    return NULL;
}

/* The reference as a path from the server's root, with its query; NULL if it leads elsewhere. */
static char *make_absolute(const struct passage *passage, const char *location)
{
    const char *authority = find_authority(location);
    const char *base = passage->target;

    if (authority) {
        size_t length = strcspn(authority, "/?#");
        const char *rest = authority + length;

        if (!is_same_server(passage, span_of(authority, length)))
            return NULL;
        return xprintf("%s%s", *rest == '/' ? "" : "/", rest);
    }
    if (location[strcspn(location, ":/?#")] == ':')
        return NULL;
    if (*location == '/')
        return xstrdup(location);

    size_t kept = strcspn(base, *location && *location != '#' ? "?#" : "#");
    while (!strchr("?#", *location) && base[kept - 1] != '/')
        kept--;
    return xprintf("%.*s%s", (int)kept, base, location);
}

/* How many dots a segment is made of, if nothing else. Browsers decode them first. */
static size_t count_dots(struct span segment)
{
    size_t count = 0;
    struct span dot;

    for (; segment.length > 0; count++) {
        bool is_escaped = segment.data[0] == '%';

        if (!span_take(&segment, is_escaped ? strlen("%2e") : 1, &dot) ||
            !span_equal_in_any_case(dot, is_escaped ? "%2e" : "."))
            return 0;
    }
    return count;
}

/* Browsers drop tabs, and read a backslash as a slash. */
static void append_escaped(struct buffer *to, struct span text)
{
    uint8_t byte;

    while (span_take_u8(&text, &byte)) {
        if (byte <= ' ' || byte >= 0x7f || byte == '\\')
            buffer_printf(to, "%%%02X", byte);
        else
            buffer_append_u8(to, byte);
    }
}

static void drop_last_segment(struct buffer *path)
{
    while (path->length > 0 && buffer_span(path).data[--path->length] != '/')
        continue;
}

/* Returns what follows the path. Empty segments at its start go too: they would name a host. */
static const char *remove_dot_segments(const char *text, struct buffer *path)
{
    while (*text == '/') {
        struct span segment = span_of(text + 1, strcspn(text + 1, "/?#"));
        size_t dots = count_dots(segment);

        text += 1 + segment.length;
        if (dots == 2)
            drop_last_segment(path);
        if (dots == 1 || dots == 2)
            segment.length = 0;
        if (segment.length > 0 || *text != '/' || (dots == 0 && path->length > 0)) {
            buffer_append_u8(path, '/');
            append_escaped(path, segment);
        }
    }
    return text;
}

bool location_resolve(const struct passage *passage, const char *location, struct buffer *to)
{
    AUTO_FREE char *absolute = make_absolute(passage, location);
    AUTO_BUFFER struct buffer path = {0};

    if (!absolute)
        return false;
    const char *rest = remove_dot_segments(absolute, &path);
    buffer_printf(to, "%s%s", passage->prefix, buffer_text(&path));
    append_escaped(to, span_of_text(rest));
    return true;
}
