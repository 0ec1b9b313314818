/*
 * Allocation. Every size that a peer chooses is checked against a limit before it gets here, so
 * running out of memory is not a condition that callers handle: it ends the process.
 */
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include "base/macro.h"

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

ALLOCATES void *xzalloc(size_t size);
ALLOCATES void *xrealloc(void *memory, size_t size);
ALLOCATES char *xstrdup(const char *text);
ALLOCATES char *xstrndup(const char *text, size_t length);
ALLOCATES char *xprintf(const char *format, ...) PRINTF(1);
ALLOCATES char *xvprintf(const char *format, va_list arguments) VPRINTF(1);

#define NEW(type) ((type *)xzalloc(sizeof(type)))

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}

#define AUTO_FREE __attribute__((cleanup(free_indirect)))

/* As free, for memory that has held a secret. */
void free_wiped(void *memory);

static inline void free_wiped_indirect(void *pointer)
{
    free_wiped(*(void **)pointer);
}

#define AUTO_WIPE __attribute__((cleanup(free_wiped_indirect)))

/* Moves ownership out of a variable, leaving NULL. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })
