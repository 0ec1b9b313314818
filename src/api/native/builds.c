/* Builds: starting, listing, following and canceling them. */
#include "api/native/builds.h"

#include <inttypes.h>

#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/sse.h"

#define BUILD_BODY_MAX MIB(2)

struct follower {
    struct build_watcher watcher;
    struct call *call;
    struct build *build;
    uint64_t next_line;
    bool is_held; /* until the client has caught up */
};

static json_t *failure_to_json(const struct build *build)
{
    if (!build->failure.code)
        return json_null();
    return json_pack("{so so}", "message", json_text(build->failure.message), "line",
                     json_amount(build->line));
}

static json_t *build_to_json(const struct build *build)
{
    static const char *const states[] = {"waiting", "running", "succeeded", "failed", "canceled"};

    // clang-format off
    return json_pack("{ss ss sO ss so so si si so so}",
                     "id", build->id,
                     "name", build->name,
                     "tags", build->tags,
                     "state", states[build->state],
                     "digest", *build->digest ? json_sprintf("sha256:%s", build->digest) : json_null(),
                     "failure", failure_to_json(build),
                     "steps_run", (int)build->steps_run,
                     "steps_cached", (int)build->steps_cached,
                     "created_at", json_time(build->created_ms),
                     "finished_at", json_time(build->finished_ms));
    // clang-format on
}

static struct build *call_build(const struct call *call, struct error *error)
{
    const char *id = call_id(call, "build_id", BUILD_ID_PREFIX, error);

    return id ? build_find(call->core, call->tenant, id, error) : NULL;
}

static void audit(struct call *call, const char *action, const struct build *build)
{
    call_audit(call, action, NULL, json_pack("{ss ss}", "target", build->id, "name", build->name));
}

static int start_build(struct call *call, struct error *error)
{
    struct build_request request = {.tenant = call->tenant};
    const struct build *build = NULL;

    if (build_request_read(call->body, &request, error) == 0)
        build = build_start(call->core, &request, error);
    build_request_release(&request);
    if (!build)
        return -1;
    audit(call, "build.start", build);
    return call_reply(call, 202, build_to_json(build));
}

static int get_build(struct call *call, struct error *error)
{
    const struct build *build = call_build(call, error);

    return build ? call_reply(call, 200, build_to_json(build)) : -1;
}

static int cancel_build(struct call *call, struct error *error)
{
    struct build *build = call_build(call, error);

    if (!build)
        return -1;
    if (!build_has_ended(build))
        audit(call, "build.cancel", build);
    build_cancel(build);
    return call_reply(call, 200, build_to_json(build));
}

static int list_builds(struct call *call, struct error *error)
{
    const struct list *all = &call->core->builds;
    AUTO_FREE char *position = NULL;
    int64_t before;
    struct page page;

    if (page_read(call, &page, error) < 0 || page_ordinal(&page, &before, error) < 0)
        return -1;

    json_t *data = json_array();
    for (struct list *node = all->previous; node != all && !position; node = node->previous) {
        const struct build *build = CONTAINER_OF(node, struct build, node);

        if (build->ordinal >= before || !text_equal(build->tenant, call->tenant))
            continue;
        if (json_array_size(data) == (size_t)page.limit) {
            position = xprintf("%" PRId64, before);
        } else {
            json_array_append_new(data, build_to_json(build));
            before = build->ordinal;
        }
    }
    return page_reply(call, data, position);
}

/* Takes over `data`. An event's id is the number of lines up to it. */
static void send_event(struct follower *follower, const char *name, json_t *data)
{
    AUTO_FREE char *id = xprintf("%" PRIu64, follower->next_line);
    AUTO_FREE char *text = json_dumps(data, JSON_COMPACT);

    json_decref(data);
    follower->is_held = !sse_send(follower->call->exchange, name, id, span_of_text(text));
}

static void on_change(struct build_watcher *watcher)
{
    struct follower *follower = CONTAINER_OF(watcher, struct follower, watcher);
    const struct build *build = follower->build;
    const struct build_line *line;

    while (!follower->is_held && (line = build_next_line(build, &follower->next_line)))
        send_event(follower, "log",
                   json_pack("{so ss so}", "time", json_time(line->time_ms), "source",
                             line->is_output ? "output" : "build", "text", json_text(line->text)));
    if (follower->is_held || !build_has_ended(build))
        return;
    send_event(follower, "end", build_to_json(build));
    list_remove(&watcher->node);
    follower->build = NULL;
    http_stream_end(follower->call->exchange);
}

static void on_drain(void *context)
{
    struct follower *follower = context;

    follower->is_held = false;
    if (follower->build)
        on_change(&follower->watcher);
}

static void on_close(void *context)
{
    AUTO_FREE struct follower *follower = context;

    list_remove(&follower->watcher.node);
}

static int follow_build(struct call *call, struct error *error)
{
    static const struct call_watcher watcher = {.on_drain = on_drain, .on_close = on_close};
    struct build *build = call_build(call, error);
    uint64_t next_line = 0;

    if (!build || call_last_event_id(call, INT64_MAX, &next_line, error) < 0)
        return -1;

    struct follower *follower = NEW(struct follower);
    *follower = (struct follower){{.on_change = on_change}, call, build, next_line};
    list_append(&build->watchers, &follower->watcher.node);
    call_watch(call, &watcher, follower);
    sse_start(call->exchange, 200);
    on_change(&follower->watcher);
    return 0;
}

const struct route build_routes[] = {
    {"GET", "/v1/builds", list_builds},
    {"POST", "/v1/builds", start_build, BODY_JSON_SECRET, .body_max = BUILD_BODY_MAX},
    {"GET", "/v1/builds/{build_id}", get_build},
    {"POST", "/v1/builds/{build_id}:cancel", cancel_build},
    {"GET", "/v1/builds/{build_id}/logs", follow_build},
    {0},
};
