/* The checked cursor of span.h, for formats whose integers are big-endian. */
#pragma once

#include "base/span.h"

/* An integer of `width` bytes, at most four. */
MUST_CHECK static inline bool span_take_number(struct span *from, size_t width, uint32_t *value)
{
    struct span bytes;

    if (!span_take(from, width, &bytes))
        return false;
    *value = 0;
    for (size_t i = 0; i < width; i++)
        *value = *value << 8 | bytes.data[i];
    return true;
}

/* A length of `width` bytes, and that many more. */
MUST_CHECK static inline bool span_take_vector(struct span *from, size_t width, struct span *taken)
{
    struct span rest = *from;
    uint32_t length;

    if (!span_take_number(&rest, width, &length) || !span_take(&rest, length, taken))
        return false;
    *from = rest;
    return true;
}
