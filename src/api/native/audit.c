/* The audit log: reading a tenant's events, and following them. */
#include "core/audit.h"
#include "base/handle.h"

#include <inttypes.h>

#include "api/common/dispatch.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/sse.h"

/* How many events a follower looks at in one turn of the loop. */
#define FOLLOWED_EVENTS_MAX 256

struct follower {
    struct audit_watcher watcher;
    struct call *call;
    uv_timer_t timer;
    struct audit_query wanted; /* its `after` is the last event that was looked at */
    char sandbox_id[ID_SIZE];
    int looked_at;
    bool is_held; /* until the client has caught up */
};

static json_t *event_to_json(const struct audit_record *record)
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
    return event;
}

/* `lower_id` holds the query's `sandbox_id`. */
static int read_filters(const struct call *call, struct audit_query *query, char lower_id[ID_SIZE],
                        struct error *error)
{
    const char *sandbox_id = call_query(call, "sandbox_id");
    const char *source = call_query(call, "source");

    if (sandbox_id && !id_is_valid(sandbox_id, SANDBOX_ID_PREFIX))
        return FAIL(error, ERROR_INVALID, "`sandbox_id` must be \"%s\" and a UUID",
                    SANDBOX_ID_PREFIX);
    if (source && !text_equal(source, AUDIT_SOURCE_GATEWAY) &&
        !text_equal(source, AUDIT_SOURCE_API))
        return FAIL(error, ERROR_INVALID, "`source` must be %s or %s", AUDIT_SOURCE_GATEWAY,
                    AUDIT_SOURCE_API);
    text_copy(lower_id, ID_SIZE, sandbox_id ?: "");
    *query = (struct audit_query){call->tenant, sandbox_id ? text_make_lower(lower_id) : NULL,
                                  .source = source, .action = call_query(call, "action")};
    return 0;
}

static void append_event(void *data, const struct audit_record *record)
{
    json_array_append_new(data, event_to_json(record));
}

static int list_events(struct call *call, struct error *error)
{
    AUTO_JSON json_t *data = json_array();
    char sandbox_id[ID_SIZE];
    struct audit_query query;
    struct page page;

    if (read_filters(call, &query, sandbox_id, error) < 0 || page_read(call, &page, error) < 0 ||
        page_ordinal(&page, &query.before, error) < 0)
        return -1;
    query.limit = page.limit + 1;
    if (audit_list(call->core, &query, append_event, data, error) < 0)
        return -1;

    bool has_more = json_array_remove(data, (size_t)page.limit) == 0;
    const json_t *last_id = json_object_get(json_array_get(data, (size_t)page.limit - 1), "id");
    return page_reply(call, json_incref(data), has_more ? json_string_value(last_id) : NULL);
}

static bool passes(const char *filter, const char *value)
{
    return !filter || (value && text_equal(filter, value));
}

static void send_if_wanted(void *context, const struct audit_record *record)
{
    struct follower *follower = context;
    struct audit_query *wanted = &follower->wanted;

    if (follower->is_held)
        return;
    follower->looked_at++;
    wanted->after = record->ordinal;
    if (!passes(wanted->sandbox_id, record->sandbox_id) ||
        !passes(wanted->source, record->source) || !passes(wanted->action, record->action))
        return;

    AUTO_JSON json_t *event = event_to_json(record);
    AUTO_FREE char *text = json_dumps(event, JSON_COMPACT);
    const char *id = json_string_value(json_object_get(event, "id"));
    follower->is_held = !sse_send(follower->call->exchange, "audit", id, span_of_text(text));
}

/* The store does not filter here, so that no event is looked at twice. */
static void catch_up(uv_timer_t *timer)
{
    struct follower *follower = timer->data;
    struct call *call = follower->call;
    const struct audit_query next = {call->tenant, .before = INT64_MAX,
                                     .limit = FOLLOWED_EVENTS_MAX, .after = follower->wanted.after,
                                     .is_oldest_first = true};
    struct error error;

    follower->looked_at = 0;
    /* Nothing else ends this stream, so it must not outlast its key. */
    if (call_authenticate(call, &error) < 0 ||
        audit_list(call->core, &next, send_if_wanted, follower, &error) < 0) {
        follower->is_held = true;
        http_stream_end(call->exchange);
    } else if (follower->looked_at == FOLLOWED_EVENTS_MAX && !follower->is_held) {
        /* Not 0, with which libuv would come back before it serves anyone else. */
        uv_timer_start(timer, catch_up, 1, 0);
    }
}

static void on_event(struct audit_watcher *watcher)
{
    struct follower *follower = CONTAINER_OF(watcher, struct follower, watcher);

    if (!follower->is_held && !uv_is_active((uv_handle_t *)&follower->timer))
        uv_timer_start(&follower->timer, catch_up, AUDIT_BATCH_MS, 0);
}

static void on_drain(void *context)
{
    struct follower *follower = context;

    follower->is_held = false;
    uv_timer_start(&follower->timer, catch_up, 0, 0);
}

static void on_close(void *context)
{
    struct follower *follower = context;

    list_remove(&follower->watcher.node);
    uv_close((uv_handle_t *)&follower->timer, handle_free_owner);
}

static int follow_events(struct call *call, struct error *error)
{
    static const struct call_watcher watcher = {.on_drain = on_drain, .on_close = on_close};
    AUTO_FREE struct follower *follower = NEW(struct follower);
    uint64_t after = (uint64_t)audit_present(call->core);

    if (call_last_event_id(call, after, &after, error) < 0)
        return -1;
    follower->watcher = (struct audit_watcher){.tenant = call->tenant, .on_event = on_event};
    if (read_filters(call, &follower->wanted, follower->sandbox_id, error) < 0 ||
        audit_watch(call->core, &follower->watcher, error) < 0)
        return -1;
    follower->wanted.after = (int64_t)after;
    follower->call = call;
    uv_timer_init(call->core->loop, &follower->timer);
    follower->timer.data = follower;
    uv_timer_start(&follower->timer, catch_up, 0, 0);
    call_watch(call, &watcher, TAKE(follower));
    sse_start(call->exchange, 200);
    return 0;
}

const struct route audit_routes[] = {
    {"GET", "/v1/audit", list_events},
    {"GET", "/v1/audit/events", follow_events},
    {0},
};
