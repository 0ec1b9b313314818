/* Frames read the same at once as in pieces, and the messages in them survive being sent again. */
#include "http/frame.h"

#define MESSAGE_MAX 300

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The messages as a server would send them, ending with a close frame if there was a fault. */
static struct buffer relay(struct span stream, enum websocket_side sender, size_t piece_size)
{
    struct websocket_decoder decoder = {sender, MESSAGE_MAX};
    enum http_parse result = HTTP_PARSE_MORE;
    struct buffer relayed = {0};
    struct websocket_message message;
    struct http_fault fault;
    size_t taken = 0;

    for (size_t arrived = 0; arrived < stream.length && result == HTTP_PARSE_MORE;) {
        arrived = LESSER(arrived + piece_size, stream.length);
        struct span input = span_of(stream.data + taken, arrived - taken);

        while ((result = websocket_decode(&decoder, &input, &message, &fault)) == HTTP_PARSE_DONE) {
            CHECK(message.payload.length <= MESSAGE_MAX);
            websocket_encode(&relayed, WEBSOCKET_SERVER, message.opcode, message.payload);
        }
        taken = arrived - input.length;
    }
    if (result == HTTP_PARSE_FAILED)
        websocket_encode_close(&relayed, WEBSOCKET_SERVER, fault.status, fault.message);
    websocket_decoder_release(&decoder);
    return relayed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (enum websocket_side side = WEBSOCKET_SERVER; side <= WEBSOCKET_CLIENT; side++) {
        AUTO_BUFFER struct buffer whole = relay(span_of(data, size), side, size);
        AUTO_BUFFER struct buffer pieces = relay(span_of(data, size), side, 1 + size % 5);
        AUTO_BUFFER struct buffer again =
            relay(buffer_span(&whole), WEBSOCKET_SERVER, whole.length);

        CHECK(span_equal(buffer_span(&whole), buffer_span(&pieces)));
        CHECK(span_equal(buffer_span(&whole), buffer_span(&again)));
    }
    return 0;
}
