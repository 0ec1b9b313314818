#include "http/decode.h"

#include <brotli/decode.h>
#include <limits.h>
#include <malloc.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/memory.h"

/* The window that HTTP allows zstd (RFC 9659). Brotli's is at most 16 MiB by its format. */
#define ZSTD_WINDOW_LOG_MAX 23
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

/* Output goes to `room`, and each codec moves that on. */
struct room {
    uint8_t *next;
    size_t size;
};

struct decoder {
    bool (*run)(struct decoder *decoder, struct span *input, struct room *room);
    bool is_gzip;
    bool is_complete;
    bool has_failed;

    z_stream zlib;
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
    size_t zstd_size;
};

/* By brotli and zstd, where a few bytes can ask for a window of megabytes. zlib's is small. */
static size_t held_in_all;

/*
 * "deflate" should have a zlib header, but some servers leave it out. A bare stream that began like
 * one would be a stored block with padding bits set, which no encoder writes.
 */
static int window_bits(const struct decoder *decoder, uint8_t first)
{
    if (decoder->is_gzip)
        return GZIP_WINDOW_BITS;
    return (first & 0x0f) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
}

static bool run_zlib(struct decoder *decoder, struct span *input, struct room *room)
{
    z_stream *zlib = &decoder->zlib;

    if (!zlib->state)
        CHECK(inflateInit2(zlib, window_bits(decoder, input->data[0])) == Z_OK);
    else if (decoder->is_complete && (!decoder->is_gzip || inflateReset(zlib) != Z_OK))
        return false;

    zlib->next_in = input->data;
    zlib->avail_in = (uInt)LESSER(input->length, UINT_MAX);
    zlib->next_out = room->next;
    zlib->avail_out = (uInt)room->size;
    int status = inflate(zlib, Z_NO_FLUSH);
    if (input->length > 0)
        *input = span_of(zlib->next_in, input->length - (size_t)(zlib->next_in - input->data));
    *room = (struct room){zlib->next_out, zlib->avail_out};
    decoder->is_complete = status == Z_STREAM_END;
    return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR;
}

static void *brotli_allocate(UNUSED void *context, size_t size)
{
    void *memory = held_in_all + size <= DECODE_HELD_MAX ? malloc(size) : NULL;

    held_in_all += malloc_usable_size(memory);
    return memory;
}

static void brotli_free(UNUSED void *context, void *memory)
{
    held_in_all -= malloc_usable_size(memory);
    free(memory);
}

static bool run_brotli(struct decoder *decoder, struct span *input, struct room *room)
{
    if (!decoder->brotli)
        decoder->brotli = BrotliDecoderCreateInstance(brotli_allocate, brotli_free, NULL);
    else if (decoder->is_complete)
        return false;
    if (!decoder->brotli)
        return false;

    BrotliDecoderResult result = BrotliDecoderDecompressStream(
        decoder->brotli, &input->length, &input->data, &room->size, &room->next, NULL);
    decoder->is_complete = result == BROTLI_DECODER_RESULT_SUCCESS;
    return result != BROTLI_DECODER_RESULT_ERROR;
}

static bool run_zstd(struct decoder *decoder, struct span *input, struct room *room)
{
    ZSTD_inBuffer in = {input->data, input->length};
    ZSTD_outBuffer out = {room->next, room->size};

    if (!decoder->zstd) {
        CHECK((decoder->zstd = ZSTD_createDCtx()));
        CHECK(!ZSTD_isError(
            ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX)));
    }
    size_t status = ZSTD_decompressStream(decoder->zstd, &out, &in);
    if (in.pos > 0)
        *input = span_of(input->data + in.pos, input->length - in.pos);
    *room = (struct room){room->next + out.pos, room->size - out.pos};
    decoder->is_complete = status == 0;

    held_in_all -= decoder->zstd_size;
    decoder->zstd_size = ZSTD_sizeof_DCtx(decoder->zstd);
    held_in_all += decoder->zstd_size;
    return !ZSTD_isError(status) && held_in_all <= DECODE_HELD_MAX;
}

static void release_codec(struct decoder *decoder)
{
    if (decoder->zlib.state)
        inflateEnd(&decoder->zlib);
    BrotliDecoderDestroyInstance(TAKE(decoder->brotli));
    ZSTD_freeDCtx(TAKE(decoder->zstd));
    held_in_all -= decoder->zstd_size;
    decoder->zstd_size = 0;
}

struct decoder *decoder_new(struct span coding)
{
    static const struct {
        const char *name;
        struct decoder start;
    } codings[] = {
        {"gzip", {run_zlib, .is_gzip = true}},
        {"x-gzip", {run_zlib, .is_gzip = true}},
        {"deflate", {run_zlib}},
        {"br", {run_brotli}},
        {"zstd", {run_zstd}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(codings); i++) {
        if (!span_equal_in_any_case(coding, codings[i].name))
            continue;

        struct decoder *decoder = NEW(struct decoder);
        *decoder = codings[i].start;
        decoder->is_complete = true;
        return decoder;
    }
    return NULL;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    release_codec(decoder);
    free(decoder);
}

enum decode_result decoder_step(struct decoder *decoder, struct span *input, struct buffer *output)
{
    struct room room = {buffer_reserve(output, DECODE_STEP_MAX), DECODE_STEP_MAX};

    if (!decoder->has_failed && (input->length > 0 || !decoder->is_complete))
        decoder->has_failed = !decoder->run(decoder, input, &room);
    if (decoder->has_failed) {
        release_codec(decoder);
        return DECODE_FAILED;
    }
    buffer_commit(output, DECODE_STEP_MAX - room.size);
    return input->length > 0 || room.size == 0 ? DECODE_HAS_MORE : DECODE_NEEDS_INPUT;
}

bool decoder_is_complete(const struct decoder *decoder)
{
    return decoder->is_complete && !decoder->has_failed;
}
