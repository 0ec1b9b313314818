/* Measuring text that is known to be UTF-8. */
#pragma once

#include <stddef.h>

static inline size_t utf8_length(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}
