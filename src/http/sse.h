/* Server-sent events, as a streamed reply. The rules of server.h apply. */
#pragma once

#include "http/server.h"

#define SSE_KEEP_ALIVE_MS 15000

/* Starts the stream, which http_stream_end ends. It gets a comment line whenever it is quiet. */
void sse_start(struct http_exchange *exchange, int status);
/*
 * `event` and `id` may be NULL. No line break in any argument can forge another field or event.
 * Returns what http_stream_write does.
 */
bool sse_send(struct http_exchange *exchange, const char *event, const char *id, struct span data);
