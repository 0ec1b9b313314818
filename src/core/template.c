#include "core/template.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/pool.h"

bool template_is_built_in(const struct template *template)
{
    return template->tenant[0] == '\0';
}

bool template_is_visible(const struct template *template, const char *tenant)
{
    return template_is_built_in(template) || text_equal(template->tenant, tenant);
}

struct template *template_find(struct core *core, const char *tenant, const char *name,
                               struct error *error)
{
    const char *real_name = template_real_name(name);

    LIST_EACH (template, &core->templates, struct template, node) {
        if (text_equal(template->name, real_name) && template_is_visible(template, tenant))
            return template;
    }
    error_set(error, ERROR_NOT_FOUND, "there is no template '%s'", name);
    return NULL;
}

json_t *template_tag_names(const struct template *template, const struct release *release)
{
    json_t *names = json_array();

    LIST_EACH (tag, &template->tags, struct tag, node) {
        if (!release || tag->release == release)
            json_array_append_new(names, json_string(tag->name));
    }
    return names;
}

struct tag *template_find_tag(const struct template *template, const char *name)
{
    LIST_EACH (tag, &template->tags, struct tag, node) {
        if (text_equal(tag->name, name))
            return tag;
    }
    return NULL;
}

/* Digits that fit several releases fit none. */
static struct release *find_by_digits(const struct template *template, const char *digits)
{
    struct release *found = NULL;
    size_t count = 0;

