#include "core/delta.h"

#include <zstd.h>

#include "base/memory.h"

#define HEAD_SIZE (sizeof(uint64_t) + sizeof(uint32_t))
/* Saving is on the path of every fork, and higher levels gain little on memory. */
#define COMPRESSION_LEVEL 1
#define WINDOW_LOG_MAX 23

struct delta_encoder {
    ZSTD_CCtx *zstd;
};

struct delta_decoder {
    ZSTD_DCtx *zstd;
    uint64_t memory_size;
    uint64_t end; /* of the last record */
    bool frame_has_ended;
    size_t filled;
    uint8_t record[HEAD_SIZE + DELTA_RECORD_MAX];
};

struct delta_encoder *delta_encoder_new(void)
{
    struct delta_encoder *encoder = NEW(struct delta_encoder);

    encoder->zstd = ZSTD_createCCtx();
    CHECK(encoder->zstd);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_checksumFlag, true);
    return encoder;
}

void delta_encoder_free(struct delta_encoder *encoder)
{
    ZSTD_freeCCtx(encoder->zstd);
    free(encoder);
}

static void compress(struct delta_encoder *encoder, struct span bytes, ZSTD_EndDirective directive,
                     struct buffer *to)
{
    ZSTD_inBuffer input = {bytes.data, bytes.length};
    size_t held;

    do {
        ZSTD_outBuffer output = {buffer_reserve(to, ZSTD_CStreamOutSize()), ZSTD_CStreamOutSize()};

        held = ZSTD_compressStream2(encoder->zstd, &output, &input, directive);
        CHECK(!ZSTD_isError(held));
        buffer_commit(to, output.pos);
    } while (directive == ZSTD_e_end ? held > 0 : input.pos < input.size);
}

void delta_put(struct delta_encoder *encoder, struct delta_record record, struct buffer *to)
{
    AUTO_BUFFER struct buffer head = {0};

    buffer_append_u64(&head, record.offset);
    buffer_append_u32(&head, (uint32_t)record.bytes.length);
    compress(encoder, buffer_span(&head), ZSTD_e_continue, to);
    compress(encoder, record.bytes, ZSTD_e_continue, to);
}

void delta_finish(struct delta_encoder *encoder, struct buffer *to)
{
    compress(encoder, (struct span){0}, ZSTD_e_end, to);
}

struct delta_decoder *delta_decoder_new(uint64_t memory_size)
{
    struct delta_decoder *decoder = NEW(struct delta_decoder);

    decoder->zstd = ZSTD_createDCtx();
    CHECK(decoder->zstd);
    ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    decoder->memory_size = memory_size;
    return decoder;
}

void delta_decoder_free(struct delta_decoder *decoder)
{
    ZSTD_freeDCtx(decoder->zstd);
    free(decoder);
}

/* DELTA_RECORD once the first `size` bytes of the record are there. */
static enum delta_event fill(struct delta_decoder *decoder, struct span *input, size_t size)
{
    while (decoder->filled < size) {
        ZSTD_inBuffer from = {input->data, input->length};
        ZSTD_outBuffer to = {decoder->record, size, decoder->filled};
        struct span taken;

        if (decoder->frame_has_ended)
            return decoder->filled == 0 ? DELTA_END : DELTA_DAMAGED;

        size_t missing = ZSTD_decompressStream(decoder->zstd, &to, &from);
        if (ZSTD_isError(missing) || !span_take(input, from.pos, &taken))
            return DELTA_DAMAGED;
        decoder->frame_has_ended = missing == 0;
        decoder->filled = to.pos;
        if (to.pos < size && input->length == 0 && !decoder->frame_has_ended)
            return DELTA_NEEDS_INPUT;
    }
    return DELTA_RECORD;
}

enum delta_event delta_next(struct delta_decoder *decoder, struct span *input,
                            struct delta_record *record)
{
    struct span rest = span_of(decoder->record, sizeof(decoder->record));
    enum delta_event event = fill(decoder, input, HEAD_SIZE);
    uint32_t length;

    if (event != DELTA_RECORD)
        return event;
    if (!span_take_u64(&rest, &record->offset) || !span_take_u32(&rest, &length) || length == 0 ||
        !span_take(&rest, length, &record->bytes) || record->offset < decoder->end ||
        record->offset > decoder->memory_size || length > decoder->memory_size - record->offset)
        return DELTA_DAMAGED;

    event = fill(decoder, input, HEAD_SIZE + length);
    if (event == DELTA_RECORD) {
        decoder->end = record->offset + length;
        decoder->filled = 0;
    }
    return event;
}
