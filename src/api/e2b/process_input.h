/*
 * process.Process's StreamInput: one request whose body carries a process's input as it is made.
 * A process that does not read holds the client back, so little piles up here.
 */
#pragma once

#include "api/e2b/connect.h"

/* Of any one message to process.Process. Mostly input, as base64. */
#define PROCESS_MESSAGE_MAX MIB(16)

int process_input_stream(struct rpc *rpc, struct error *error);
/* Ends a call with the failure of its query to a process. */
void process_fail(struct rpc *rpc, const struct error *error);
