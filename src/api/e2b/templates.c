#include "api/e2b/templates.h"

#include "api/e2b/control.h"
#include "api/e2b/guest.h"
#include "api/e2b/members.h"
#include "api/e2b/tags.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/template.h"

/* The SDKs want a UUID even for a release that no build has made. */
#define NO_BUILD "00000000-0000-0000-0000-000000000000"

const char *e2b_build_id(const struct release *release)
{
    const char *id = text_after(release->build_id, BUILD_ID_PREFIX);

    return id ? id : NO_BUILD;
}

const char *e2b_build_status(enum build_state state)
{
    static const char *const words[] = {
        [BUILD_WAITING] = "waiting", [BUILD_RUNNING] = "building", [BUILD_SUCCEEDED] = "ready",
        [BUILD_FAILED] = "error",    [BUILD_CANCELED] = "error",
    };

    return words[state];
}

char *e2b_resolve_build_tag(const struct call *call, const char *reference)
{
    const char *colon = strchr(reference, ':');

    if (!colon)
        return NULL;

    AUTO_FREE char *name = xstrndup(reference, (size_t)(colon - reference));
    AUTO_FREE char *id = xprintf(BUILD_ID_PREFIX "%s", colon + 1);
    const struct build *build = build_find(call->core, call->tenant, id, &(struct error){0});
    LIST_EACH (release, &call->core->releases, struct release, node) {
        if (text_equal(release->tenant, call->tenant) && text_equal(release->name, name) &&
            (text_equal(release->build_id, id) ||
             (build && text_equal(build->digest, release->digest))))
            return xprintf("%s@sha256:%s", name, release->digest);
    }
    return NULL;
}

static json_t *describe_build(const char *id, enum build_state state, struct shape shape,
                              int64_t created_ms, int64_t finished_ms)
{
    // clang-format off
    return json_pack("{ss ss si si si ss so so so*}",
                     "buildID", id,
                     "status", e2b_build_status(state),
                     "cpuCount", shape.vcpu,
                     "memoryMB", shape.memory_mib,
                     "diskSizeMB", shape.disk_mib,
                     "envdVersion", ENVD_VERSION,
                     "createdAt", json_time(created_ms),
                     "updatedAt", json_time(GREATER(created_ms, finished_ms)),
                     "finishedAt", finished_ms ? json_time(finished_ms) : NULL);
    // clang-format on
}

static json_t *describe_release(const struct release *release)
{
    return describe_build(e2b_build_id(release), BUILD_SUCCEEDED, release->config.shape,
                          release->created_ms, release->created_ms);
}

/* With the members of both a list's item and a template's details. No creates are counted. */
static json_t *describe_template(const struct template *template)
{
    const struct tag *usual = template_find_tag(template, TAG_DEFAULT);
    const struct release *oldest = NULL;
    const struct release *newest = NULL;

    LIST_EACH (release, &template->core->releases, struct release, node) {
        if (release->template == template) {
            oldest = oldest ? oldest : release;
            newest = release;
        }
    }
    CHECK(newest);

    json_t *json = describe_release(usual ? usual->release : newest);
    // clang-format off
    json_object_update_new(json, json_pack("{ss s[s] s[s] sb sb ss* ss si si sn sn so so so*}",
        "templateID", template->name,
        "names", template->name,
        "aliases", template->name,
        "public", template_is_built_in(template),
        "isDefault", template_is_built_in(template),
        "description", template->description,
        "buildStatus", e2b_build_status(BUILD_SUCCEEDED),
        "buildCount", (int)template->release_count,
        "spawnCount", 0,
        "lastSpawnedAt",
        "createdBy",
        "createdAt", json_time(oldest->created_ms),
        "updatedAt", json_time(newest->created_ms),
        "defaultBuild", usual ? describe_release(usual->release) : NULL));
    // clang-format on
    return json;
}

/* The older of the two routes has no pages. */
static int list_templates(struct call *call, struct error *error)
{
    bool has_pages = text_after(call->route->path, "/v2/");
    const char *last = NULL;
    struct e2b_page page;

    if (e2b_check_filters(http_request_target(call->exchange), MEMBERS("limit", "nextToken"),
                          error) < 0 ||
        e2b_page_read(call, &page, error) < 0)
        return -1;

    json_t *items = json_array();
    LIST_EACH (template, &call->core->templates, struct template, node) {
        if (!template_is_visible(template, call->tenant) || template->release_count == 0 ||
            strcmp(template->name, page.after) <= 0)
            continue;
        if (has_pages && json_array_size(items) == (size_t)page.limit)
            return e2b_page_reply(call, items, last);
        json_array_append_new(items, describe_template(template));
        last = template->name;
    }
    return e2b_page_reply(call, items, NULL);
}

