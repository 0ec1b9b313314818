/*
 * The client's side of a WebSocket. libcurl makes the connection, with TLS and proxies; the frames
 * are ours. Once it is open, nothing here blocks.
 */
#pragma once

#include "cli/client.h"
#include "http/frame.h"

/* A zeroed dial is closed. */
struct dial {
    CURL *curl;
    int fd;
    char problem[CURL_ERROR_SIZE];
    struct buffer input;
    struct buffer output;
    struct websocket_decoder decoder;
};

struct dial_target {
    const char *session_id;
    const json_t *attach; /* as the server gave it with the session */
    json_int_t last_event_id;
    bool stays_half_open;
};

/* Close the dial even after a failure. */
int dial_open(struct dial *dial, const struct client *client, const struct dial_target *target,
              struct error *error);
void dial_close(struct dial *dial);

/* Takes over `frame`. What does not fit the socket waits in `output` for dial_flush. */
void dial_send(struct dial *dial, json_t *frame);
void dial_send_bytes(struct dial *dial, struct span bytes);
/* Shows the server that we are alive, and draws no answer. */
void dial_send_heartbeat(struct dial *dial);
void dial_flush(struct dial *dial);
/* 1 with the next frame, 0 if `fd` must become readable first, or -1 once the socket has ended. */
int dial_receive(struct dial *dial, json_t **frame, struct error *error);
/* The same for a message of either kind, which is valid until the next call. */
int dial_next(struct dial *dial, struct websocket_message *message, struct error *error);
