/* What VMMs say on their control sockets. No I/O happens here, and nothing is trusted. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#define REPLY_TEXT_SIZE 400

enum reply_kind {
    REPLY_INCOMPLETE, /* nothing was taken */
    REPLY_MALFORMED,
    REPLY_SUCCESS,
    REPLY_FAILURE,   /* `text` says why */
    REPLY_MIGRATION, /* an event; `text` is the new status */
    REPLY_OTHER,     /* a greeting, or any other event */
};

struct reply {
    enum reply_kind kind;
    char text[REPLY_TEXT_SIZE]; /* printable */
};

/* Each takes one reply from the front of `input`: a line of QMP, or an HTTP response. */
struct reply reply_take_qmp(struct span *input);
struct reply reply_take_http(struct span *input);

/* For a failure. A VMM tells a full disk only in words. */
enum error_code reply_error_code(const struct reply *reply);
