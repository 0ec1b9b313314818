/* The Connect protocol's envelopes, error codes and header fields. No I/O; trusts nothing. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* An envelope is one of these bytes, a 32-bit big-endian length, and that much JSON. */
enum connect_frame_kind {
    CONNECT_MESSAGE = 0,
    CONNECT_END_OF_STREAM = 2,
};

enum connect_code {
    CONNECT_INTERNAL,
    CONNECT_INVALID_ARGUMENT,
    CONNECT_DEADLINE_EXCEEDED,
    CONNECT_NOT_FOUND,
    CONNECT_ALREADY_EXISTS,
    CONNECT_PERMISSION_DENIED,
    CONNECT_RESOURCE_EXHAUSTED,
    CONNECT_FAILED_PRECONDITION,
    CONNECT_UNIMPLEMENTED,
    CONNECT_UNAVAILABLE,
    CONNECT_UNAUTHENTICATED,
};

/*
 * By the obvious names, and: ERROR_CONFLICT is `already_exists`, ERROR_NO_USER `unauthenticated`,
 * ERROR_DISK_FULL `internal`, and ERROR_BUSY, ERROR_QUOTA and ERROR_CAPACITY `resource_exhausted`.
 */
enum connect_code connect_code_of(enum error_code code);
const char *connect_code_name(enum connect_code code);
/* The HTTP status of a unary call that fails with it. */
int connect_code_status(enum connect_code code);

void connect_frame_encode(struct buffer *to, enum connect_frame_kind kind, struct span payload);
/* Takes the first message off a stream of requests. Returns 1, or 0 if it is incomplete. */
int connect_frame_take(struct span *stream, size_t length_max, struct span *message,
                       struct error *error);
/* The request of a call with a stream of replies: exactly one message, and not compressed. */
int connect_frame_decode_request(struct span body, struct span *message, struct error *error);

/* Each takes a field's value, or NULL if the request lacks it. */

/* Connect-Timeout-Ms. 0 stands for none. */
int connect_parse_timeout(const char *value, int64_t *timeout_ms, struct error *error);
/* Keepalive-Ping-Interval, which is in seconds. */
int connect_parse_keepalive(const char *value, int64_t *interval_ms, struct error *error);
