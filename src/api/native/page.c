#include "api/native/page.h"

#include "base/memory.h"
#include "base/text.h"

#define LIMIT_PARAMETER_MAX 65535

int page_read(const struct call *call, struct page *page, struct error *error)
{
    const char *cursor = call_query(call, "cursor");
    uint64_t limit = 0;

    if (call_query_number(call, "limit", 0, LIMIT_PARAMETER_MAX, &limit, error) < 0)
        return -1;
    *page = (struct page){.limit = limit ? (int)LESSER(limit, PAGE_LIMIT_MAX) : PAGE_LIMIT_DEFAULT};
    if (cursor && !cursor_decode(call->route->path, cursor, page->after))
        return FAIL(error, ERROR_INVALID, "`cursor` is not a `next_cursor` of this collection");
    return 0;
}

int page_ordinal(const struct page *page, int64_t *before, struct error *error)
{
    uint64_t ordinal = INT64_MAX;

    if (*page->after && !text_parse_number(span_of_text(page->after), INT64_MAX, &ordinal))
        return FAIL(error, ERROR_INVALID, "`cursor` holds no position");
    *before = (int64_t)ordinal;
    return 0;
}

int page_reply(struct call *call, json_t *data, const char *position)
{
    AUTO_FREE char *cursor = position ? cursor_encode(call->route->path, position) : NULL;

    return call_reply(call, 200, json_pack("{so ss?}", "data", data, "next_cursor", cursor));
}
