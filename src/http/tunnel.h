/*
 * An exchange that has switched to a protocol which the server does not read, for a proxy. The
 * rules of server.h apply. The client's bytes come to on_body, and their end to on_body_end; the
 * owner's leave through http_stream_write and http_stream_end. Neither side has a deadline.
 */
#pragma once

#include "http/server.h"

/* Replies 101. The request has no body, and the caller has set Upgrade and the protocol's fields.
 */
void http_tunnel_start(struct http_exchange *exchange);
