#include "http/frame.h"

#include <openssl/sha.h>

#include "base/crypto.h"
#include "base/id.h"
#include "base/text.h"

#define FINAL_BIT 0x80
#define RESERVED_BITS 0x70
#define OPCODE_BITS 0x0f
#define CONTROL_BIT 0x08
#define MASKED_BIT 0x80
#define LENGTH_BITS 0x7f
#define SHORT_LENGTH_MAX 125
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127
#define MASK_SIZE 4
#define STATUS_SIZE 2

struct frame_head {
    uint8_t first;
    uint8_t second;
    uint64_t length;
};

static bool take_big_endian(struct span *from, size_t size, uint64_t *value)
{
    struct span bytes;
    uint8_t byte;

    if (!span_take(from, size, &bytes))
        return false;
    for (*value = 0; span_take_u8(&bytes, &byte);)
        *value = *value << 8 | byte;
    return true;
}

static void append_big_endian(struct buffer *to, size_t size, uint64_t value)
{
    while (size-- > 0)
        buffer_append_u8(to, (uint8_t)(value >> 8 * size));
}

static void append_masked(struct buffer *to, struct span payload, struct span mask)
{
    if (mask.length == 0) {
        buffer_append_span(to, payload);
        return;
    }
    uint8_t *room = buffer_reserve(to, payload.length);
    for (size_t i = 0; i < payload.length; i++)
        room[i] = payload.data[i] ^ mask.data[i % MASK_SIZE];
    buffer_commit(to, payload.length);
}

/* The shortest way to give a length, which is the only one allowed. */
static uint8_t length_code(uint64_t length)
{
    if (length <= SHORT_LENGTH_MAX)
        return (uint8_t)length;
    return length <= UINT16_MAX ? LENGTH_IN_2_BYTES : LENGTH_IN_8_BYTES;
}

static size_t length_size(uint8_t code)
{
    if (code <= SHORT_LENGTH_MAX)
        return 0;
    return code == LENGTH_IN_2_BYTES ? 2 : 8;
}

static bool take_head(struct span *from, struct frame_head *head)
{
    if (!span_take_u8(from, &head->first) || !span_take_u8(from, &head->second))
        return false;
    uint8_t code = head->second & LENGTH_BITS;
    head->length = code;
    return length_size(code) == 0 || take_big_endian(from, length_size(code), &head->length);
}

/* What is wrong with the frame, or NULL. */
static const char *find_violation(enum websocket_side sender, bool is_in_message,
                                  struct frame_head head)
{
    unsigned opcode = head.first & OPCODE_BITS;

    if ((head.first & RESERVED_BITS) || (opcode & ~CONTROL_BIT) > WEBSOCKET_BINARY)
        return "a frame has reserved bits or an unknown opcode";
    if (((head.second & MASKED_BIT) != 0) != (sender == WEBSOCKET_CLIENT))
        return "clients must mask their frames, and servers must not";
    if ((head.second & LENGTH_BITS) != length_code(head.length))
        return "a frame's length is not in its shortest form";
    if (opcode & CONTROL_BIT) {
        bool is_allowed = (head.first & FINAL_BIT) && head.length <= SHORT_LENGTH_MAX;
        return is_allowed ? NULL : "a control frame is fragmented or too long";
    }
    if ((opcode == WEBSOCKET_CONTINUATION) != is_in_message)
        return "the fragments of a message are out of order";
    return NULL;
}

static bool is_sendable_status(uint64_t status)
{
    return (status >= 1000 && status <= 1003) || (status >= 1007 && status <= 1014) ||
           (status >= 3000 && status <= 4999);
}

static enum http_parse check_message(const struct websocket_message *message,
                                     struct http_fault *fault)
{
    struct span text = message->payload;
    uint64_t status;

    if (message->opcode != WEBSOCKET_TEXT && message->opcode != WEBSOCKET_CLOSE)
        return HTTP_PARSE_DONE;
    if (message->opcode == WEBSOCKET_CLOSE && text.length > 0 &&
        !(take_big_endian(&text, STATUS_SIZE, &status) && is_sendable_status(status)))
        return http_fail(fault, WEBSOCKET_PROTOCOL_ERROR, "a close frame has no valid status");
    if (!text_is_utf8(text))
        return http_fail(fault, WEBSOCKET_INVALID_DATA, "text must be UTF-8");
    return HTTP_PARSE_DONE;
}

