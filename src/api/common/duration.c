#include "api/common/duration.h"

#include "base/text.h"

#define DIGITS "0123456789"
#define TEXT_MAX 24
#define WHOLE_MAX UINT64_C(99999999999)
#define TIMEOUT_DIGITS_MAX 9

static int64_t unit_ms(const char *unit)
{
    static const struct {
        const char *name;
        int64_t milliseconds;
    } units[] = {{"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (text_equal(unit, units[i].name))
            return units[i].milliseconds;
    }
    return 0;
}

struct duration {
    size_t whole_digits;
    int64_t milliseconds; /* rounded down */
    bool has_remainder;
};

/* Long multiplication from the last digit, which is exact however many there are. */
static void add_fraction(struct duration *duration, const char *digits, size_t count, int64_t unit)
{
    int64_t carry = 0;

    while (count-- > 0) {
        carry += (digits[count] - '0') * unit;
        duration->has_remainder |= carry % 10 != 0;
        carry /= 10;
    }
    duration->milliseconds += carry;
}

static bool parse(const char *text, struct duration *duration)
{
    size_t whole_digits = strspn(text, DIGITS);
    bool has_point = text[whole_digits] == '.';
    const char *fraction = text + whole_digits + has_point;
    size_t fraction_digits = strspn(fraction, DIGITS);
    int64_t unit = unit_ms(fraction + fraction_digits);
    uint64_t whole;

    if (strlen(text) > TEXT_MAX || (has_point && fraction_digits == 0) ||
        !text_parse_number(span_of(text, whole_digits), WHOLE_MAX, &whole))
        return false;
    *duration = (struct duration){whole_digits, (int64_t)whole * unit};
    add_fraction(duration, fraction, fraction_digits, unit);
    return duration->milliseconds > 0 || duration->has_remainder;
}

bool duration_parse(const char *text, int64_t *milliseconds)
{
    struct duration duration;

    if (!parse(text, &duration) || duration.whole_digits > TIMEOUT_DIGITS_MAX)
        return false;
    *milliseconds = duration.milliseconds + duration.has_remainder;
    return true;
}

bool duration_parse_seconds(const char *text, int64_t *seconds)
{
    struct duration duration;

    if (!parse(text, &duration) || duration.has_remainder || duration.milliseconds % 1000 != 0)
        return false;
    *seconds = duration.milliseconds / 1000;
    return true;
}
