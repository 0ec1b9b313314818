/*
 * The server's side of a WebSocket. It is the same exchange, carried on: the rules of server.h
 * apply, the watcher's on_drain and on_close still come, and http_body_pause and http_body_resume
 * hold back messages. Pings, pongs and the closing handshake are dealt with here.
 */
#pragma once

#include "http/frame.h"
#include "http/server.h"

/* A quiet client is pinged this often, which uncovers one that has vanished. */
#define WEBSOCKET_PING_MS 20000

struct websocket_options {
    /* One of those in the client's Sec-WebSocket-Protocol (see http_list_next), or NULL. */
    const char *protocol;
    /* A larger message closes the socket with 1009. */
    size_t message_max;
    /* Gets the context that was given to http_watch. `opcode` is text or binary. */
    void (*on_message)(void *context, enum websocket_opcode opcode, struct span payload);
};

/* Replies 101, and messages start to come. On failure (ERROR_INVALID) the caller still replies. */
int websocket_accept(struct http_exchange *exchange, const struct websocket_options *options,
                     struct error *error);
/* Always takes all of `payload`. False means: send no more until on_drain. */
bool websocket_send(struct http_exchange *exchange, enum websocket_opcode opcode,
                    struct span payload);
/* Whether the client began the closing handshake, as opposed to vanishing or being closed. */
bool websocket_client_has_closed(const struct http_exchange *exchange);
/* What was sent before is still delivered. No further message comes; on_close follows. */
void websocket_close(struct http_exchange *exchange, enum websocket_status status,
                     const char *reason);
