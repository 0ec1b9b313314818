#include "api/common/timestamp.h"

#include <ctype.h>
#include <time.h>

#include "base/clock.h"

/* strptime alone would skip spaces and take short numbers. In `shape`, '0' is any digit. */
static bool starts_like(const char *text, const char *shape)
{
    for (; *shape; shape++, text++) {
        if (*shape == '0' ? !isdigit((unsigned char)*text) : *text != *shape)
            return false;
    }
    return true;
}

bool timestamp_parse(const char *text, int64_t *wall_ms)
{
    struct tm parts = {0};
    struct tm zone = {0};
    int64_t milliseconds = 0;

    const char *rest =
        starts_like(text, "0000-00-00T00:00:00") ? strptime(text, "%FT%T", &parts) : NULL;
    if (rest && starts_like(rest, ".0")) {
        for (int scale = 100; isdigit((unsigned char)*++rest); scale /= 10)
            milliseconds += (*rest - '0') * scale;
    }
    if (!rest || !(*rest == 'Z' || starts_like(rest, "+00:00") || starts_like(rest, "-00:00")))
        return false;
    rest = strptime(rest, "%z", &zone);

    int day = parts.tm_mday;
    milliseconds += SECONDS_IN_MS(timegm(&parts) - zone.tm_gmtoff);
    *wall_ms = GREATER(milliseconds, 0);
    /* timegm moves a day that its month does not have into the next. */
    return rest && !*rest && parts.tm_mday == day;
}
