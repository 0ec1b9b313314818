#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_copy(char *to, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    memmove(to, text, length);
    bool whole = text[length] == '\0';
    to[length] = '\0';
    return whole;
}

bool text_format(char *to, size_t size, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(to, size, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size;
}

bool text_parse_number(struct span digits, uint64_t max, uint64_t *value)
{
    uint64_t sum = 0;
    uint8_t digit;

    if (digits.length == 0)
        return false;
    while (span_take_u8(&digits, &digit)) {
        if (digit < '0' || digit > '9' || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, digit - '0', &sum) || sum > max)
            return false;
    }
    *value = sum;
    return true;
}

char *text_make_lower(char *text)
{
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

int text_hex_digit(uint8_t byte)
{
    if (byte >= '0' && byte <= '9')
        return byte - '0';
    byte |= 0x20;
    return byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : -1;
}

void text_hex(char *to, struct span bytes)
{
    static const char digits[] = "0123456789abcdef";
    uint8_t byte;

    while (span_take_u8(&bytes, &byte)) {
        *to++ = digits[byte >> 4];
        *to++ = digits[byte & 0xf];
    }
    *to = '\0';
}

/* Takes one well-formed UTF-8 sequence (RFC 3629). */
static bool take_character(struct span *from, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    struct span rest = *from;
    uint8_t byte;

    if (!span_take_u8(&rest, &byte) || (byte >= 0x80 && byte < 0xc0) || byte >= 0xf8)
        return false;
    unsigned following = (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
    uint32_t value = following == 0 ? byte : byte & (0x3fU >> following);
    for (unsigned i = 0; i < following; i++) {
        if (!span_take_u8(&rest, &byte) || (byte & 0xc0) != 0x80)
            return false;
        value = value << 6 | (byte & 0x3f);
    }
    if (value < smallest[following] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return false;
    *from = rest;
    *character = value;
    return true;
}

bool text_is_utf8(struct span bytes)
{
    uint32_t character;

    while (bytes.length > 0) {
        if (!take_character(&bytes, &character))
            return false;
    }
    return true;
}

static bool is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0);
}

static void replace_unfit(char *text, bool controls_too)
{
    char *end = text + strlen(text);

    while (text < end) {
        struct span rest = span_of(text, (size_t)(end - text));
        uint32_t character;

        if (take_character(&rest, &character) && !(controls_too && is_control(character)))
            text = end - rest.length;
        else
            *text++ = '?';
    }
}

void text_make_utf8(char *text)
{
    replace_unfit(text, false);
}

void text_make_printable(char *text)
{
    replace_unfit(text, true);
}
