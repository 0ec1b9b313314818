/* Streams a request's body into an upload. */
#pragma once

#include "api/common/call.h"

typedef void reception_reply(struct call *call, uint64_t size);

/* The arguments are those of upload_begin. Calls `reply` once the body is stored. */
int call_receive(struct call *call, const char *tenant, const char *name, const char *sha256,
                 reception_reply *reply, struct error *error);
