/* Whatever a body holds, each step is bounded, and either makes progress or is the last. */
#include "http/decode.h"

#define STEPS_MAX 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span body = span_of(data, size);
    struct span coding;
    struct decoder *decoder = span_take_until(&body, '\n', &coding) ? decoder_new(coding) : NULL;
    AUTO_BUFFER struct buffer output = {0};
    enum decode_result result = DECODE_NEEDS_INPUT;
    struct span piece = {0};

    for (int step = 0; decoder && step < STEPS_MAX && result != DECODE_FAILED; step++) {
        if (result == DECODE_NEEDS_INPUT)
            CHECK(span_take(&body, LESSER(body.length, 1 + size / 3), &piece));

        size_t offered = piece.length;
        result = decoder_step(decoder, &piece, &output);
        CHECK(output.length <= DECODE_STEP_MAX);
        CHECK(result != DECODE_NEEDS_INPUT || piece.length == 0);
        CHECK(result != DECODE_HAS_MORE || piece.length < offered || output.length > 0);
        CHECK(result != DECODE_FAILED || !decoder_is_complete(decoder));
        buffer_clear(&output);
    }
    decoder_free(decoder);
    return 0;
}
