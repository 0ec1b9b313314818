/* The web console's files. They hold no data and need no key: the console is a client of /v1. */
#pragma once

#include "api/common/call.h"

bool console_claims(const struct http_exchange *exchange);
int console_serve(struct call *call, struct error *error);
