/* Checking the members of an image's archive against the digests that name them. */
#pragma once

#include "base/error.h"

/* Reads `fd` to its end. `digest` is "sha256:HEX" or "sha512:HEX". */
int digest_check(int fd, bool decompresses, const char *digest, struct error *error);
