/* Where a guest's redirect leads. No I/O; trusts nothing. */
#pragma once

#include "api/proxy/passage.h"

/*
 * If `location` leads to the same server, appends the path by which the client gets there: it lies
 * beneath the passage's prefix however a client reads it. Otherwise returns false.
 */
MUST_CHECK bool location_resolve(const struct passage *passage, const char *location,
                                 struct buffer *to);
