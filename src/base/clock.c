#include "base/clock.h"

#include <time.h>

#include "base/text.h"

#define END_OF_YEAR_9999_MS INT64_C(253402300799999)

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;

    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_wall_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

int64_t clock_wall_ms(void)
{
    return clock_wall_ns() / NS_PER_MS;
}

int64_t clock_monotonic_ms(void)
{
    return read_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

void clock_format(char text[TIMESTAMP_SIZE], int64_t wall_ms)
{
    int64_t clamped = LESSER(GREATER(wall_ms, 0), END_OF_YEAR_9999_MS);
    time_t seconds = clamped / 1000;
    struct tm parts;

    size_t length = strftime(text, TIMESTAMP_SIZE, "%FT%T", gmtime_r(&seconds, &parts));
    text_format(text + length, TIMESTAMP_SIZE - length, ".%03dZ", (int)(clamped % 1000));
}
