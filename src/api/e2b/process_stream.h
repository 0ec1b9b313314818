/*
 * process.Process's Start and Connect: what a process does, as a stream of events. A client that
 * falls behind holds the process back, so nothing piles up here.
 */
#pragma once

#include "api/e2b/connect.h"

#define PROCESS_KEEPALIVE "{\"event\":{\"keepalive\":{}}}"

int process_stream_start(struct rpc *rpc, struct error *error);
int process_stream_connect(struct rpc *rpc, struct error *error);
