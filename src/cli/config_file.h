/* The syntax of the server's config file: lines of `key = value`, and `#` comments. No I/O. */
#pragma once

#include "base/error.h"

#define CONFIG_FILE_MAX KIB(256)

struct config_file {
    char *rest;
    const char *end;
    unsigned line; /* of the last entry or failure, from 1 */
};

/* Both point into the text. */
struct config_entry {
    const char *key; /* in lower case, with '-' for '_' */
    char *value;     /* without its quotes */
};

/* `text` has a NUL after its `length` bytes, and is cut up in place. */
struct config_file config_file_of(char *text, size_t length);
/* Returns 1, or 0 at the end. */
int config_file_next(struct config_file *file, struct config_entry *entry, struct error *error);
