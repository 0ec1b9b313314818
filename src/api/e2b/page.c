/* Pages of lists, with the cursor in a header. */
#include <inttypes.h>

#include "api/e2b/control.h"
#include "base/memory.h"
#include "base/text.h"

static int refuse_token(struct error *error)
{
    return FAIL(error, ERROR_INVALID, "`nextToken` is not an X-Next-Token of this list");
}

int e2b_page_read(const struct call *call, struct e2b_page *page, struct error *error)
{
    const char *token = call_query(call, "nextToken");
    uint64_t limit = E2B_PAGE_LIMIT_MAX;

    if (call_query_number(call, "limit", 1, E2B_PAGE_LIMIT_MAX, &limit, error) < 0)
        return -1;
    *page = (struct e2b_page){.limit = (int)limit};
    if (token && *token && !cursor_decode(call->route->path, token, page->after))
        return refuse_token(error);
    return 0;
}

int e2b_page_reply(struct call *call, json_t *items, const char *position)
{
    if (position) {
        AUTO_FREE char *token = cursor_encode(call->route->path, position);

        http_reply_field(call->exchange, "X-Next-Token", token);
    }
    return call_reply(call, 200, items);
}

int e2b_page_ordinal(const struct e2b_page *page, int64_t *ordinal, struct error *error)
{
    uint64_t number;

    if (!*page->after)
        return 0;
    if (!text_parse_number(span_of_text(page->after), INT64_MAX, &number))
        return refuse_token(error);
    *ordinal = (int64_t)number;
    return 0;
}

int e2b_page_reply_at(struct call *call, json_t *items, int64_t ordinal)
{
    AUTO_FREE char *position = xprintf("%" PRId64, ordinal);

    return e2b_page_reply(call, items, position);
}
