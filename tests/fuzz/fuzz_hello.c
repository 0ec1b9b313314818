/* A hello's server name is in its normal form, and later bytes change nothing that was decided. */
#include "base/text.h"
#include "gateway/hello.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct hello whole;
    struct hello half;
    char normal[HOST_SIZE];
    enum hello_parse result = hello_parse(span_of(data, size), &whole);
    enum hello_parse early = hello_parse(span_of(data, size / 2), &half);

    CHECK(early == HELLO_MORE ||
          (early == result && text_equal(half.server_name, whole.server_name)));
    if (result == HELLO_DONE && whole.server_name[0]) {
        CHECK(host_normalize(span_of_text(whole.server_name), normal) != HOST_INVALID);
        CHECK(text_equal(normal, whole.server_name));
    }
    return 0;
}
