/* Other programs: finding them, and running them to the end. Calls here block. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Searches PATH, then the sbin directories. The caller frees the result; NULL if not found. */
char *program_find(const char *name);
/* The path of a file that is installed beside this executable. The caller frees it. */
char *program_sibling(const char *name);

/*
 * Runs argv[0], found as by program_find, and fails unless it exits with 0. Its standard output
 * and error are appended to `output`; with NULL both go to our standard error.
 */
int program_run(const char *const *argv, struct buffer *output, struct error *error);
#define PROGRAM_RUN(output, error, ...)                                                            \
    program_run((const char *const[]){__VA_ARGS__, NULL}, output, error)