enum http_parse websocket_decode(struct websocket_decoder *decoder, struct span *input,
                                 struct websocket_message *message, struct http_fault *fault)
{
    struct span rest = *input;
    struct frame_head head;

    buffer_clear(&decoder->control);
    if (decoder->unfinished == WEBSOCKET_CONTINUATION)
        buffer_clear(&decoder->message);
    while (take_head(&rest, &head)) {
        const char *violation =
            find_violation(decoder->sender, decoder->unfinished != WEBSOCKET_CONTINUATION, head);
        enum websocket_opcode opcode = head.first & OPCODE_BITS;
        bool is_control = opcode & CONTROL_BIT;
        struct span mask;
        struct span payload;

        if (violation)
            return http_fail(fault, WEBSOCKET_PROTOCOL_ERROR, violation);
        if (!is_control && head.length > decoder->message_max - decoder->message.length)
            return http_fail(fault, WEBSOCKET_TOO_BIG, "the message is too large");
        if (!span_take(&rest, head.second & MASKED_BIT ? MASK_SIZE : 0, &mask) ||
            !span_take(&rest, head.length, &payload))
            break;
        *input = rest;

        struct buffer *whole = is_control ? &decoder->control : &decoder->message;
        append_masked(whole, payload, mask);
        if (opcode == WEBSOCKET_CONTINUATION)
            opcode = decoder->unfinished;
        if (!is_control)
            decoder->unfinished = head.first & FINAL_BIT ? WEBSOCKET_CONTINUATION : opcode;
        if (head.first & FINAL_BIT) {
            *message = (struct websocket_message){opcode, buffer_span(whole)};
            return check_message(message, fault);
        }
    }
    return HTTP_PARSE_MORE;
}

void websocket_decoder_release(struct websocket_decoder *decoder)
{
    buffer_release(&decoder->message);
    buffer_release(&decoder->control);
}

enum http_parse websocket_take_server_head(struct span *input, bool is_in_message,
                                           struct websocket_frame *frame, struct http_fault *fault)
{
    struct span rest = *input;
    struct frame_head head;

    if (!take_head(&rest, &head))
        return HTTP_PARSE_MORE;
    const char *violation = find_violation(WEBSOCKET_SERVER, is_in_message, head);
    if (violation)
        return http_fail(fault, WEBSOCKET_PROTOCOL_ERROR, violation);
    *input = rest;
    *frame = (struct websocket_frame){
        .opcode = head.first & OPCODE_BITS,
        .is_final = head.first & FINAL_BIT,
        .is_control = head.first & CONTROL_BIT,
        .length = head.length,
    };
    return HTTP_PARSE_DONE;
}

void websocket_encode_fragment(struct buffer *to, enum websocket_side sender,
                               enum websocket_opcode opcode, bool is_final, struct span payload)
{
    uint8_t code = length_code(payload.length);
    uint8_t key[MASK_SIZE] = {0};
    struct span mask = span_of(key, sender == WEBSOCKET_CLIENT ? MASK_SIZE : 0);

    if (mask.length > 0)
        random_fill(key, sizeof(key));
    buffer_append_u8(to, (is_final ? FINAL_BIT : 0) | opcode);
    buffer_append_u8(to, code | (mask.length > 0 ? MASKED_BIT : 0));
    append_big_endian(to, length_size(code), payload.length);
    buffer_append_span(to, mask);
    append_masked(to, payload, mask);
}

void websocket_encode(struct buffer *to, enum websocket_side sender, enum websocket_opcode opcode,
                      struct span payload)
{
    websocket_encode_fragment(to, sender, opcode, true, payload);
}

void websocket_encode_close(struct buffer *to, enum websocket_side sender,
                            enum websocket_status status, const char *reason)
{
    AUTO_BUFFER struct buffer payload = {0};

    append_big_endian(&payload, STATUS_SIZE, status);
    if (reason && strlen(reason) <= SHORT_LENGTH_MAX - STATUS_SIZE)
        buffer_append_span(&payload, span_of_text(reason));
    websocket_encode(to, sender, WEBSOCKET_CLOSE, buffer_span(&payload));
}

void websocket_answer_key(struct buffer *to, const char *key)
{
    AUTO_BUFFER struct buffer text = {0};
    uint8_t digest[SHA_DIGEST_LENGTH];

    buffer_printf(&text, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    CHECK(SHA1(buffer_span(&text).data, text.length, digest));
    base64_encode(to, span_of(digest, sizeof(digest)));
}
