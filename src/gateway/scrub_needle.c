#include "gateway/scrub_needle.h"

#include <ctype.h>

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"

/* A spelling may be this long, which bounds what a stream holds. "%5Cu0041" has 8 bytes. */
#define SPELLING_MAX(length) (8 * (length) + 64)

/*
 * Escapes to undo, innermost first: j is JSON's and p is percent-encoding. What is not an escape
 * passes each layer, so the first stack covers the others, unless the needle itself has '%' or '\'.
 */
static const char *const stacks[] = {"jpppjj", "", "j", "p", "jj", "pp", "pj", "jp"};

/* In place of a character. */
enum {
    TEXT_ENDS = -1,
    TEXT_PAUSES = -2,
    NO_ESCAPE = -3
};

struct reader {
    struct span rest;
    bool is_final;
};

static bool is_escape(int byte)
{
    return byte == '%' || byte == '\\';
}

static int read_escaped(struct reader *reader, const char *stack);

/* These recurse once for each layer of the stack. */
static inline int read_character(struct reader *reader, const char *stack)
{
    struct span rest = reader->rest;

    if (rest.length == 0)
        return reader->is_final ? TEXT_ENDS : TEXT_PAUSES;
    if (*stack && is_escape(rest.data[0]))
        return read_escaped(reader, stack);
    reader->rest = span_of(rest.data + 1, rest.length - 1);
    return rest.data[0];
}

static int read_hex(struct reader *reader, const char *stack, int digits)
{
    int value = 0;

    while (digits-- > 0) {
        int next = read_character(reader, stack);
        int digit = next < 0 ? -1 : text_hex_digit((uint8_t)next);

        if (digit < 0)
            return next == TEXT_PAUSES ? TEXT_PAUSES : NO_ESCAPE;
        value = value << 4 | digit;
    }
    return value <= UINT8_MAX ? value : NO_ESCAPE;
}

static int read_json_escape(struct reader *reader, const char *stack)
{
    int next = read_character(reader, stack);

    if (next == 'u')
        return read_hex(reader, stack, 4);
    return next == '"' || next == '\\' || next == '/' || next == TEXT_PAUSES ? next : NO_ESCAPE;
}

static int read_escaped(struct reader *reader, const char *stack)
{
    int first = read_character(reader, stack + 1);
    if (first != (*stack == 'p' ? '%' : '\\'))
        return first;

    struct reader after = *reader;
    int meant =
        *stack == 'p' ? read_hex(&after, stack + 1, 2) : read_json_escape(&after, stack + 1);
    if (meant == NO_ESCAPE)
        return first;
    *reader = after;
    return meant;
}

static bool is_base64(int character)
{
    return character > 0 && (isalnum(character) || strchr("+/-_", character));
}

static bool is_token(int character)
{
    return is_base64(character) || character == '.' || character == '~' || character == '=';
}

/*
 * base64url, a space as forms spell it, and the other case of a letter: servers fold the case of
 * headers such as Content-Type before they quote them, and the guest chooses the header.
 */
static int alias_of(const struct needle *needle, int character)
{
    if (needle->base64_depth == 0)
        return character == ' ' ? '+' : isalpha(character) ? character ^ ('a' - 'A') : character;
    return character == '+' ? '-' : character == '/' ? '_' : character;
}

static bool fits(const struct needle *needle, size_t index, int character)
{
    int wanted = (uint8_t)needle->text[index];

    return (character == wanted) | (character == alias_of(needle, wanted));
}

static struct needle_match match_under(const struct needle *needle, struct reader reader,
                                       const char *stack)
{
    size_t available = reader.rest.length;
    bool is_equal = true;

    for (size_t i = 0; i < needle->length; i++) {
        int character = read_character(&reader, stack);

        if (character == TEXT_PAUSES)
            return (struct needle_match){.doubt = i < needle->anchor ? MATCH_ENDS_IN_ANCHOR
                                                                     : MATCH_ENDS_AFTER_ANCHOR};
        /* Past the anchor a wrong guess is read on, and held back, just as a right one is. */
        is_equal &= fits(needle, i, character);
        if (i < needle->anchor ? !is_equal
                               : !(needle->is_token ? is_token(character) : isprint(character)))
            return (struct needle_match){0};
    }

    struct reader after = reader;
    int tail = needle->has_tail ? read_character(&after, stack) : TEXT_ENDS;
    if (tail == TEXT_PAUSES)
        return (struct needle_match){.doubt = MATCH_ENDS_AFTER_ANCHOR};
    if (is_base64(tail))
        reader = after;
    return (struct needle_match){.length = is_equal ? available - reader.rest.length : 0};
}

struct haystack haystack_of(struct span text, bool is_final)
{
    return (struct haystack){text, is_final,
                             read_character(&(struct reader){text, is_final}, stacks[0])};
}

struct needle_match needle_match(const struct needle *needle, const struct haystack *haystack)
{
    struct needle_match best = {0};

    if (!needle->has_escapes && haystack->first >= 0 && !fits(needle, 0, haystack->first))
        return best;

    struct span text = haystack->text;
    size_t limit = SPELLING_MAX(needle->length);
    const struct reader reader = {span_of(text.data, LESSER(text.length, limit)),
                                  haystack->is_final || text.length > limit};
    for (size_t i = 0; i < (needle->has_escapes ? ARRAY_SIZE(stacks) : 1); i++) {
        struct needle_match match = match_under(needle, reader, stacks[i]);

        best.length = GREATER(best.length, match.length);
        best.doubt = GREATER(best.doubt, match.doubt);
    }
    return best;
}

bool needle_may_start(const struct needle *needle, uint8_t first)
{
    return is_escape(first) || fits(needle, 0, first);
}

bool needle_may_continue(const struct needle *needle, uint8_t first, uint8_t second)
{
    if (is_escape(second) ||
        (fits(needle, 0, first) && (needle->anchor < 2 || fits(needle, 1, second))))
        return true;
    if (first == '%')
        return isxdigit(second);
    return first == '\\' && (second == 'u' || fits(needle, 0, second));
}

struct needle needle_plain(struct span text)
{
    struct needle needle = {
        .text = xstrndup((const char *)text.data, text.length),
        .length = text.length,
        .anchor = GREATER(LESSER(text.length / 4, NEEDLE_ANCHOR_MAX), 1),
        .is_token = true,
    };

    for (size_t i = 0; i < text.length; i++) {
        needle.is_token &= is_token(text.data[i]);
        needle.has_escapes |= is_escape(text.data[i]);
    }
    return needle;
}

struct needle needle_in_base64(const struct needle *inner, size_t offset)
{
    size_t size = offset + inner->length;
    AUTO_WIPE uint8_t *shifted = xzalloc(size);
    AUTO_WIPED_BUFFER struct buffer encoded = {0};
    /* Only the characters in which the neighbours have no part. */
    size_t start = (offset * 8 + 5) / 6;
    size_t length = size * 8 / 6 - start;

    memcpy(shifted + offset, inner->text, inner->length);
    base64_encode(&encoded, span_of(shifted, size));
    return (struct needle){
        .text = xstrndup((const char *)buffer_span(&encoded).data + start, length),
        .length = length,
        .anchor = inner->anchor,
        .base64_depth = inner->base64_depth + 1,
        .has_tail = size % 3 != 0,
        .is_token = true,
    };
}

void needle_release(struct needle *needle)
{
    free_wiped(TAKE(needle->text));
}
