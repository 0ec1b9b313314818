/* Templates, their releases and their tags. */
#include "api/common/fields.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/base.h"
#include "core/template.h"

#define DIGEST_PREFIX "sha256:"
#define RELEASE_TEXT_MAX 256

static json_t *best_reference(const struct release *release)
{
    const char *best = NULL;

    LIST_EACH (tag, &release->template->tags, struct tag, node) {
        if (tag->release == release && (!best || text_equal(tag->name, TAG_DEFAULT)))
            best = tag->name;
    }
    return best ? json_sprintf("%s:%s", release->name, best)
                : json_sprintf("%s@" DIGEST_PREFIX "%s", release->name, release->digest);
}

static json_t *variant_to_json(const struct release *release)
{
    json_t *snapshots = json_array();
    uint64_t snapshots_size = 0;

    LIST_EACH (base, &release->core->bases, struct base, node) {
        if (base->release != release || base->state != BASE_READY)
            continue;
        json_t *item = json_shape(base->shape);
        json_object_set_new(item, "snapshot_hash", json_text(base->key));
        json_array_append_new(snapshots, item);
        snapshots_size += base->size;
    }
    // clang-format off
    return json_pack("{so so ss+ ss? ss ss so sI sb so so so}",
                     "reference", best_reference(release),
                     "tags", template_tag_names(release->template, release),
                     "content_hash", DIGEST_PREFIX, release->digest,
                     "build_id", *release->build_id ? release->build_id : NULL,
                     "runtime", core_runtime_name(release->core),
                     "arch", "x86_64",
                     "built_at", json_time(release->created_ms),
                     "artifact_size_bytes", (json_int_t)release->image_size,
                     "has_base_snapshot", json_array_size(snapshots) > 0,
                     "base_snapshot_size_bytes", json_amount(snapshots_size),
                     "snapshots", snapshots,
                     "resources", json_shape(release->config.shape));
    // clang-format on
}

static json_t *release_to_json(const struct release *release)
{
    const struct release_config *config = &release->config;
    json_t *json = variant_to_json(release);
    json_t *layers = json_array();

    for (size_t i = 0; i < release->layer_count; i++)
        json_array_append_new(layers, json_pack("{ss+ sI}", "digest", DIGEST_PREFIX,
                                                release->layers[i].digest, "size_bytes",
                                                (json_int_t)release->layers[i].size));
    // clang-format off
    json_object_set_new(json, "config", json_pack("{so sO ss ss? sO? sO? so si}",
        "layers", layers,
        "env", config->env,
        "user", *config->user ? config->user : "root",
        "workdir", *config->workdir ? config->workdir : NULL,
        "start_command", config->start,
        "ready_command", config->ready,
        "ready_port", json_amount(config->ready_port),
        "ready_timeout_seconds", config->ready_timeout_s));
    // clang-format on
    return json;
}

static json_t *template_to_json(const struct template *template)
{
    json_t *variants = json_array();
    int64_t created_ms = INT64_MAX;
    int64_t updated_ms = 0;

    LIST_EACH (release, &template->core->releases, struct release, node) {
        if (release->template != template)
            continue;
        json_array_insert_new(variants, 0, variant_to_json(release));
        created_ms = LESSER(created_ms, release->created_ms);
        updated_ms = GREATER(updated_ms, release->created_ms);
    }
    LIST_EACH (tag, &template->tags, struct tag, node)
        updated_ms = GREATER(updated_ms, tag->moved_ms);
    // clang-format off
    return json_pack("{ss so sb so so so so}",
                     "name", template->name,
                     "description", json_text(template->description),
                     "built_in", template_is_built_in(template),
                     "tags", template_tag_names(template, NULL),
                     "variants", variants,
                     "created_at", json_time(created_ms),
                     "updated_at", json_time(updated_ms));
    // clang-format on
}

static int list_templates(struct call *call, struct error *error)
{
    const char *last = NULL;
    struct page page;

    if (page_read(call, &page, error) < 0)
        return -1;

    json_t *data = json_array();
    LIST_EACH (template, &call->core->templates, struct template, node) {
        if (!template_is_visible(template, call->tenant) || strcmp(template->name, page.after) <= 0)
            continue;
        if (json_array_size(data) == (size_t)page.limit)
            return page_reply(call, data, last);
        json_array_append_new(data, template_to_json(template));
        last = template->name;
    }
    return page_reply(call, data, NULL);
}

