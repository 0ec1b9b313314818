/* Lists of sandboxes. They are searched in memory, where the core keeps them in order of age. */
#include <limits.h>

#include "api/e2b/control.h"
#include "api/e2b/describe.h"
#include "api/e2b/list_filter.h"
#include "base/memory.h"
#include "base/text.h"

static bool has_metadata(const struct sandbox *sandbox, json_t *wanted)
{
    AUTO_JSON json_t *metadata = wanted ? e2b_strings(sandbox->record.metadata) : NULL;
    const char *key;
    json_t *value;

    json_object_foreach (wanted, key, value) {
        if (!json_equal(json_object_get(metadata, key), value))
            return false;
    }
    return true;
}

static bool passes(const struct sandbox *sandbox, const struct list_filter *filter)
{
    const struct sandbox_record *record = &sandbox->record;
    enum e2b_state state = e2b_state_of(sandbox);

    return (state == E2B_RUNNING ? filter->wants_running
                                 : state == E2B_PAUSED && filter->wants_paused) &&
           record->created_ms >= filter->started_from_ms &&
           (!filter->template_name || text_equal(filter->template_name, record->template_name)) &&
           has_metadata(sandbox, filter->metadata);
}

static int reply_page(struct call *call, const struct list_filter *filter,
                      const struct e2b_page *page, struct error *error)
{
    const struct list *head = &call->core->sandboxes;
    bool rises = filter->is_oldest_first;
    AUTO_JSON json_t *items = json_array();
    int64_t last = rises ? 0 : INT64_MAX;

    if (e2b_page_ordinal(page, &last, error) < 0)
        return -1;
    for (const struct list *node = head; (node = rises ? node->next : node->previous) != head;) {
        const struct sandbox *sandbox = CONTAINER_OF(node, struct sandbox, node);
        int64_t ordinal = sandbox->record.ordinal;

        if (!text_equal(sandbox->record.tenant, call->tenant) ||
            (rises ? ordinal <= last : ordinal >= last) || !passes(sandbox, filter))
            continue;
        if (json_array_size(items) == (size_t)page->limit)
            return e2b_page_reply_at(call, TAKE(items), last);
        if (json_array_append_new(items, e2b_describe_listed(sandbox, error)) < 0)
            return -1;
        last = ordinal;
    }
    return e2b_page_reply(call, TAKE(items), NULL);
}

static int list_page(struct call *call, struct error *error)
{
    AUTO_LIST_FILTER struct list_filter filter = {0};
    struct e2b_page page;

    if (list_filter_parse(&filter, http_request_target(call->exchange), error) < 0 ||
        e2b_page_read(call, &page, error) < 0)
        return -1;
    return reply_page(call, &filter, &page, error);
}

/* The older route has no pages. Admission bounds how many can run. */
static int list_running(struct call *call, struct error *error)
{
    AUTO_LIST_FILTER struct list_filter filter = {0};

    if (list_filter_parse(&filter, http_request_target(call->exchange), error) < 0)
        return -1;
    filter.wants_paused = false;
    return reply_page(call, &filter, &(struct e2b_page){.limit = INT_MAX}, error);
}

const struct route e2b_list_routes[] = {
    {"GET", "/sandboxes", list_running},
    {"GET", "/v2/sandboxes", list_page},
    {0},
};
