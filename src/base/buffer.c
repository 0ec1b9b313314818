#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

#define BUFFER_CAPACITY_MIN 256

void buffer_release(struct buffer *buffer)
{
    free(buffer->storage);
    *buffer = (struct buffer){0};
}

void buffer_wipe(struct buffer *buffer)
{
    free_wiped(buffer->storage);
    *buffer = (struct buffer){0};
}

struct span buffer_span(const struct buffer *buffer)
{
    return buffer->storage ? span_of(buffer->storage + buffer->start, buffer->length)
                           : span_of("", 0);
}

const char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return (const char *)buffer->storage + buffer->start;
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
    CHECK(size <= SIZE_MAX / 4 - buffer->length);
    size_t needed = buffer->length + size;

    if (!buffer->storage || buffer->start + needed > buffer->capacity) {
        if (buffer->storage && buffer->start > 0)
            memmove(buffer->storage, buffer->storage + buffer->start, buffer->length);
        buffer->start = 0;
        /* Room for as much again as is held, so that moving stays rare for a steady queue. */
        size_t capacity = GREATER(needed + buffer->length, BUFFER_CAPACITY_MIN);
        if (!buffer->storage || capacity > buffer->capacity) {
            buffer->storage = xrealloc(buffer->storage, capacity);
            buffer->capacity = capacity;
        }
    }
    return buffer->storage + buffer->start + buffer->length;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    CHECK(size <= buffer->capacity - buffer->start - buffer->length);
    buffer->length += size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer_commit(buffer, size);
}

void buffer_append_span(struct buffer *buffer, struct span bytes)
{
    buffer_append(buffer, bytes.data, bytes.length);
}

void buffer_append_u8(struct buffer *buffer, uint8_t value)
{
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_append_u32(struct buffer *buffer, uint32_t value)
{
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_append_u64(struct buffer *buffer, uint64_t value)
{
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    CHECK(length >= 0);
    buffer_append(buffer, text, (size_t)length);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    CHECK(size <= buffer->length);
    buffer->length -= size;
    buffer->start = buffer->length > 0 ? buffer->start + size : 0;
}

void buffer_clear(struct buffer *buffer)
{
    buffer_consume(buffer, buffer->length);
}
