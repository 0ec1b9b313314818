#include "api/e2b/tags.h"

#include "api/common/fields.h"
#include "api/e2b/control.h"
#include "api/e2b/snapshots.h"
#include "api/e2b/templates.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/template.h"

#define E2B_TAG_DEFAULT "default"
#define REFERENCE_MAX 512

const char *e2b_tag_to_core(const char *tag)
{
    return text_equal(tag, E2B_TAG_DEFAULT) ? TAG_DEFAULT : tag;
}

static const char *tag_from_core(const char *tag)
{
    return text_equal(tag, TAG_DEFAULT) ? E2B_TAG_DEFAULT : tag;
}

static json_t *translate(const json_t *tags, const char *(*spell)(const char *tag))
{
    json_t *spelled = json_array();

    for (size_t i = 0; i < json_array_size(tags); i++)
        json_array_append_new(spelled,
                              json_string(spell(json_string_value(json_array_get(tags, i)))));
    return spelled;
}

json_t *e2b_tags_read(json_t *body, struct error *error)
{
    json_t *tags = NULL;

    if (field_array(body, "tags", 0, TAGS_PER_TEMPLATE_MAX, &tags, error) < 0 ||
        (json_array_size(tags) > 0 && template_check_tags(tags, error) < 0))
        return NULL;
    return translate(tags, e2b_tag_to_core);
}

json_t *e2b_tags_to_json(const json_t *tags)
{
    return translate(tags, tag_from_core);
}

static int assign_tags(struct call *call, struct error *error)
{
    AUTO_JSON json_t *tags = e2b_tags_read(call->body, error);
    const char *target = "";

    if (!tags || field_require(call->body, "target", error) < 0 ||
        field_text(call->body, "target", 1, REFERENCE_MAX, &target, error) < 0)
        return -1;

    AUTO_FREE char *reference = e2b_template_reference(call, target);
    struct release *release = template_resolve(call->core, call->tenant, reference, error);
    if (!release && error->code == ERROR_PRECONDITION)
        error->code = ERROR_NOT_FOUND;
    if (!release || template_tag(release, tags, error) < 0)
        return -1;
    call_audit(call, "template.tag", NULL, json_pack("{ss}", "target", release->name));
    return call_reply(
        call, 201,
        json_pack("{ss so}", "buildID", e2b_build_id(release), "tags", e2b_tags_to_json(tags)));
}

static int remove_tags(struct call *call, struct error *error)
{
    AUTO_JSON json_t *tags = e2b_tags_read(call->body, error);
    const char *name = "";

    if (!tags || field_require(call->body, "name", error) < 0 ||
        field_text(call->body, "name", 1, REFERENCE_MAX, &name, error) < 0)
        return -1;

    struct template *template = template_find(call->core, call->tenant, name, error);
    if (!template || template_untag(template, tags, error) < 0)
        return -1;
    call_audit(call, "template.untag", NULL, json_pack("{ss}", "target", name));
    return call_reply(call, 204, NULL);
}

static int list_tags(struct call *call, struct error *error)
{
    struct template *template =
        template_find(call->core, call->tenant, call_parameter(call, "name"), error);

    if (!template)
        return -1;

    json_t *items = json_array();
    LIST_EACH (tag, &template->tags, struct tag, node)
        json_array_append_new(items, json_pack("{ss ss so}", "tag", tag_from_core(tag->name),
                                               "buildID", e2b_build_id(tag->release), "createdAt",
                                               json_time(GREATER(tag->moved_ms, 1))));
    return call_reply(call, 200, items);
}

const struct route e2b_tag_routes[] = {
    {"POST", "/templates/tags", assign_tags, BODY_JSON},
    {"DELETE", "/templates/tags", remove_tags, BODY_JSON},
    {"GET", "/templates/{name}/tags", list_tags},
    {0},
};
