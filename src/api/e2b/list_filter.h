/* What the query of a list of sandboxes asks for. No I/O; trusts nothing. */
#pragma once

#include "base/json.h"
#include "http/target.h"

struct list_filter {
    json_t *metadata; /* strings that must all be there, or NULL */
    bool wants_running;
    bool wants_paused;
    int64_t started_from_ms;   /* inclusive */
    const char *template_name; /* borrowed from the target, or NULL */
    bool is_oldest_first;
};

/* Release the filter even after a failure. */
int list_filter_parse(struct list_filter *filter, const struct http_target *target,
                      struct error *error);
void list_filter_release(struct list_filter *filter);
#define AUTO_LIST_FILTER __attribute__((cleanup(list_filter_release)))
