/* Templates: list and get. Every tenant sees the same ones. */
#include "api/native/page.h"
#include "api/native/routes.h"
#include "core/template.h"

struct snapshots {
    json_t *list;
    uint64_t size;
};

static void add_snapshot(void *context, const struct snapshot_info *snapshot)
{
    struct snapshots *snapshots = context;
    json_t *item = json_shape(snapshot->shape);

    json_object_set_new(item, "snapshot_hash", json_text(snapshot->key));
    json_array_append_new(snapshots->list, item);
    snapshots->size += snapshot->size;
}

static json_t *variant_to_json(struct core *core, const struct template *template)
{
    struct snapshots snapshots = {.list = json_array()};

    template_each_snapshot(core, template, add_snapshot, &snapshots);
    // clang-format off
    return json_pack("{ss+ ss+ ss ss so sI sb so so so}",
                     "reference", template->name, ":latest",
                     "content_hash", "sha256:", template->digest,
                     "runtime", core_runtime_name(core),
                     "arch", "x86_64",
                     "built_at", json_time(template->built_ms),
                     "artifact_size_bytes", (json_int_t)template->image_size,
                     "has_base_snapshot", json_array_size(snapshots.list) > 0,
                     "base_snapshot_size_bytes", json_amount(snapshots.size),
                     "snapshots", snapshots.list,
                     "resources", json_shape(SHAPE_DEFAULT));
    // clang-format on
}

static json_t *template_to_json(struct core *core, const struct template *template)
{
    // clang-format off
    return json_pack("{ss so s[o] so so}",
                     "name", template->name,
                     "description", json_text(template->description),
                     "variants", variant_to_json(core, template),
                     "created_at", json_time(template->built_ms),
                     "updated_at", json_time(template->built_ms));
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
        if (strcmp(template->name, page.after) <= 0)
            continue;
        if (json_array_size(data) == (size_t)page.limit)
            return page_reply(call, data, last);
        json_array_append_new(data, template_to_json(call->core, template));
        last = template->name;
    }
    return page_reply(call, data, NULL);
}

static int get_template(struct call *call, struct error *error)
{
    const char *name = call_parameter(call, "name");
    const struct template *template = template_find(call->core, name);

    if (!template)
        return FAIL(error, ERROR_NOT_FOUND, "there is no template named %s", name);
    return call_reply(call, 200, template_to_json(call->core, template));
}

const struct route template_routes[] = {
    {"GET", "/v1/templates", list_templates},
    {"GET", "/v1/templates/{name}", get_template},
    {0},
};