    LIST_EACH (release, &template->core->releases, struct release, node) {
        if (release->template == template && text_after(release->digest, digits)) {
            found = release;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

struct release *template_resolve(struct core *core, const char *tenant, const char *reference,
                                 struct error *error)
{
    AUTO_FREE char *name = xstrndup(reference, strcspn(reference, ":@"));
    const struct template *template = template_find(core, tenant, name, error);
    const char *suffix = reference[strlen(name)] ? reference + strlen(name) : ":" TAG_DEFAULT;
    const char *digits = text_after(suffix, "@sha256:");

    if (!template)
        return NULL;

    const struct tag *tag = suffix[0] == ':' ? template_find_tag(template, suffix + 1) : NULL;
    if (tag)
        return tag->release;

    struct release *release = digits ? find_by_digits(template, digits) : NULL;
    if (!release) {
        error_set(error, ERROR_PRECONDITION, "the template '%s' has no release '%s'", name,
                  suffix + 1);
        error_add_detail(error, "reason", "template_release_not_found");
    }
    return release;
}

static struct template *template_new(struct core *core, const char *tenant, const char *name)
{
    struct template *template = NEW(struct template);
    struct list *successor = core->templates.next;

    template->core = core;
    template->tenant = xstrdup(tenant);
    template->name = xstrdup(name);
    list_init(&template->tags);
    while (successor != &core->templates &&
           strcmp(CONTAINER_OF(successor, struct template, node)->name, name) < 0)
        successor = successor->next;
    list_append(successor, &template->node);
    return template;
}

static void template_free(struct template *template)
{
    list_remove(&template->node);
    if (template->files)
        bundle_release(template->files);
    free(template->files);
    free(template->tenant);
    free(template->name);
    free(template->description);
    free(template);
}

void template_add_release(struct release *release)
{
    struct template *template =
        template_find(release->core, release->tenant, release->name, &(struct error){0});

    if (!template)
        template = template_new(release->core, release->tenant, release->name);
    template->release_count++;
    release->template = template;
}

static void tag_free(struct tag *tag)
{
    if (!tag)
        return;
    tag->release->tag_count--;
    list_remove(&tag->node);
    free(tag->name);
    free(tag);
}

void template_point_tag(struct release *release, const char *name, int64_t moved_ms)
{
    struct list *tags = &release->template->tags;
    struct tag *tag = NEW(struct tag);

    *tag = (struct tag){.name = xstrdup(name), .release = release, .moved_ms = moved_ms};
    tag_free(template_find_tag(release->template, name));
    release->tag_count++;

    struct list *successor = tags->next;
    while (successor != tags && strcmp(CONTAINER_OF(successor, struct tag, node)->name, name) < 0)
        successor = successor->next;
    list_append(successor, &tag->node);
}

/* Takes out that release, or without one all, and frees the template if none is left. */
static void remove_releases(struct template *template, const struct release *only)
{
    LIST_EACH (tag, &template->tags, struct tag, node) {
        if (!only || tag->release == only)
            tag_free(tag);
    }
    LIST_EACH (release, &template->core->releases, struct release, node) {
        if (release->template != template || (only && release != only))
            continue;
        release->template = NULL;
        template->release_count--;
        /* First, so that no pool still waits for a base of this release. */
        pools_follow_tags(template->core);
        release_drop(release);
    }
    if (template->release_count == 0)
        template_free(template);
}

static void load_release(void *core, const struct release_record *record)
{
    template_add_release(release_new(core, record));
}

static void load_tag(void *core, const struct tag_record *record)
{
    struct release *release =
        release_find(core, record->tenant, record->template_name, record->digest);

    if (release)
        template_point_tag(release, record->name, record->moved_ms);
}

int templates_load(struct core *core, struct error *error)
{
    images_load(core);
    if (store_load_releases(core->store, load_release, core, error) < 0)
        return -1;
    return store_load_tags(core->store, load_tag, core, error);
}

void templates_release(struct core *core)
{
    LIST_EACH (template, &core->templates, struct template, node)
        remove_releases(template, NULL);
    images_release(core);
}

int template_check_new_tags(struct core *core, const char *tenant, const char *name, json_t *tags,
                            struct error *error)
{
    const struct template *template = template_find(core, tenant, name, &(struct error){0});
    size_t count = template ? list_count(&template->tags) : 0;
    size_t index;
    json_t *tag;

    if (template_check_tags(tags, error) < 0)
        return -1;
    json_array_foreach (tags, index, tag)
        count += !template || !template_find_tag(template, json_string_value(tag));
    if (count > TAGS_PER_TEMPLATE_MAX)
        return FAIL(error, ERROR_PRECONDITION, "a template has at most %d tags; remove some",
                    TAGS_PER_TEMPLATE_MAX);
    return 0;
}

static int begin_change(struct core *core, const char *name, struct error *error)
{
    if (template_name_is_built_in(name))
        return FAIL(error, ERROR_FORBIDDEN, "the template '%s' is built in", name);
    return store_begin(core->store, SURVIVES_POWER_CUT, error);
}

int template_publish(struct release *release, const char *build_id, json_t *tags,
                     struct error *error)
{
    struct core *core = release->core;
    struct tag_record record = {release->tenant, release->name, NULL, release->digest,
                                clock_wall_ms()};
    AUTO_FREE char *kept_build_id = xstrdup(build_id);

    if (template_check_new_tags(core, release->tenant, release->name, tags, error) < 0 ||
        begin_change(core, release->name, error) < 0)
        return -1;
    int result = release_store(release, build_id, error);
    for (size_t i = 0; result >= 0 && i < json_array_size(tags); i++) {
        record.name = json_string_value(json_array_get(tags, i));
        result = store_put_tag(core->store, &record, error);
    }
    if (store_end(core->store, result, error) < 0)
        return -1;

    free(release->build_id);
    release->build_id = TAKE(kept_build_id);
    if (!release->template)
        template_add_release(release_hold(release));
    for (size_t i = 0; i < json_array_size(tags); i++)
        template_point_tag(release, json_string_value(json_array_get(tags, i)), record.moved_ms);
    pools_follow_tags(core);
    return 0;
}

int template_tag(struct release *release, json_t *tags, struct error *error)
{
    return template_publish(release, release->build_id, tags, error);
}

int template_untag(struct template *template, json_t *tags, struct error *error)
{
    struct core *core = template->core;
    int result = 0;

    if (template_check_tags(tags, error) < 0 || begin_change(core, template->name, error) < 0)
        return -1;
    for (size_t i = 0; result >= 0 && i < json_array_size(tags); i++)
        result = store_delete_tag(core->store, template->tenant, template->name,
                                  json_string_value(json_array_get(tags, i)), error);
    if (store_end(core->store, result, error) < 0)
        return -1;

    for (size_t i = 0; i < json_array_size(tags); i++)
        tag_free(template_find_tag(template, json_string_value(json_array_get(tags, i))));
    pools_follow_tags(core);
    return 0;
}

static int delete_releases(struct template *template, const struct release *only,
                           struct error *error)
{
    struct store *store = template->core->store;

    if (begin_change(template->core, template->name, error) < 0)
        return -1;
    int result = store_delete_releases(store, template->tenant, template->name,
                                       only ? only->digest : NULL, error);
    if (store_end(store, result, error) < 0)
        return -1;
    remove_releases(template, only);
    return 0;
}

int template_delete_release(struct release *release, struct error *error)
{
    return delete_releases(release->template, release, error);
}

int template_delete(struct template *template, struct error *error)
{
    return delete_releases(template, NULL, error);
}
