/* What a stage starts from, or copies from: an earlier stage, a template or a container image. */
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "core/build_work.h"
#include "core/template.h"
#include "proto/build_job.h"

#define REFERENCE_MAX 512
#define REFERENCE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@"

struct held_release {
    struct release *release;
};

int work_find_stage(const struct build_work *work, size_t stage, const char *name, bool by_number)
{
    uint64_t number;

    if (by_number && text_parse_number(span_of_text(name), RECIPE_STAGES_MAX, &number))
        return number < stage ? (int)number : -1;
    while (stage-- > 0) {
        const char *candidate = work->recipe->stages[stage].name;

        if (candidate && strcasecmp(candidate, name) == 0)
            return (int)stage;
    }
    return -1;
}

static json_t *new_image(void)
{
    return json_pack("{s[] s{s{ss}}}", "layers", "scope", "env", "PATH", BUILDER_DEFAULT_PATH);
}

/* Templates. */

static json_t *image_of_release(const struct release *release)
{
    const struct release_config *config = &release->config;
    json_t *image = new_image();
    json_t *scope = json_object_get(image, "scope");

    for (size_t i = 0; i < release->layer_count; i++) {
        const struct layer *layer = &release->layers[i];

        json_array_append_new(json_object_get(image, "layers"),
                              json_pack("{ss ss sI sI}", "blob", layer->digest, "path", layer->path,
                                        "offset", (json_int_t)layer->offset, "size",
                                        (json_int_t)layer->size));
    }
    json_object_update(scope, config->inherited);
    json_object_update(json_object_get(scope, "env"), config->env);
    json_object_set_new(scope, "user", json_string(config->user));
    json_object_set_new(scope, "workdir", json_string(config->workdir));
    json_object_set(image, "release", release->config_json);
    return image;
}

/* Once for each reference, since its tag may move while the build runs. */
static json_t *find_template(struct build_work *work, const char *reference, struct error *error)
{
    if (template_provide(work->core, reference, error) < 0)
        return NULL;
    if (!json_object_get(work->templates, reference)) {
        struct held_release held = {
            release_hold(template_resolve(work->core, work->build->tenant, reference, error))};

        if (!held.release)
            return NULL;
        buffer_append(&work->releases, &held, sizeof(held));
        json_object_set_new(work->templates, reference, image_of_release(held.release));
    }
    return json_deep_copy(json_object_get(work->templates, reference));
}

void work_drop_releases(struct build_work *work)
{
    struct held_release held;

    for (; work->releases.length > 0; buffer_consume(&work->releases, sizeof(held))) {
        memcpy(&held, buffer_span(&work->releases).data, sizeof(held));
        release_drop(held.release);
    }
    buffer_release(&work->releases);
}

/* A template `python` that is built FROM python means the same each time. */
static bool names_template(struct build_work *work, const char *reference)
{
    AUTO_FREE char *name = xstrndup(reference, strcspn(reference, ":@"));
    struct error ignored;

    if (json_object_get(work->templates, reference))
        return true;
    if (!template_reference_is_valid(reference) || text_equal(name, work->build->name))
        return false;
    return template_name_is_built_in(name) ||
           template_resolve(work->core, work->build->tenant, reference, &ignored);
}

/* Container images. Their configuration comes from a guest, and may be anything. */

static bool is_list_of_strings(const json_t *list)
{
    size_t count = json_array_size(list);

    for (size_t i = 0; i < count; i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return count > 0;
}

static void read_image_config(const json_t *config, json_t *scope)
{
    static const char *const lists[][2] = {
        {"Shell", "shell"}, {"Cmd", "cmd"}, {"Entrypoint", "entrypoint"}};
    const char *user = json_string_value(json_object_get(config, "User"));
    const char *workdir = json_string_value(json_object_get(config, "WorkingDir"));
    json_t *item;
    size_t index;

    json_array_foreach (json_object_get(config, "Env"), index, item) {
        const char *pair = json_string_value(item);
        const char *equals = pair ? strchr(pair, '=') : NULL;

        if (equals && equals > pair)
            json_object_setn_new(json_object_get(scope, "env"), pair, (size_t)(equals - pair),
                                 json_string(equals + 1));
    }
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        if (is_list_of_strings(json_object_get(config, lists[i][0])))
            json_object_set_new(scope, lists[i][1],
                                json_deep_copy(json_object_get(config, lists[i][0])));
    }
    if (user)
        json_object_set_new(scope, "user", json_string(user));
    if (workdir && *workdir)
        json_object_set_new(scope, "workdir",
                            json_sprintf("%s%s", *workdir == '/' ? "" : "/", workdir));
}

