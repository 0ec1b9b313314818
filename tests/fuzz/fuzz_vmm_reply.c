/* A VMM that a guest has taken over answers anything; each reply is consumed, and is printable. */
#include "base/text.h"
#include "runtime/reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(struct reply (*take)(struct span *input), struct span input)
{
    for (;;) {
        size_t before = input.length;
        struct reply reply = take(&input);

        CHECK(text_is_utf8(span_of_text(reply.text)) && !strchr(reply.text, '\n'));
        if (reply.kind == REPLY_MALFORMED)
            return;
        CHECK((input.length == before) == (reply.kind == REPLY_INCOMPLETE));
        if (reply.kind == REPLY_INCOMPLETE)
            return;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(reply_take_qmp, span_of(data, size));
    check(reply_take_http, span_of(data, size));
    return 0;
}
