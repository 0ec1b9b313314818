/* Time, in the units that the rest of the program uses. */
#pragma once

#include "base/macro.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define SECONDS_IN_MS(seconds) ((int64_t)(seconds)*1000)

/* Since the Unix epoch. Stored records hold milliseconds. */
int64_t clock_wall_ns(void);
int64_t clock_wall_ms(void);
/* For deadlines and durations. */
int64_t clock_monotonic_ms(void);

#define TIMESTAMP_SIZE sizeof("2006-01-02T15:04:05.000Z")
/* RFC 3339 in UTC. Times outside the years 1970 to 9999 are clamped. */
void clock_format(char text[TIMESTAMP_SIZE], int64_t wall_ms);
