/* The native API: a front that translates HTTP to the core and back. It trusts no client. */
#pragma once

#include "api/common/call.h"

/* Returns as a route's handler does. */
int native_serve(struct call *call, struct error *error);
call_refuser native_refuse;
/* Whether the request is for the proxy of a port session. */
bool native_is_for_port(const struct http_exchange *exchange);
