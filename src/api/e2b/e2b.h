/*
 * The E2B front. It has two halves that share no authority: the control plane, which takes an API
 * key, and the way into one sandbox (envd and guest ports), which never looks at one.
 */
#pragma once

#include "api/common/call.h"

/* Whether the request is for something inside a sandbox: by host, headers, token or signature. */
bool e2b_is_for_guest(const struct http_exchange *exchange);
/* The same, but not for envd. */
bool e2b_is_for_port(const struct http_exchange *exchange);
bool e2b_is_for_control(const struct http_exchange *exchange);

/* These return as a route's handler does. */
int e2b_serve_guest(struct call *call, struct error *error);
int e2b_serve_control(struct call *call, struct error *error);

/* {"code": status, "message"}. */
call_refuser e2b_refuse;
/* The same, but a sandbox that is gone or does not run is 502, as E2B's proxy words it. */
call_refuser e2b_refuse_for_guest;
