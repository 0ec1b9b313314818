/* Times as clients write them: RFC 3339, as in "2030-01-31T12:00:00Z" or with an offset. */
#pragma once

#include "base/macro.h"

/*
 * Drops what is finer than a millisecond. Records use 0 for "never", so a time up to the Unix epoch
 * becomes its first millisecond.
 */
MUST_CHECK bool timestamp_parse(const char *text, int64_t *wall_ms);
