#include "proto/wire.h"

static void encode_field(enum wire_kind kind, const void *value, struct buffer *to)
{
    switch (kind) {
    case WIRE_BOOL:
        buffer_append_u8(to, *(const bool *)value);
        break;
    case WIRE_U32:
        buffer_append(to, value, sizeof(uint32_t));
        break;
    case WIRE_U64:
        buffer_append(to, value, sizeof(uint64_t));
        break;
    case WIRE_TEXT: {
        const char *text = *(const char *const *)value;
        if (text)
            buffer_append_span(to, span_of_text(text));
        buffer_append_u8(to, '\0');
        break;
    }
    case WIRE_BYTES: {
        const struct span *bytes = value;
        CHECK(bytes->length <= UINT32_MAX);
        buffer_append_u32(to, (uint32_t)bytes->length);
        buffer_append_span(to, *bytes);
        break;
    }
    case WIRE_END:
        break;
    }
}

void wire_encode(const struct wire_layout *layout, const void *record, struct buffer *to)
{
    CHECK(layout->defined);
    for (size_t i = 0; i < WIRE_FIELDS_MAX && layout->fields[i].kind != WIRE_END; i++)
        encode_field(layout->fields[i].kind, (const char *)record + layout->fields[i].offset, to);
}

static bool decode_field(enum wire_kind kind, struct span *from, void *value)
{
    uint32_t length;
    uint8_t byte;

    switch (kind) {
    case WIRE_BOOL:
        if (!span_take_u8(from, &byte) || byte > 1)
            return false;
        *(bool *)value = byte;
        return true;
    case WIRE_U32:
        return span_take_u32(from, value);
    case WIRE_U64:
        return span_take_u64(from, value);
    case WIRE_TEXT:
        return span_take_text(from, value);
    case WIRE_BYTES:
        return span_take_u32(from, &length) && span_take(from, length, value);
    case WIRE_END:
        break;
    }
    return false;
}

bool wire_decode(const struct wire_layout *layout, struct span from, void *record)
{
    if (!layout->defined)
        return false;
    for (size_t i = 0; i < WIRE_FIELDS_MAX && layout->fields[i].kind != WIRE_END; i++) {
        if (!decode_field(layout->fields[i].kind, &from, (char *)record + layout->fields[i].offset))
            return false;
    }
    return from.length == 0;
}
