/* Requests that start an operation, and their replies. */
#pragma once

#include "api/common/call.h"

/* Records the operation, with call->idempotency. It may have completed already. */
typedef int operation_starter(struct call *call, struct operation_record *operation,
                              struct error *error);

/*
 * Calls `start`, unless the request is a replay, and replies 202: at once, or with "Prefer: wait"
 * when the operation has completed or that time has passed.
 */
int operation_accept(struct call *call, operation_starter *start, struct error *error);
