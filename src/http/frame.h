/* WebSocket frames (RFC 6455), for either side and without extensions. No I/O; trusts nothing. */
#pragma once

#include "base/buffer.h"
#include "http/head.h"

enum websocket_opcode {
    WEBSOCKET_CONTINUATION = 0,
    WEBSOCKET_TEXT = 1,
    WEBSOCKET_BINARY = 2,
    WEBSOCKET_CLOSE = 8,
    WEBSOCKET_PING = 9,
    WEBSOCKET_PONG = 10,
};

enum websocket_status {
    WEBSOCKET_NORMAL = 1000,
    WEBSOCKET_PROTOCOL_ERROR = 1002,
    WEBSOCKET_INVALID_DATA = 1007,
    WEBSOCKET_POLICY_VIOLATION = 1008,
    WEBSOCKET_TOO_BIG = 1009,
    WEBSOCKET_INTERNAL_ERROR = 1011,
    WEBSOCKET_RESTARTING = 1012,
    WEBSOCKET_TRY_LATER = 1013,
};

/* Clients mask what they send; servers do not. */
enum websocket_side {
    WEBSOCKET_SERVER,
    WEBSOCKET_CLIENT,
};

/* Set the first two members and zero the rest. */
struct websocket_decoder {
    enum websocket_side sender;
    size_t message_max;

    enum websocket_opcode unfinished;
    struct buffer message;
    struct buffer control;
};

/* A whole message or a control frame. Text has been checked to be UTF-8. */
struct websocket_message {
    enum websocket_opcode opcode;
    struct span payload; /* valid until the decoder's next call */
};

/* Takes whole frames from `input` until a message is complete. A fault holds a websocket_status. */
enum http_parse websocket_decode(struct websocket_decoder *decoder, struct span *input,
                                 struct websocket_message *message, struct http_fault *fault);
void websocket_decoder_release(struct websocket_decoder *decoder);

/* For a relay, which passes a payload on as it arrives. */
struct websocket_frame {
    enum websocket_opcode opcode;
    bool is_final;
    bool is_control;
    uint64_t length;
};

/* Takes the head of a server's frame. `is_in_message` is whether a final fragment is awaited. */
enum http_parse websocket_take_server_head(struct span *input, bool is_in_message,
                                           struct websocket_frame *frame, struct http_fault *fault);
void websocket_encode_fragment(struct buffer *to, enum websocket_side sender,
                               enum websocket_opcode opcode, bool is_final, struct span payload);

void websocket_encode(struct buffer *to, enum websocket_side sender, enum websocket_opcode opcode,
                      struct span payload);
/* A reason that does not fit a control frame is left out. */
void websocket_encode_close(struct buffer *to, enum websocket_side sender,
                            enum websocket_status status, const char *reason);

/* Appends the Sec-WebSocket-Accept value that answers a Sec-WebSocket-Key. */
void websocket_answer_key(struct buffer *to, const char *key);