static int unpack(struct build_work *work, const struct build_job *job, json_t **image,
                  struct error *error)
{
    json_t *outcome;
    int status = work_get_done(work, job, &outcome, error);

    if (status != 0)
        return status;

    json_t *config = json_object_get(outcome, "config");
    bool is_built_on =
        work->build->phase == BUILD_PHASE_BASE && work->recipe->stages[work->stage].step_count > 0;
    if (is_built_on && json_array_size(json_object_get(config, "OnBuild")) > 0)
        return FAIL(error, ERROR_INVALID,
                    "the image has ONBUILD triggers, which are not supported");
    *image = new_image();
    if (json_object_get(outcome, "blob"))
        json_array_append(json_object_get(*image, "layers"), outcome);
    read_image_config(config, json_object_get(*image, "scope"));
    return 0;
}

/* skopeo refuses a tag beside a digest, where Docker ignores it. */
static json_t *without_needless_tag(const char *reference)
{
    const char *slash = strrchr(reference, '/');
    const char *tag = strchr(slash ? slash : reference, ':');
    const char *digest = strchr(reference, '@');

    if (!tag || !digest || tag > digest)
        return json_string(reference);
    return json_sprintf("%.*s%s", (int)(tag - reference), reference, digest);
}

static int pull(struct build_work *work, const char *reference, json_t **image, struct error *error)
{
    AUTO_FREE char *registry = image_registry(reference);
    size_t length = strspn(reference, REFERENCE_CHARACTERS);
    const char *username;
    const char *password;

    if (length == 0 || length > REFERENCE_MAX || reference[length])
        return FAIL(error, ERROR_INVALID, "'%s' is not a reference to an image", reference);

    AUTO_JSON json_t *action =
        json_pack("{ss so}", "do", "pull", "image", without_needless_tag(reference));
    AUTO_JSON json_t *extras = NULL;
    if (json_unpack(json_object_get(work->registries, registry), "{ss ss}", "username", &username,
                    "password", &password) == 0)
        extras = json_pack("{ss++}", "credentials", username, ":", password);

    struct build_job job = {action, .extras = extras,
                            .ignores_cache = work->ignores_cache || work->pulls_again};
    return unpack(work, &job, image, error);
}

static int find(struct build_work *work, enum recipe_origin origin, const char *from, bool is_base,
                json_t **image, struct error *error)
{
    bool is_any = origin == ORIGIN_ANY;
    int stage = is_any ? work_find_stage(work, work->stage, from, !is_base) : -1;

    if (stage >= 0) {
        *image = json_deep_copy(work->images[stage]);
    } else if (is_any && text_equal(from, "scratch")) {
        *image = new_image();
    } else if (origin == ORIGIN_TEMPLATE || (is_any && names_template(work, from))) {
        *image = find_template(work, from, error);
    } else if (origin == ORIGIN_ARCHIVE) {
        AUTO_JSON json_t *action = json_pack("{ss}", "do", "load");
        struct build_job job = {action, .source = json_object_get(work->uploads, from),
                                .ignores_cache = work->ignores_cache};

        return unpack(work, &job, image, error);
    } else {
        return pull(work, from, image, error);
    }
    return *image ? 0 : -1;
}

int work_find_base(struct build_work *work, json_t **image, struct error *error)
{
    const struct recipe_stage *stage = &work->recipe->stages[work->stage];

    return find(work, stage->origin, stage->from, true, image, error);
}

int work_find_copy_source(struct build_work *work, const char *from, json_t **image,
                          struct error *error)
{
    return find(work, ORIGIN_ANY, from, false, image, error);
}
