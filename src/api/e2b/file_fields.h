/* Paths and metadata, as E2B's clients write them. No I/O; trusts nothing. */
#pragma once

#include "http/head.h"
#include "proto/message.h"

/* E2B's limits. The total counts values, and keys with FILE_METADATA_PREFIX. */
#define E2B_METADATA_KEY_MAX 246
#define E2B_METADATA_MAX 4096

/* Turns `given` into a path for the agent, which points into it or is static. */
int e2b_path_parse(const char *given, const char **path, struct error *error);

/* Appends what the X-Metadata- fields say, in the form of a message's `metadata`. */
int e2b_metadata_parse(const struct http_head *head, struct buffer *metadata, struct error *error);
