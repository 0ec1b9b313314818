/*
 * E2B's clients first announce a build, then send its files, and then start it with its steps. A
 * template's id is its name, and a build's is the UUID of the native one.
 */
#include "api/common/fields.h"
#include "api/e2b/build_fields.h"
#include "api/e2b/control.h"
#include "api/e2b/members.h"
#include "api/e2b/sandbox_fields.h"
#include "api/e2b/snapshots.h"
#include "api/e2b/tags.h"
#include "api/e2b/templates.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/build.h"
#include "core/template.h"

#define ANNOUNCED_MAX 64 /* for each tenant; the oldest are forgotten */
#define NAME_LENGTH_MAX 512
#define LOG_PAGE_MAX 100

/* The caller's builds that have not been started, by id, oldest first. */
static json_t *announced(const struct call *call)
{
    json_t *all = call->api->announced_builds;

    if (!json_object_get(all, call->tenant))
        json_object_set_new(all, call->tenant, json_object());
    return json_object_get(all, call->tenant);
}

/* A template's image takes none of a sandbox's disk, so all of that is free. */
static int read_shape(json_t *body, struct shape *shape, struct error *error)
{
    int64_t free_mib = 0;

    if (e2b_shape_read(body, shape, error) < 0 ||
        field_integer(body, "minFreeDiskMb", 0, SHAPE_MAX.disk_mib, &free_mib, error) < 0)
        return -1;
    shape->disk_mib = free_mib > SHAPE_DEFAULT.disk_mib ? (uint32_t)free_mib : 0;
    return 0;
}

static int announce_build(struct call *call, struct error *error)
{
    AUTO_JSON json_t *tags = e2b_tags_read(call->body, error);
    const char *written = "";
    struct shape shape;
    char id[ID_SIZE];

    /* Older SDKs call the name an alias. */
    if (!tags ||
        e2b_check_members(call->body, "a template",
                          MEMBERS("name", "alias", "tags", "cpuCount", "memoryMB", "minFreeDiskMb"),
                          error) < 0 ||
        field_text(call->body, "alias", 1, NAME_LENGTH_MAX, &written, error) < 0 ||
        field_text(call->body, "name", 1, NAME_LENGTH_MAX, &written, error) < 0 ||
        read_shape(call->body, &shape, error) < 0)
        return -1;

    AUTO_FREE char *name = xstrndup(written, strcspn(written, ":"));
    if (e2b_snapshot_has_name(call, name) || e2b_snapshot_has_name(call, written))
        return FAIL(error, ERROR_CONFLICT, "a snapshot has the name '%s'", name);
    if (strchr(written, ':'))
        json_array_insert_new(tags, 0, json_string(e2b_tag_to_core(strchr(written, ':') + 1)));
    if (json_array_size(tags) == 0)
        json_array_append_new(tags, json_string(TAG_DEFAULT));
    if (release_check_target(call->core, &(struct release_draft){call->tenant, name, tags}, error) <
        0)
        return -1;

    json_t *waiting = announced(call);
    if (json_object_size(waiting) == ANNOUNCED_MAX)
        json_object_del(waiting, json_object_iter_key(json_object_iter(waiting)));
    id_generate(id, BUILD_ID_PREFIX);
    json_object_set_new(waiting, id,
                        json_pack("{ss sO s[iii]}", "name", name, "tags", tags, "shape", shape.vcpu,
                                  shape.memory_mib, shape.disk_mib));
    return call_reply(call, 202,
                      json_pack("{ss ss sb s[s] s[s] so}", "templateID", name, "buildID",
                                text_after(id, BUILD_ID_PREFIX), "public", false, "names", name,
                                "aliases", name, "tags", e2b_tags_to_json(tags)));
}

static int start_build(struct call *call, struct error *error)
{
    __attribute__((cleanup(e2b_build_release))) struct e2b_build fields = {0};
    AUTO_FREE char *id = xprintf(BUILD_ID_PREFIX "%s", call_parameter(call, "build_id"));
    struct build_request request = {.tenant = call->tenant, .id = id};
    struct shape *shape = &request.config.shape;

    if (json_unpack(json_object_get(announced(call), id), "{ss so s[iii]}", "name", &request.name,
                    "tags", &request.tags, "shape", &shape->vcpu, &shape->memory_mib,
                    &shape->disk_mib) < 0 ||
        !text_equal(request.name, call_parameter(call, "name")))
        return FAIL(error, ERROR_NOT_FOUND, "no such build is waiting to be started");
    if (e2b_build_read(call->body, &fields, error) < 0)
        return -1;

    struct recipe_stage *stage = fields.recipe->stages;
    if (stage->origin == ORIGIN_TEMPLATE) {
        AUTO_FREE char *written = stage->from;
        stage->from = e2b_template_reference(call, written);
    }
    request.recipe = TAKE(fields.recipe);
    request.ignores_cache = fields.ignores_cache;
    request.registries = fields.registries;
    request.config.start = fields.start;
    request.config.ready = fields.ready;
    if (!build_start(call->core, &request, error))
        return -1;
    call_audit(call, "build.start", NULL, json_pack("{ss ss}", "target", id, "name", request.name));
    json_object_del(announced(call), id);
    return call_reply(call, 202, NULL);
}

/* A client counts the entries that it has seen, so each dropped line leaves an entry too. */
static json_t *log_entries(const struct build *build, uint64_t offset)
{
    json_t *entries = json_array();

    for (uint64_t wanted = offset; json_array_size(entries) < LOG_PAGE_MAX; wanted++) {
        uint64_t next = wanted;
        const struct build_line *line = build_next_line(build, &next);

        if (!line)
            break;
        json_array_append_new(entries,
                              json_pack("{so ss so}", "timestamp", json_time(line->time_ms),
                                        "level", "info", "message",
                                        json_text(next == wanted + 1 ? line->text : "(dropped)")));
    }
    return entries;
}

static json_t *reason_of(const struct build *build)
{
    json_t *step = build->phase == BUILD_PHASE_PUBLISH ? json_string("finalize")
                   : build->line == 0                  ? json_string("base")
                                                       : json_sprintf("%u", build->line);

    return json_pack("{so so}", "message", json_text(build->failure.message), "step", step);
}

static int get_status(struct call *call, struct error *error)
{
    AUTO_FREE char *id = xprintf(BUILD_ID_PREFIX "%s", call_parameter(call, "build_id"));
    uint64_t offset = 0;

    if (call_query_number(call, "logsOffset", 0, INT64_MAX, &offset, error) < 0)
        return -1;

    const struct build *build = build_find(call->core, call->tenant, id, error);
    if (!build && !json_object_get(announced(call), id))
        return -1;

    enum build_state state = build ? build->state : BUILD_WAITING;
    return call_reply(
        call, 200,
        json_pack("{so ss ss s[] so so*}", "templateID", json_text(call_parameter(call, "name")),
                  "buildID", text_after(id, BUILD_ID_PREFIX), "status", e2b_build_status(state),
                  "logs", "logEntries", build ? log_entries(build, offset) : json_array(), "reason",
                  state >= BUILD_FAILED ? reason_of(build) : NULL));
}

const struct route e2b_build_routes[] = {
    {"POST", "/v3/templates", announce_build, BODY_JSON},
    {"POST", "/v2/templates/{name}/builds/{build_id}", start_build, BODY_JSON_SECRET},
    {"GET", "/templates/{name}/builds/{build_id}/status", get_status},
    {0},
};
