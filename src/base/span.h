/*
 * Borrowed bytes, and the checked cursor through which untrusted bytes are read: each span_take
 * either removes what it returns from the front of the span, or returns false and changes nothing.
 */
#pragma once

#include <string.h>

#include "base/macro.h"

struct span {
    const uint8_t *data;
    size_t length;
};

static inline struct span span_of(const void *data, size_t length)
{
    return (struct span){data, length};
}

static inline struct span span_of_text(const char *text)
{
    return span_of(text, strlen(text));
}

bool span_equal(struct span a, struct span b);
bool span_equal_in_any_case(struct span text, const char *word);
bool span_is_zero(struct span bytes);
/* Without white space at either end. */
struct span span_trim(struct span text);

MUST_CHECK bool span_take(struct span *from, size_t length, struct span *taken);
/* Takes up to and including the first `delimiter`; `taken` leaves the delimiter out. */
MUST_CHECK bool span_take_until(struct span *from, uint8_t delimiter, struct span *taken);
/* Takes `prefix` if the span starts with it. */
bool span_skip_prefix(struct span *from, const char *prefix);
/* Takes a NUL-terminated string, which stays where it is. */
MUST_CHECK bool span_take_text(struct span *from, const char **text);
/* Integers are little-endian. */
MUST_CHECK bool span_take_u8(struct span *from, uint8_t *value);
MUST_CHECK bool span_take_u32(struct span *from, uint32_t *value);
MUST_CHECK bool span_take_u64(struct span *from, uint64_t *value);
