/* Durations as clients write them: one positive number and one unit, as in "30s" or "1.5m". */
#pragma once

#include "base/macro.h"

/* Rounds up to a millisecond, so the result is never 0. */
MUST_CHECK bool duration_parse(const char *text, int64_t *milliseconds);
/* Only for one that comes to whole seconds. It may be longer. */
MUST_CHECK bool duration_parse_seconds(const char *text, int64_t *seconds);
