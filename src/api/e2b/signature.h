/* Signed URLs, which clients make from a sandbox's token to lend out one path for one operation. */
#pragma once

#include "api/e2b/guest.h"

/* What a signature covers, as the query gives it. An absent path or user is "". */
struct signed_request {
    const char *path;
    const char *operation; /* "read" or "write" */
    const char *user;
};

/* Finds the sandbox whose token made the query's signature, and calls e2b_admit. */
int e2b_admit_signed(struct call *call, const struct signed_request *request, struct error *error);
