/*
 * process.Process's Start and Connect: what a process does, as a stream of events. A client that
 * falls behind holds the process back, so nothing piles up here.
 */
#pragma once

#include "api/e2b/connect.h"

#define PROCESS_KEEPALIVE "{\"event\":{\"keepalive\":{}}}"

int process_stream_start(struct rpc *rpc, struct error *error);
int process_stream_connect(struct rpc *rpc, struct error *error);

/* A new object: the variables by which programs recognise an E2B sandbox. */
json_t *e2b_variables(const struct sandbox *sandbox);
