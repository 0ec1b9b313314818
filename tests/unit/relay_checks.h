/* What the tests of both relays share. */
#pragma once

#include "seeded.h"

#include <zlib.h>

#include "relay_rig.h"

static inline void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}

static inline void append_deflated(struct buffer *to, struct span plain)
{
    uLongf size = compressBound(plain.length);

    assert_int_equal(compress(buffer_reserve(to, size), &size, plain.data, plain.length), Z_OK);
    buffer_commit(to, size);
}

static inline void append_repeated(struct buffer *to, uint8_t byte, size_t count)
{
    memset(buffer_reserve(to, count), byte, count);
    buffer_commit(to, count);
}
