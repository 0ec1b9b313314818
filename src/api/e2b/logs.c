/* A sandbox's logs: its events in the audit log. They outlive it, as on E2B. */
#include "api/e2b/control.h"
#include "api/e2b/members.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/audit.h"

#define ENTRIES_MAX 1000
/* How far one request searches for entries that pass its filters. */
#define EVENTS_SEARCHED_MAX 20000

/* E2B's, in rising order. */
enum level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR,
    LEVEL_COUNT
};
static const char *const level_names[LEVEL_COUNT] = {"debug", "info", "warn", "error"};

struct search {
    struct audit_query query;
    enum level least_level;
    const char *text; /* that messages must hold, or NULL */
    uint64_t limit;
    int visited;
    json_t *entries;
};

static char *message_of(const struct audit_record *event)
{
    const char *host = json_string_value(json_object_get(event->details, "host"));

    return host ? xprintf("%s %s", event->action, host) : xstrdup(event->action);
}

static void visit(void *context, const struct audit_record *event)
{
    struct search *search = context;
    bool is_warning = text_equal(event->action, "deny") || text_equal(event->action, "dropped");
    enum level level = is_warning ? LEVEL_WARN : LEVEL_INFO;
    AUTO_FREE char *message = message_of(event);

    search->visited++;
    if (search->query.is_oldest_first)
        search->query.after = event->ordinal;
    else
        search->query.before = event->ordinal;
    if (level < search->least_level || (search->text && !strstr(message, search->text)) ||
        json_array_size(search->entries) == search->limit)
        return;

    json_t *fields = e2b_strings(event->details);
    json_object_set_new(fields, "logger", json_string(event->source));
    /* The time of its arrival, since a client that follows the log asks on from the last one. */
    json_array_append_new(search->entries,
                          json_pack("{so ss ss so}", "timestamp", json_time(event->ordinal / 1000),
                                    "level", level_names[level], "message", message, "fields",
                                    fields));
}

/* `from` names the parameter with the first millisecond to report, in the search's direction. */
static int run_search(struct call *call, struct search *search, const char *from,
                      struct error *error)
{
    const char *id = call_parameter(call, "sandbox_id");
    bool is_oldest_first = search->query.is_oldest_first;
    uint64_t latest_ms = INT64_MAX / 1000 - 1;
    uint64_t from_ms = is_oldest_first ? 0 : latest_ms;
    char native_id[ID_SIZE];

    search->limit = ENTRIES_MAX;
    if (call_query_number(call, from, 0, latest_ms, &from_ms, error) < 0 ||
        call_query_number(call, "limit", 0, ENTRIES_MAX, &search->limit, error) < 0)
        return -1;
    if (!e2b_id_parse(id, SANDBOX_ID_PREFIX, native_id))
        return FAIL(error, ERROR_NOT_FOUND, "there is no sandbox %s", id);

    search->query = (struct audit_query){
        .tenant = call->tenant,
        .sandbox_id = native_id,
        .before = is_oldest_first ? INT64_MAX : ((int64_t)from_ms + 1) * 1000,
        .limit = ENTRIES_MAX,
        .after = is_oldest_first ? (int64_t)from_ms * 1000 - 1 : 0,
        .is_oldest_first = is_oldest_first,
    };
    for (int wanted = ENTRIES_MAX; wanted <= EVENTS_SEARCHED_MAX; wanted += ENTRIES_MAX) {
        if (audit_list(call->core, &search->query, visit, search, error) < 0)
            return -1;
        if (search->visited < wanted || json_array_size(search->entries) == search->limit)
            break;
    }
    search->query.sandbox_id = NULL;
    return search->visited > 0 || call_query(call, from) || e2b_sandbox(call, error) ? 0 : -1;
}

/* The older form of an entry: a line of JSON, which is what E2B's CLI parses. */
static json_t *line_of(const json_t *entry)
{
    AUTO_JSON json_t *line = json_copy(json_object_get(entry, "fields"));

    json_object_set(line, "level", json_object_get(entry, "level"));
    json_object_set(line, "message", json_object_get(entry, "message"));
    return json_pack("{sO so}", "timestamp", json_object_get(entry, "timestamp"), "line",
                     e2b_json_as_text(line));
}

static int get_lines(struct call *call, struct error *error)
{
    AUTO_JSON json_t *entries = json_array();
    struct search search = {.query.is_oldest_first = true, .entries = entries};
    json_t *entry;
    size_t index;

    if (e2b_check_filters(http_request_target(call->exchange), MEMBERS("start", "limit"), error) <
            0 ||
        run_search(call, &search, "start", error) < 0)
        return -1;

    json_t *lines = json_array();
    json_array_foreach (entries, index, entry)
        json_array_append_new(lines, line_of(entry));
    return call_reply(call, 200, json_pack("{so sO}", "logs", lines, "logEntries", entries));
}

static int get_entries(struct call *call, struct error *error)
{
    const char *direction = call_query(call, "direction");
    const char *level = call_query(call, "level");
    AUTO_JSON json_t *entries = json_array();
    struct search search = {.text = call_query(call, "search"), .entries = entries};

    search.query.is_oldest_first = !direction || text_equal(direction, "forward");
    if (!search.query.is_oldest_first && !text_equal(direction, "backward"))
        return FAIL(error, ERROR_INVALID, "`direction` must be forward or backward");
    while (level && !text_equal(level, level_names[search.least_level])) {
        if (++search.least_level == LEVEL_COUNT)
            return FAIL(error, ERROR_INVALID, "`level` must be debug, info, warn or error");
    }
    if (e2b_check_filters(http_request_target(call->exchange),
                          MEMBERS("cursor", "limit", "direction", "level", "search"), error) < 0 ||
        run_search(call, &search, "cursor", error) < 0)
        return -1;
    return call_reply(call, 200, json_pack("{sO}", "logs", entries));
}

const struct route e2b_log_routes[] = {
    {"GET", "/sandboxes/{sandbox_id}/logs", get_lines},
    {"GET", "/v2/sandboxes/{sandbox_id}/logs", get_entries},
    {0},
};
