/* Telling whether a file, which may be sparse, has been damaged. It is no guard against intent. */
#pragma once

#include "base/json.h"
#include "base/macro.h"

/* {"size", "crc32"}, or without `with_checksum` only the first. NULL, with errno set, on failure.
 */
json_t *checksum_describe(int fd, bool with_checksum);
