/* Times as clients write them: RFC 3339, as in "2030-01-31T12:00:00Z" or with an offset. */
#pragma once

#include "base/macro.h"

/* Drops what is finer than a millisecond. A time before 1970 becomes 0. */
MUST_CHECK bool timestamp_parse(const char *text, int64_t *wall_ms);
