#include "proto/request_path.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"

/* Each proxy on the way to an application may decode once more. */
#define DECODINGS_MAX 3
#define ESCAPE_LENGTH 3
#define SEPARATORS "/\\"
/* Where some server or other takes a segment's name to end. */
#define NAME_ENDS SEPARATORS ";?#"

/* Unicode normalisation turns these into dots, slashes, backslashes, semicolons or percent signs.
 */
static const char *const lookalikes[] = {
    "\u037e", "\u2024", "\u2025", "\ufe14", "\ufe30", "\ufe52", "\ufe54",
    "\ufe68", "\ufe6a", "\uff05", "\uff0e", "\uff0f", "\uff1b", "\uff3c",
};

/* The byte that an escape at `offset` stands for, or -1. */
static int escape_at(struct span text, size_t offset)
{
    if (text.length - offset < ESCAPE_LENGTH || text.data[offset] != '%' ||
        !isxdigit(text.data[offset + 1]) || !isxdigit(text.data[offset + 2]))
        return -1;
    return text_hex_digit(text.data[offset + 1]) * 16 + text_hex_digit(text.data[offset + 2]);
}

/* Returns whether there was anything to decode. */
static bool decode_once(struct buffer *text)
{
    struct span from = buffer_span(text);
    struct buffer to = {0};

    for (size_t i = 0; i < from.length;) {
        int escaped = escape_at(from, i);

        buffer_append_u8(&to, escaped < 0 ? from.data[i] : (uint8_t)escaped);
        i += escaped < 0 ? 1 : ESCAPE_LENGTH;
    }
    buffer_release(text);
    *text = to;
    return to.length < from.length;
}

static bool has_control_character(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (iscntrl(text.data[i]))
            return true;
    }
    return false;
}

/* Counts ".. " and "..;x" too, which Windows and servlet containers read as "..". */
static bool has_dot_segment(const char *path)
{
    for (const char *at = strpbrk(path, SEPARATORS); at; at = strpbrk(at + 1, SEPARATORS)) {
        size_t length = strspn(at + 1, ". ");

        if (memchr(at + 1, '.', length) && strcspn(at + 1, NAME_ENDS) == length)
            return true;
    }
    return false;
}

static bool has_foreign_escape(const char *path)
{
    for (const char *at = strcasestr(path, "%u"); at; at = strcasestr(at + 1, "%u")) {
        if (isxdigit((uint8_t)at[2]))
            return true;
    }
    return false;
}

/* `text` ends with a NUL. */
static bool is_ambiguous(struct span text)
{
    const char *path = (const char *)text.data;

    /* After two slashes, a URL parser expects a host. */
    if (path[0] != '/' || strspn(path, SEPARATORS) > 1)
        return true;
    if (has_control_character(text) || !text_is_utf8(text))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++) {
        if (strstr(path, lookalikes[i]))
            return true;
    }
    return has_dot_segment(path) || has_foreign_escape(path);
}

struct request_path request_path_read(struct span target)
{
    struct request_path path = {0};
    unsigned decodings = 0;

    if (!span_take_until(&target, '?', &path.raw))
        path.raw = target;
    buffer_append_span(&path.decoded, path.raw);
    while (decodings <= DECODINGS_MAX && decode_once(&path.decoded))
        decodings++;

    const char *decoded = buffer_text(&path.decoded);
    path.is_ambiguous = decodings > DECODINGS_MAX ||
                        is_ambiguous(span_of(decoded, path.decoded.length)) ||
                        path.raw.data[0] != '/';
    return path;
}

void request_path_release(struct request_path *path)
{
    buffer_release(&path->decoded);
}

const char *path_prefix_problem(const char *prefix)
{
    if (prefix[0] != '/')
        return "must start with /";
    if (strpbrk(prefix, "\\?#%;"))
        return "cannot hold \\, ?, #, % or ;";
    if (strchr(prefix, '*'))
        return "takes no wildcard: it matches everything below it";
    if (strstr(prefix, "//") || has_dot_segment(prefix))
        return "cannot hold an empty, . or .. segment";
    return is_ambiguous(span_of_text(prefix))
               ? "cannot hold a control character, or one that passes for punctuation"
               : NULL;
}

/*
 * Takes `wanted` from the front. A router that does not decode would send an encoded letter or
 * slash elsewhere, so those do not count, except for the slash that npm encodes after a scope.
 */
static bool take_character(struct span *raw, uint8_t wanted, bool follows_scope)
{
    bool may_be_encoded =
        wanted == '/' ? follows_scope : !isalnum(wanted) && !strchr("-._~", wanted);
    struct span taken;

    if (may_be_encoded && escape_at(*raw, 0) == wanted)
        return span_take(raw, ESCAPE_LENGTH, &taken);
    return raw->length > 0 && raw->data[0] == wanted && span_take(raw, 1, &taken);
}

bool request_path_stays_below(const struct request_path *path, const char *prefix)
{
    struct span rest = path->raw;
    bool is_in_scope = false;

    if (text_equal(prefix, "/"))
        return take_character(&rest, '/', false);
    if (path->is_ambiguous)
        return false;
    for (const char *at = prefix; *at; at++) {
        if (!take_character(&rest, (uint8_t)*at, is_in_scope))
            return false;
        if (*at == '/' && !at[1])
            return true;
        if (*at == '/')
            is_in_scope = at[1] == '@';
    }
    return rest.length == 0 || take_character(&rest, '/', is_in_scope);
}

/* Windows ignores dots and spaces at the end of a name, and some frameworks spaces at either. */
static struct span name_of_segment(const char *segment)
{
    const char *start = segment + strspn(segment, " ");
    size_t length = strcspn(start, NAME_ENDS);

    while (length > 0 && strchr(". ", start[length - 1]))
        length--;
    return span_of(start, length);
}

bool request_path_may_reach(const struct request_path *path, const char *prefix)
{
    if (path->is_ambiguous)
        return true;

    const char *at = (const char *)buffer_span(&path->decoded).data;
    for (;;) {
        prefix += strspn(prefix, "/ ");
        at += strspn(at, SEPARATORS " ");
        if (!*prefix)
            return true;

        struct span wanted = name_of_segment(prefix);
        struct span found = name_of_segment(at);
        if (found.length > 0 &&
            (found.length != wanted.length ||
             strncasecmp((const char *)found.data, (const char *)wanted.data, found.length) != 0))
            return false;
        if (!*at)
            return false;
        at += strcspn(at, NAME_ENDS);
        /* Servers disagree about how far a parameter reaches, so the rest could be anything. */
        if (*at && !strchr(SEPARATORS, *at))
            return true;
        prefix += strcspn(prefix, "/");
    }
}
