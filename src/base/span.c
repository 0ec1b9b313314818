#include "base/span.h"

#include <ctype.h>
#include <strings.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are copied as they lie");

bool span_is_zero(struct span bytes)
{
    return bytes.length == 0 ||
           (bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.length - 1) == 0);
}

bool span_equal(struct span a, struct span b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

bool span_equal_in_any_case(struct span text, const char *word)
{
    return text.length == strlen(word) &&
           strncasecmp((const char *)text.data, word, text.length) == 0;
}

struct span span_trim(struct span text)
{
    while (text.length > 0 && isspace(text.data[0]))
        text = span_of(text.data + 1, text.length - 1);
    while (text.length > 0 && isspace(text.data[text.length - 1]))
        text.length--;
    return text;
}

bool span_take(struct span *from, size_t length, struct span *taken)
{
    if (length > from->length)
        return false;
    *taken = span_of(from->data, length);
    if (length > 0)
        *from = span_of(from->data + length, from->length - length);
    return true;
}

bool span_take_until(struct span *from, uint8_t delimiter, struct span *taken)
{
    const uint8_t *found = from->length > 0 ? memchr(from->data, delimiter, from->length) : NULL;

    if (!found || !span_take(from, (size_t)(found - from->data) + 1, taken))
        return false;
    taken->length--;
    return true;
}

bool span_skip_prefix(struct span *from, const char *prefix)
{
    struct span rest = *from;
    struct span start;

    if (!span_take(&rest, strlen(prefix), &start) || !span_equal(start, span_of_text(prefix)))
        return false;
    *from = rest;
    return true;
}

bool span_take_text(struct span *from, const char **text)
{
    struct span taken;

    if (!span_take_until(from, '\0', &taken))
        return false;
    *text = (const char *)taken.data;
    return true;
}

static bool take_copy(struct span *from, void *value, size_t size)
{
    struct span taken;

    if (!span_take(from, size, &taken))
        return false;
    memcpy(value, taken.data, size);
    return true;
}

bool span_take_u8(struct span *from, uint8_t *value)
{
    return take_copy(from, value, sizeof(*value));
}

bool span_take_u32(struct span *from, uint32_t *value)
{
    return take_copy(from, value, sizeof(*value));
}

bool span_take_u64(struct span *from, uint64_t *value)
{
    return take_copy(from, value, sizeof(*value));
}
