#include "http/range.h"

#include "base/text.h"
#include "http/head.h"

bool http_range_parse(const char *value, struct http_range *range)
{
    struct span last = span_of_text(value);
    struct span unit;
    struct span first;
    uint64_t start;
    uint64_t end;

    if (!span_take_until(&last, '=', &unit) || !span_equal_in_any_case(unit, "bytes") ||
        !span_take_until(&last, '-', &first))
        return false;

    bool has_start = text_parse_number(first, INT64_MAX, &start);
    bool has_end = text_parse_number(last, INT64_MAX, &end);
    if (has_start && has_end && start <= end)
        *range = (struct http_range){start, end - start + 1};
    else if (has_start && last.length == 0)
        *range = (struct http_range){start, UINT64_MAX};
    else if (has_end && first.length == 0)
        *range = (struct http_range){end, UINT64_MAX, .from_end = true};
    else
        return false;
    return true;
}

bool http_range_fit(struct http_range *range, uint64_t size)
{
    uint64_t start = range->from_end ? size - LESSER(range->offset, size) : range->offset;

    if (start >= size)
        return false;
    *range = (struct http_range){start, LESSER(range->length, size - start)};
    return true;
}
