/* The WebSocket of a `tcp` port session: one TCP connection, with its bytes in binary messages. */
#pragma once

#include "api/common/call.h"
#include "core/session.h"

/* Takes over a call that has been upgraded, and whose client has shown the session's token. */
void port_socket_start(struct call *call, const struct session_record *session);
