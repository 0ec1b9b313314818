/* Once the first bytes have decided the protocol, no later ones change it. */
#include "gateway/classify.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum speech whole = classify(span_of(data, size));

    for (size_t length = 0; length < size; length += 1 + length / 32) {
        enum speech early = classify(span_of(data, length));

        CHECK(early == whole || early == SPEECH_UNDECIDED || early == SPEECH_PROBABLY_OTHER);
        CHECK(!is_http2_greeting(span_of(data, length)) || is_http2_greeting(span_of(data, size)));
    }
    return 0;
}
