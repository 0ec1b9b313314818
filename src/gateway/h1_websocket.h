/*
 * WebSocket through the gateway: telling a real handshake, and scrubbing what an upstream sends.
 * No I/O; trusts nothing.
 */
#pragma once

#include "gateway/http_response.h"
#include "http/frame.h"

bool websocket_is_asked_for(const struct http_head *request);
/* Whether a 101 answers this very request, which no server that only repeats things could do. */
bool websocket_is_accepted(const struct http_head *request, const struct http_head *response);

/* Start with it zeroed. */
struct websocket_filter {
    struct websocket_frame frame; /* its length counts down */
    bool is_in_frame;
    bool is_in_message;
    enum websocket_opcode next_opcode;
};

/*
 * Takes frames from the front of `input`, and appends them scrubbed. A message is scrubbed as one
 * text and leaves as it arrives, so its fragments may be cut anew. False for a broken frame.
 */
MUST_CHECK bool websocket_filter(struct websocket_filter *filter, struct response *response,
                                 struct span *input, struct buffer *output);
