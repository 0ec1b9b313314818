/*
 * A growable queue of bytes: append at the back, consume from the front. A zeroed buffer is empty.
 * It has no limit of its own; its owner compares `length` with a named one. Any call that adds
 * bytes may move them, which invalidates earlier spans.
 */
#pragma once

#include "base/span.h"

struct buffer {
    uint8_t *storage;
    size_t capacity;
    size_t start;
    size_t length;
};

/* Frees the storage and leaves the buffer empty and usable. */
void buffer_release(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_release)))
/* The same, for secrets. Growing leaves a copy behind, so reserve all the room first. */
void buffer_wipe(struct buffer *buffer);
#define AUTO_WIPED_BUFFER __attribute__((cleanup(buffer_wipe)))

struct span buffer_span(const struct buffer *buffer);
/* The content with a NUL after it, which is not counted in `length`. */
const char *buffer_text(struct buffer *buffer);

/* Room for `size` more bytes; buffer_commit then says how many were written. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_span(struct buffer *buffer, struct span bytes);
/* Integers are little-endian. */
void buffer_append_u8(struct buffer *buffer, uint8_t value);
void buffer_append_u32(struct buffer *buffer, uint32_t value);
void buffer_append_u64(struct buffer *buffer, uint64_t value);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF(2);

void buffer_consume(struct buffer *buffer, size_t size);
void buffer_clear(struct buffer *buffer);
