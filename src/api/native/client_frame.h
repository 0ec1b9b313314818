/* The JSON frames that a client sends on a session's WebSocket. No I/O; trusts nothing. */
#pragma once

#include "api/common/errors.h"
#include "base/buffer.h"

#define CLIENT_FRAME_MAX MIB(1)

enum client_frame_type {
    CLIENT_FRAME_UNKNOWN = -1,
    CLIENT_FRAME_ATTACH,
    CLIENT_FRAME_INPUT,
    CLIENT_FRAME_CLOSE_STDIN,
    CLIENT_FRAME_SIGNAL,
    CLIENT_FRAME_RESIZE,
    CLIENT_FRAME_HEARTBEAT,
    CLIENT_FRAME_CLOSE,
};

struct client_frame {
    enum client_frame_type type;
    int64_t seq;
    const char *token;     /* ATTACH */
    int64_t last_event_id; /* ATTACH; -1 if absent */
    struct buffer data;    /* INPUT */
    int64_t signal;        /* SIGNAL */
    int64_t columns;       /* RESIZE */
    int64_t rows;

    json_t *json;
};

/* After a failure `type` still says what the frame was meant to be. Release it after the error. */
int client_frame_parse(struct client_frame *frame, struct span text, struct error *error);
void client_frame_release(struct client_frame *frame);
#define AUTO_CLIENT_FRAME __attribute__((cleanup(client_frame_release)))
