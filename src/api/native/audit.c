/* The audit log: reading a tenant's events. */
#include "core/audit.h"

#include <ctype.h>
#include <inttypes.h>

#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/text.h"

static void append_event(void *data, const struct audit_record *record)
{
    // clang-format off
    json_t *event = json_pack("{so so ss ss ss?}",
                              "id", json_sprintf("%" PRId64, record->ordinal),
                              "time", json_time(record->time_ms),
                              "source", record->source,
                              "action", record->action,
                              "sandbox_id", record->sandbox_id);
    // clang-format on

    json_object_update_missing(event, record->details);
    json_array_append_new(data, event);
}

static int list_events(struct call *call, struct error *error)
{
    const char *sandbox_id = call_query(call, "sandbox_id");
    AUTO_JSON json_t *data = json_array();
    char lower_id[ID_SIZE] = "";
    int64_t before;
    struct page page;

    if (page_read(call, &page, error) < 0 || page_ordinal(&page, &before, error) < 0)
        return -1;
    if (sandbox_id && !id_is_valid(sandbox_id, SANDBOX_ID_PREFIX))
        return FAIL(error, ERROR_INVALID, "`sandbox_id` must be \"%s\" and a UUID",
                    SANDBOX_ID_PREFIX);
    for (size_t i = 0; sandbox_id && sandbox_id[i]; i++)
        lower_id[i] = (char)tolower((unsigned char)sandbox_id[i]);

    const struct audit_query query = {call->tenant, sandbox_id ? lower_id : NULL, before,
                                      page.limit + 1};
    if (audit_list(call->core, &query, append_event, data, error) < 0)
        return -1;

    bool has_more = json_array_remove(data, (size_t)page.limit) == 0;
    const json_t *last_id = json_object_get(json_array_get(data, (size_t)page.limit - 1), "id");
    return page_reply(call, json_incref(data), has_more ? json_string_value(last_id) : NULL);
}

const struct route audit_routes[] = {
    {"GET", "/v1/audit", list_events},
    {0},
};
