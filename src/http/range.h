/* The Range field of a request. No I/O; trusts nothing. */
#pragma once

#include "base/macro.h"

struct http_range {
    uint64_t offset;
    uint64_t length; /* UINT64_MAX for all the rest */
    bool from_end;   /* `offset` counts back from the end */
};

/* False for all but one well-formed range of bytes. A server then sends the whole. */
MUST_CHECK bool http_range_parse(const char *value, struct http_range *range);
/* Makes the range one that lies within `size` bytes. False if it holds none of them. */
MUST_CHECK bool http_range_fit(struct http_range *range, uint64_t size);