static struct template *find_template(const struct call *call, struct error *error)
{
    return template_find(call->core, call->tenant, call_parameter(call, "name"), error);
}

/* `separator` is what goes between the template's name and `release` in a reference. */
static struct release *find_release(const struct call *call, const char *separator,
                                    const char *release, struct error *error)
{
    const struct template *template = find_template(call, error);

    if (!template)
        return NULL;

    AUTO_FREE char *reference = xprintf("%s%s%s", template->name, separator, release);
    if (!template_reference_is_valid(reference)) {
        error_set(error, ERROR_INVALID,
                  "a release is named by a tag, or by 12 to 64 hex digits of its digest");
        return NULL;
    }

    struct release *found = template_resolve(call->core, call->tenant, reference, error);
    if (!found)
        error->code = ERROR_NOT_FOUND;
    return found;
}

static struct release *find_by_digest(const struct call *call, struct error *error)
{
    return find_release(call, "@" DIGEST_PREFIX, call_parameter(call, "digest"), error);
}

static struct release *find_by_tag(const struct call *call, struct error *error)
{
    return find_release(call, ":", call_parameter(call, "tag"), error);
}

static json_t *tag_details(const struct release *release, const char *tag)
{
    return json_pack("{ss++ ss+}", "target", release->name, ":", tag, "digest", DIGEST_PREFIX,
                     release->digest);
}

static int get_template(struct call *call, struct error *error)
{
    const struct template *template = find_template(call, error);

    return template ? call_reply(call, 200, template_to_json(template)) : -1;
}

static int delete_template(struct call *call, struct error *error)
{
    struct template *template = find_template(call, error);

    if (!template || template_delete(template, error) < 0)
        return -1;
    call_audit(call, "template.delete", NULL,
               json_pack("{ss}", "target", call_parameter(call, "name")));
    return call_reply(call, 204, NULL);
}

static int get_release(struct call *call, struct error *error)
{
    const struct release *release = find_by_digest(call, error);

    return release ? call_reply(call, 200, release_to_json(release)) : -1;
}

static int delete_release(struct call *call, struct error *error)
{
    struct release *release = find_by_digest(call, error);

    if (!release)
        return -1;

    AUTO_JSON json_t *details =
        json_pack("{ss++}", "target", release->name, "@" DIGEST_PREFIX, release->digest);
    if (template_delete_release(release, error) < 0)
        return -1;
    call_audit(call, "template.delete", NULL, TAKE(details));
    return call_reply(call, 204, NULL);
}

static int get_tag(struct call *call, struct error *error)
{
    const struct release *release = find_by_tag(call, error);

    return release ? call_reply(call, 200, release_to_json(release)) : -1;
}

static int put_tag(struct call *call, struct error *error)
{
    const char *tag = call_parameter(call, "tag");
    AUTO_JSON json_t *tags = json_pack("[o]", json_text(tag));
    const char *source = "";

    if (field_require(call->body, "release", error) < 0 ||
        field_text(call->body, "release", 1, RELEASE_TEXT_MAX, &source, error) < 0)
        return -1;

    struct release *release =
        find_release(call, text_after(source, DIGEST_PREFIX) ? "@" : ":", source, error);
    if (!release || template_tag(release, tags, error) < 0)
        return -1;
    call_audit(call, "template.tag", NULL, tag_details(release, tag));
    return call_reply(call, 200, release_to_json(release));
}

static int delete_tag(struct call *call, struct error *error)
{
    const char *tag = call_parameter(call, "tag");
    AUTO_JSON json_t *tags = json_pack("[o]", json_text(tag));
    const struct release *release = find_by_tag(call, error);

    if (!release || template_untag(release->template, tags, error) < 0)
        return -1;
    call_audit(call, "template.untag", NULL, tag_details(release, tag));
    return call_reply(call, 204, NULL);
}

const struct route template_routes[] = {
    {"GET", "/v1/templates", list_templates},
    {"GET", "/v1/templates/{name}", get_template},
    {"DELETE", "/v1/templates/{name}", delete_template},
    {"GET", "/v1/templates/{name}/releases/{digest}", get_release},
    {"DELETE", "/v1/templates/{name}/releases/{digest}", delete_release},
    {"GET", "/v1/templates/{name}/tags/{tag}", get_tag},
    {"PUT", "/v1/templates/{name}/tags/{tag}", put_tag, BODY_JSON},
    {"DELETE", "/v1/templates/{name}/tags/{tag}", delete_tag},
    {0},
};
