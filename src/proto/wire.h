/*
 * The encoding of every internal message: a type byte, then that type's fields in the order of its
 * layout, with nothing left over. Integers are little-endian, text ends with a NUL, and bytes have
 * a 32-bit length before them. Decoded text and bytes point into the input.
 */
#pragma once

#include "base/buffer.h"

enum wire_kind {
    WIRE_END,
    WIRE_BOOL,
    WIRE_U32,
    WIRE_U64,
    WIRE_TEXT,
    WIRE_BYTES,
};

#define WIRE_FIELDS_MAX 16

struct wire_layout {
    bool defined;
    struct wire_field {
        enum wire_kind kind;
        size_t offset;
    } fields[WIRE_FIELDS_MAX];
};

/* The kind follows from the member's C type, so that a layout cannot disagree with its struct. */
// clang-format off
#define WIRE_FIELD(type, member)                                                                   \
    {_Generic(((type *)0)->member,                                                                 \
              bool: WIRE_BOOL,                                                                     \
              uint32_t: WIRE_U32,                                                                  \
              uint64_t: WIRE_U64,                                                                  \
              int64_t: WIRE_U64,                                                                   \
              const char *: WIRE_TEXT,                                                             \
              struct span: WIRE_BYTES),                                                            \
     offsetof(type, member)}
// clang-format on

/* NULL text is encoded as "". */
void wire_encode(const struct wire_layout *layout, const void *record, struct buffer *to);
MUST_CHECK bool wire_decode(const struct wire_layout *layout, struct span from, void *record);
