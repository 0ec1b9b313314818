#include "api/common/duration.h"

#include "base/text.h"

#define DIGITS "0123456789"
#define TEXT_MAX 24
#define WHOLE_MAX 999999999
#define WHOLE_DIGITS_MAX 9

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

/* Long multiplication from the last digit, which is exact however many there are. */
static int64_t scale_fraction(const char *digits, size_t count, int64_t unit)
{
    int64_t carry = 0;
    bool has_remainder = false;

    while (count-- > 0) {
        carry += (digits[count] - '0') * unit;
        has_remainder |= carry % 10 != 0;
        carry /= 10;
    }
    return carry + has_remainder;
}

bool duration_parse(const char *text, int64_t *milliseconds)
{
    size_t whole_digits = strspn(text, DIGITS);
    bool has_point = text[whole_digits] == '.';
    const char *fraction = text + whole_digits + has_point;
    size_t fraction_digits = strspn(fraction, DIGITS);
    int64_t unit = unit_ms(fraction + fraction_digits);
    uint64_t whole;

    if (strlen(text) > TEXT_MAX || whole_digits > WHOLE_DIGITS_MAX ||
        (has_point && fraction_digits == 0) ||
        !text_parse_number(span_of(text, whole_digits), WHOLE_MAX, &whole))
        return false;

    int64_t total = (int64_t)whole * unit + scale_fraction(fraction, fraction_digits, unit);
    if (total == 0)
        return false;
    *milliseconds = total;
    return true;
}
