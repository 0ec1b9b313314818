/* cmocka, and a seeded generator, so that a failing property test fails the same way again. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/span.h"

#define TEST(name) static void name(UNUSED void **state)

/* For a string literal, which may hold NULs. */
#define LITERAL(text) span_of(text, sizeof(text) - 1)

#define assert_span_equal(a, b) assert_true(span_equal(a, b))

/* SplitMix64, for which any seed will do. */
static inline uint64_t seeded_next(uint64_t *seed)
{
    uint64_t value = *seed += UINT64_C(0x9e3779b97f4a7c15);

    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

static inline size_t seeded_below(uint64_t *seed, size_t limit)
{
    return seeded_next(seed) % limit;
}

/* From 0 to `max`, with small sizes about as likely as large ones. */
static inline size_t seeded_size(uint64_t *seed, size_t max)
{
    size_t size = seeded_below(seed, max + 1);

    return size >> (seeded_below(seed, 2) ? 0 : seeded_below(seed, 16));
}

static inline void seeded_fill(uint64_t *seed, uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
        uint64_t word = seeded_next(seed);
        memcpy(bytes + i, &word, LESSER(sizeof(word), size - i));
    }
}
