#include "gateway/http_grpc.h"

#include <endian.h>

#include "base/memory.h"
#include "http/decode.h"

#define PREFIX_SIZE 5
#define COMPRESSED_BIT 0x01

struct grpc_reader {
    char *coding;
    struct buffer input;
    bool has_more;

    uint8_t flags;
    size_t remaining;        /* of the message, as it was sent */
    struct decoder *decoder; /* while a compressed one is read */
    struct buffer message;   /* what that yields; given out afterwards */
};

enum step {
    STEP_DONE,
    STEP_NEEDS_INPUT,
    STEP_FAILED
};

static size_t held_in_all;

bool grpc_has_messages(const char *content_type)
{
    static const char *const types[] = {"application/connect", "application/grpc",
                                        "application/grpc-web"};

    for (size_t i = 0; content_type && i < ARRAY_SIZE(types); i++) {
        if (span_equal_in_any_case(span_of(content_type, strcspn(content_type, "+; ")), types[i]))
            return true;
    }
    return false;
}

struct grpc_reader *grpc_reader_new(struct span coding)
{
    struct grpc_reader *reader = NEW(struct grpc_reader);

    reader->coding = xstrndup((const char *)coding.data, coding.length);
    return reader;
}

void grpc_reader_free(struct grpc_reader *reader)
{
    if (!reader)
        return;
    held_in_all -= reader->message.length;
    decoder_free(reader->decoder);
    buffer_release(&reader->message);
    buffer_release(&reader->input);
    free(reader->coding);
    free(reader);
}

static void append_prefix(struct buffer *output, uint8_t flags, size_t length)
{
    buffer_append_u8(output, flags);
    buffer_append_u32(output, htobe32((uint32_t)length));
}

static enum step read_prefix(struct grpc_reader *reader, struct buffer *output)
{
    struct span input = buffer_span(&reader->input);
    uint32_t length;

    if (!span_take_u8(&input, &reader->flags) || !span_take_u32(&input, &length))
        return STEP_NEEDS_INPUT;
    buffer_consume(&reader->input, PREFIX_SIZE);
    reader->remaining = be32toh(length);
    if (reader->flags & COMPRESSED_BIT) {
        reader->decoder = decoder_new(span_of_text(reader->coding));
        return reader->decoder ? STEP_DONE : STEP_FAILED;
    }
    append_prefix(output, reader->flags, reader->remaining);
    return STEP_DONE;
}

static void move(struct buffer *from, size_t size, struct buffer *to)
{
    buffer_append(to, buffer_span(from).data, size);
    buffer_consume(from, size);
}

static enum step copy_plain(struct grpc_reader *reader, struct buffer *output)
{
    size_t size = LESSER(reader->remaining, reader->input.length);

    move(&reader->input, size, output);
    reader->remaining -= size;
    return size > 0 ? STEP_DONE : STEP_NEEDS_INPUT;
}

static enum step decode(struct grpc_reader *reader, struct buffer *output)
{
    size_t offered = LESSER(reader->remaining, reader->input.length);
    struct span input = span_of(buffer_span(&reader->input).data, offered);
    size_t held = reader->message.length;
    enum decode_result result = decoder_step(reader->decoder, &input, &reader->message);

    held_in_all += reader->message.length - held;
    buffer_consume(&reader->input, offered - input.length);
    reader->remaining -= offered - input.length;
    if (result == DECODE_FAILED || reader->message.length > GRPC_MESSAGE_MAX ||
        held_in_all > GRPC_HELD_MAX)
        return STEP_FAILED;
    if (result == DECODE_HAS_MORE)
        return STEP_DONE;
    if (reader->remaining > 0)
        return STEP_NEEDS_INPUT;
    if (!decoder_is_complete(reader->decoder))
        return STEP_FAILED;
    decoder_free(TAKE(reader->decoder));
    append_prefix(output, reader->flags & ~COMPRESSED_BIT, reader->message.length);
    return STEP_DONE;
}

static enum step give_out(struct grpc_reader *reader, struct buffer *output)
{
    size_t size = LESSER(reader->message.length, DECODE_STEP_MAX);

    move(&reader->message, size, output);
    held_in_all -= size;
    if (reader->message.length == 0)
        buffer_release(&reader->message);
    return STEP_DONE;
}

bool grpc_reader_write(struct grpc_reader *reader, struct span input, struct buffer *output)
{
    size_t enough = output->length + DECODE_STEP_MAX;
    enum step step = STEP_DONE;

    buffer_append_span(&reader->input, input);
    while (step == STEP_DONE && output->length < enough) {
        if (reader->decoder)
            step = decode(reader, output);
        else if (reader->message.length > 0)
            step = give_out(reader, output);
        else
            step = reader->remaining > 0 ? copy_plain(reader, output) : read_prefix(reader, output);
    }
    reader->has_more = step == STEP_DONE;
    return step != STEP_FAILED;
}

bool grpc_reader_has_more(const struct grpc_reader *reader)
{
    return reader->has_more;
}

bool grpc_reader_is_between_messages(const struct grpc_reader *reader)
{
    return !reader->decoder &&
           reader->remaining + reader->input.length + reader->message.length == 0;
}
