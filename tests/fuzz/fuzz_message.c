/* Whatever decodes, as a guest's, a launcher's or a gateway's message, encodes to the same bytes
 * again. */
#include "base/text.h"
#include "proto/egress.h"
#include "proto/launch.h"
#include "proto/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_message(struct span input)
{
    AUTO_BUFFER struct buffer encoded = {0};
    struct message message;
    struct error error;

    if (!message_decode(input, &message))
        return;
    message_encode(&message, &encoded);
    CHECK(span_equal(buffer_span(&encoded), input));
    if (message.type == MESSAGE_ERROR) {
        message_to_error(&message, &error);
        CHECK(text_is_utf8(span_of_text(error.message)));
    }
}

static void check_egress(struct span input)
{
    AUTO_BUFFER struct buffer encoded = {0};
    struct egress_message message;

    if (!egress_decode(input, &message))
        return;
    egress_encode(&message, &encoded);
    CHECK(span_equal(buffer_span(&encoded), input));
}

static void check_launch(struct span input)
{
    AUTO_BUFFER struct buffer encoded = {0};
    struct launch_message message;

    if (!launch_decode(input, &message))
        return;
    launch_encode(&message, &encoded);
    CHECK(span_equal(buffer_span(&encoded), input));
    /* Root makes paths of it. */
    CHECK(!message.id || !strpbrk(message.id, "./"));
}

/* Requests are checked only after their id, which a fuzzer would take long to spell. */
static void check_launch_with_id(struct span input)
{
    static const char id[] = VM_ID_PREFIX "01234567-89ab-7def-8123-456789abcdef";
    AUTO_BUFFER struct buffer request = {0};
    struct span type_and_serial;

    if (!span_take(&input, 1 + sizeof(uint32_t), &type_and_serial))
        return;
    buffer_append_span(&request, type_and_serial);
    buffer_append(&request, id, sizeof(id));
    buffer_append_span(&request, input);
    check_launch(buffer_span(&request));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_message(span_of(data, size));
    check_egress(span_of(data, size));
    check_launch(span_of(data, size));
    check_launch_with_id(span_of(data, size));
    return 0;
}
