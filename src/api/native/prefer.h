/* The Prefer header (RFC 7240). No I/O; trusts nothing. */
#pragma once

#include "http/head.h"

#define PREFER_WAIT_MAX_SECONDS 600

/* The seconds of "wait=N", up to the limit. As the RFC demands, a malformed one is ignored: 0. */
unsigned prefer_wait_seconds(const struct http_head *head);
