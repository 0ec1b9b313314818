/*
 * The one error convention. A function that can fail takes a `struct error *` last, fills it and
 * returns -1 (or NULL). Callers add what they were attempting; only the top logs or replies.
 */
#pragma once

#include "base/macro.h"

/* These numbers cross process boundaries: append only. */
enum error_code {
    ERROR_INTERNAL = 1,
    ERROR_INVALID,      /* the request itself is wrong */
    ERROR_UNAUTHORIZED, /* no valid key or token */
    ERROR_FORBIDDEN,
    ERROR_NOT_FOUND,
    ERROR_CONFLICT,     /* clashes with what exists or with the current state */
    ERROR_PRECONDITION, /* will keep failing until something else is changed */
    ERROR_BUSY,         /* too many at once; retry soon */
    ERROR_QUOTA,        /* the tenant's allowance is used up */
    ERROR_CAPACITY,     /* the host has no room */
    ERROR_UNAVAILABLE,  /* a part of the system did not answer */
    ERROR_DISK_FULL,
    ERROR_NO_USER, /* the guest has none of that name */
    ERROR_CODE_END,
};

#define ERROR_MESSAGE_MAX 768
#define ERROR_DETAILS_MAX 3

struct error {
    enum error_code code;
    char message[ERROR_MESSAGE_MAX];
    /* Machine-readable pairs for API clients, both of static lifetime. A NULL key ends them. */
    struct error_detail {
        const char *key;
        const char *value;
    } details[ERROR_DETAILS_MAX];
};

void error_set(struct error *error, enum error_code code, const char *format, ...) PRINTF(3);
/* ERROR_INTERNAL (or ERROR_DISK_FULL), with errno's text appended. Preserves errno. */
void error_set_errno(struct error *error, const char *format, ...) PRINTF(2);
/* Puts "context: " before the message. */
void error_wrap(struct error *error, const char *format, ...) PRINTF(2);
void error_add_detail(struct error *error, const char *key, const char *value);
/* Whether it has the detail `reason` with this value. */
bool error_has_reason(const struct error *error, const char *reason);

/* For `return FAIL(...)`. Macros, so that compilers and analyzers see the -1. */
#define FAIL(error, code, ...) (error_set(error, code, __VA_ARGS__), -1)
#define FAIL_ERRNO(error, ...) (error_set_errno(error, __VA_ARGS__), -1)
#define FAIL_WRAP(error, ...) (error_wrap(error, __VA_ARGS__), -1)