static int get_template(struct call *call, struct error *error)
{
    const char *name = call_parameter(call, "name");
    const struct template *template = template_find(call->core, call->tenant, name, error);

    if (!template || template->release_count == 0)
        return FAIL(error, ERROR_NOT_FOUND, "there is no template '%s'", name);
    return call_reply(call, 200, describe_template(template));
}

/* Takes over `build`. Each of `builds` is a pair of its time and its description, newest first. */
static void insert_build(json_t *builds, int64_t created_ms, json_t *build, const json_t *tags)
{
    size_t at = 0;

    while (json_integer_value(json_array_get(json_array_get(builds, at), 0)) > created_ms)
        at++;
    json_object_set_new(build, "tags", e2b_tags_to_json(tags));
    json_array_insert_new(builds, at, json_pack("[Io]", (json_int_t)created_ms, build));
}

/* Its releases, and the builds that the server remembers and that have led to none. */
static json_t *gather_builds(const struct call *call, const char *name)
{
    const struct template *template =
        template_find(call->core, call->tenant, name, &(struct error){0});
    json_t *builds = json_array();

    LIST_EACH (release, &call->core->releases, struct release, node) {
        if (!template || release->template != template)
            continue;

        AUTO_JSON json_t *tags = template_tag_names(template, release);
        insert_build(builds, release->created_ms, describe_release(release), tags);
    }
    LIST_EACH (build, &call->core->builds, struct build, node) {
        if (build->state != BUILD_SUCCEEDED && text_equal(build->tenant, call->tenant) &&
            text_equal(build->name, name))
            insert_build(builds, build->created_ms,
                         describe_build(text_after(build->id, BUILD_ID_PREFIX), build->state,
                                        shape_or(build->shape, SHAPE_DEFAULT), build->created_ms,
                                        build->finished_ms),
                         NULL);
    }
    return builds;
}

/* Whether a filter, whose words are separated by commas, is absent or has one of `words`. */
static bool passes(const char *filter, const json_t *words)
{
    if (!filter || !*filter)
        return true;

    AUTO_FREE char *listed = xprintf(",%s,", filter);
    for (size_t i = 0; i < json_array_size(words); i++) {
        AUTO_FREE char *word = xprintf(",%s,", json_string_value(json_array_get(words, i)));

        if (strstr(listed, word))
            return true;
    }
    return false;
}

static int list_builds(struct call *call, struct error *error)
{
    const char *name = call_parameter(call, "name");
    AUTO_JSON json_t *builds = gather_builds(call, name);
    struct e2b_page page;
    int64_t next = 0;

    if (e2b_check_filters(http_request_target(call->exchange),
                          MEMBERS("statuses", "tags", "limit", "nextToken"), error) < 0 ||
        e2b_page_read(call, &page, error) < 0 || e2b_page_ordinal(&page, &next, error) < 0)
        return -1;
    if (json_array_size(builds) == 0)
        return FAIL(error, ERROR_NOT_FOUND, "there is no template '%s'", name);

    json_t *items = json_array();
    for (; (size_t)next < json_array_size(builds); next++) {
        json_t *build = json_array_get(json_array_get(builds, (size_t)next), 1);
        AUTO_JSON json_t *status = json_pack("[O]", json_object_get(build, "status"));

        if (!passes(call_query(call, "statuses"), status) ||
            !passes(call_query(call, "tags"), json_object_get(build, "tags")))
            continue;
        if (json_array_size(items) == (size_t)page.limit)
            return e2b_page_reply_at(call, items, next);
        json_array_append(items, build);
    }
    return e2b_page_reply(call, items, NULL);
}

const struct route e2b_template_routes[] = {
    {"GET", "/templates", list_templates},
    {"GET", "/templates/{name}/builds", list_builds},
    {"GET", "/v2/templates", list_templates},
    {"GET", "/v2/templates/{name}", get_template},
    {0},
};
