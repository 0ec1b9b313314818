#include <brotli/encode.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/memory.h"
#include "http/decode.h"
#include "seeded.h"

static const struct format {
    const char *coding;
    int zlib_bits;
} formats[] = {{"GZip", 31}, {"x-gzip", 31}, {"deflate", 15}, {"deflate", -15}, {"br"}, {"zstd"}};

static void encode(const struct format *format, struct span plain, struct buffer *to)
{
    size_t size = plain.length + KIB(4);
    uint8_t *room = buffer_reserve(to, size);
    z_stream zlib = {.next_in = plain.data,
                     .avail_in = (uInt)plain.length,
                     .next_out = room,
                     .avail_out = (uInt)size};

    if (format->zlib_bits) {
        assert_int_equal(deflateInit2(&zlib, 1, Z_DEFLATED, format->zlib_bits, 8, 0), Z_OK);
        assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
        size = zlib.total_out;
        deflateEnd(&zlib);
    } else if (format->coding[0] == 'b') {
        assert_true(BrotliEncoderCompress(2, 18, 0, plain.length, plain.data, &size, room));
    } else {
        size = ZSTD_compress(room, size, plain.data, plain.length, 1);
    }
    buffer_commit(to, size);
}

/* Returns whether the body was whole and sound. */
static bool decode(const char *coding, struct span body, size_t first, size_t later,
                   struct buffer *output)
{
    struct decoder *decoder = decoder_new(span_of_text(coding));
    enum decode_result result = DECODE_NEEDS_INPUT;
    struct span piece;

    for (size_t size = first; body.length > 0 && result != DECODE_FAILED; size = later) {
        assert_true(span_take(&body, LESSER(size, body.length), &piece));
        do {
            size_t before = output->length;

            result = decoder_step(decoder, &piece, output);
            assert_true(output->length - before <= DECODE_STEP_MAX);
        } while (result == DECODE_HAS_MORE);
    }
    bool is_complete = decoder_is_complete(decoder);
    decoder_free(decoder);
    return is_complete;
}

static struct span sample(size_t length)
{
    static uint8_t bytes[MIB(1)];
    uint64_t seed = length;

    for (size_t i = 0; i < length; i++)
        bytes[i] = i < 300 ? (uint8_t)('a' + seeded_below(&seed, 6)) : bytes[i - 300];
    return span_of(bytes, length);
}

TEST(a_body_decodes_alike_at_every_split_and_is_incomplete_until_its_end)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        AUTO_BUFFER struct buffer encoded = {0};
        struct span plain = sample(700);

        encode(&formats[i], plain, &encoded);
        for (size_t split = 0; split < encoded.length; split++) {
            AUTO_BUFFER struct buffer output = {0};
            struct span body = buffer_span(&encoded);

            assert_true(decode(formats[i].coding, body, split, split ? SIZE_MAX : 1, &output));
            assert_span_equal(buffer_span(&output), plain);
            body.length = split;
            assert_int_equal(decode(formats[i].coding, body, SIZE_MAX, 0, &output), split == 0);
        }
    }
}

TEST(a_small_body_that_yields_much_comes_in_steps)
{
    static const size_t lengths[] = {0, DECODE_STEP_MAX, DECODE_STEP_MAX + 1, MIB(1)};

    for (size_t i = 0; i < ARRAY_SIZE(formats) * ARRAY_SIZE(lengths); i++) {
        const struct format *format = &formats[i / ARRAY_SIZE(lengths)];
        struct span plain = sample(lengths[i % ARRAY_SIZE(lengths)]);
        AUTO_BUFFER struct buffer encoded = {0};
        AUTO_BUFFER struct buffer output = {0};

        encode(format, plain, &encoded);
        assert_true(decode(format->coding, buffer_span(&encoded), SIZE_MAX, 0, &output));
        assert_span_equal(buffer_span(&output), plain);
    }
}

TEST(only_gzip_and_zstd_go_on_after_their_end)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        bool has_members = formats[i].zlib_bits == 31 || formats[i].coding[0] == 'z';
        AUTO_BUFFER struct buffer encoded = {0};
        AUTO_BUFFER struct buffer output = {0};

        encode(&formats[i], LITERAL("one "), &encoded);
        encode(&formats[i], LITERAL("two"), &encoded);
        assert_int_equal(decode(formats[i].coding, buffer_span(&encoded), SIZE_MAX, 0, &output),
                         has_members);
        assert_string_equal(buffer_text(&output), has_members ? "one two" : "one ");
        buffer_append_span(&encoded, LITERAL("plain text behind it"));
        assert_false(decode(formats[i].coding, buffer_span(&encoded), SIZE_MAX, 0, &output));
    }
}

TEST(zstd_may_not_ask_for_a_large_window)
{
    /* A frame whose sixth byte is its window, 8 MiB or 16 MiB, with one raw block. */
    uint8_t frame[] = {0x28, 0xb5, 0x2f, 0xfd, 0x00, 13 << 3, 0x09, 0x00, 0x00, 'x'};
    AUTO_BUFFER struct buffer output = {0};

    assert_true(decode("zstd", span_of(frame, sizeof(frame)), SIZE_MAX, 0, &output));
    frame[5] = 14 << 3;
    assert_false(decode("zstd", span_of(frame, sizeof(frame)), SIZE_MAX, 0, &output));
    assert_string_equal(buffer_text(&output), "x");
}

TEST(unfinished_bodies_share_a_limit_on_their_windows)
{
    /* Each asks for a window of 8 MiB, and stops after the first byte of its first block. */
    static const uint8_t zstd[] = {0x28, 0xb5, 0x2f, 0xfd, 0x00, 13 << 3, 0x10, 0x00, 0x00, 'x'};
    static const uint8_t brotli[] = {0x4d, 0xff, 0xff, 0xff, 'x'};
    const struct span starts[] = {span_of(zstd, sizeof(zstd)), span_of(brotli, sizeof(brotli))};
    struct decoder *decoders[DECODE_HELD_MAX / MIB(8) + 1];

    for (size_t round = 0; round < 2 * ARRAY_SIZE(starts); round++) {
        AUTO_BUFFER struct buffer output = {0};
        size_t admitted = 0;

        for (size_t i = 0; i < ARRAY_SIZE(decoders); i++) {
            struct span input = starts[round % 2];

            decoders[i] = decoder_new(span_of_text(round % 2 ? "br" : "zstd"));
            admitted += decoder_step(decoders[i], &input, &output) != DECODE_FAILED;
        }
        assert_int_equal(admitted, DECODE_HELD_MAX / MIB(8) - 1);
        for (size_t i = 0; i < ARRAY_SIZE(decoders); i++)
            decoder_free(decoders[i]);
    }
}

TEST(other_codings_are_not_guessed_at)
{
    assert_null(decoder_new(LITERAL("")));
    assert_null(decoder_new(LITERAL("compress")));
    assert_null(decoder_new(LITERAL("gzip, br")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_body_decodes_alike_at_every_split_and_is_incomplete_until_its_end),
        cmocka_unit_test(a_small_body_that_yields_much_comes_in_steps),
        cmocka_unit_test(only_gzip_and_zstd_go_on_after_their_end),
        cmocka_unit_test(zstd_may_not_ask_for_a_large_window),
        cmocka_unit_test(unfinished_bodies_share_a_limit_on_their_windows),
        cmocka_unit_test(other_codings_are_not_guessed_at),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
