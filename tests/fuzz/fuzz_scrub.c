/* An input is a secret, a line break and a text. Wherever the text is cut, no secret gets out. */
#include "gateway/scrub.h"

#define SECRET_MAX 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_stream(const struct scrubber *scrubber, struct span secret, struct span text,
                         size_t piece_size, bool hurries)
{
    AUTO_BUFFER struct buffer output = {0};
    struct scrub scrub = {scrubber};
    struct span piece;

    for (struct span rest = text;
         rest.length > 0 && span_take(&rest, LESSER(piece_size, rest.length), &piece);) {
        scrub_write(&scrub, piece, &output);
        if (hurries)
            scrub_hurry(&scrub, &output);
        CHECK(piece.data[piece.length - 1] != '\n' || output.length == text.length - rest.length);
    }
    scrub_finish(&scrub, &output);

    struct span result = buffer_span(&output);
    CHECK(result.length == text.length);
    for (size_t i = 0; i < text.length; i++)
        CHECK(result.data[i] == text.data[i] || result.data[i] == SCRUB_MASK);
    CHECK(memchr(secret.data, SCRUB_MASK, secret.length) ||
          !memmem(result.data, result.length, secret.data, secret.length));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = span_of(data, LESSER(size, 512));
    struct span secret;

    if (!span_take_until(&text, '\n', &secret) || secret.length > SECRET_MAX ||
        !scrub_accepts(secret))
        return 0;

    struct scrubber *scrubber = scrubber_new();
    scrubber_add(scrubber, "secret", secret);
    check_stream(scrubber, secret, text, SIZE_MAX, false);
    check_stream(scrubber, secret, text, 1 + size % 7, size % 2);
    scrubber_free(scrubber);
    return 0;
}
