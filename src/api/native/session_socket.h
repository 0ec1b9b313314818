/* A session's WebSocket: a relay, with the client's frames going the other way. */
#pragma once

#include "api/common/call.h"
#include "core/session.h"

/* Sockets that have yet to show a token, on the whole server, and how long each may take. */
#define ANONYMOUS_SOCKETS_MAX 64
#define ATTACH_DEADLINE_MS 10000

/*
 * Upgrades the call. `session` is NULL if no header held a token; the first frame then must.
 * `protocol` is the subprotocol to answer with, or NULL.
 */
int session_socket_start(struct call *call, const struct session_record *session,
                         const char *protocol, struct error *error);
