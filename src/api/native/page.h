/* Pagination. A route says where a page ended as a position: any short text of its own choosing. */
#pragma once

#include "api/common/call.h"
#include "api/common/cursor.h"

#define PAGE_LIMIT_DEFAULT 100
#define PAGE_LIMIT_MAX 1000
/* Where a page of large items ends early. */
#define PAGE_BYTES_MAX MIB(8)

struct page {
    int limit;
    /* Where the previous page ended, or "". A client can forge it. */
    char after[CURSOR_POSITION_SIZE];
};

/* Reads `limit` and `cursor`. A cursor is good only on the route that made it. */
int page_read(const struct call *call, struct page *page, struct error *error);
/* For a collection that is ordered by ordinal, newest first: what this page's items are below. */
int page_ordinal(const struct page *page, int64_t *before, struct error *error);
/* Takes over the array `data`. `position` is that of its last item, or NULL if no more follow. */
int page_reply(struct call *call, json_t *data, const char *position);
