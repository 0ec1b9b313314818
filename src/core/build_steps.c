/* Walking a recipe: its stages, their steps, and at last the release. */
#include "base/memory.h"
#include "base/text.h"
#include "core/build_log.h"
#include "core/build_work.h"

/* What of a scope outlasts its stage. Of these, a release keeps the last three for later builds. */
static const char *const lasting[] = {"arguments", "env", "user",      "workdir",
                                      "shell",     "cmd", "entrypoint"};
#define FIRST_INHERITED 4

static json_t *pick_lasting(const json_t *scope, size_t first)
{
    json_t *picked = json_object();

    for (size_t i = first; i < ARRAY_SIZE(lasting); i++) {
        json_t *value = json_object_get(scope, lasting[i]);

        if (value)
            json_object_set(picked, lasting[i], value);
    }
    return picked;
}

/* Stages that the target does not depend on are skipped, as Docker skips them. */
static void mark_needed_stages(struct build_work *work)
{
    work->is_needed[work->target] = true;
    for (size_t i = work->target; i > 0; i--) {
        const struct recipe_stage *stage = &work->recipe->stages[i];
        int used = work_find_stage(work, i, stage->from, false);

        if (!work->is_needed[i])
            continue;
        if (used >= 0)
            work->is_needed[used] = true;
        for (const struct recipe_step *step = stage->steps; step < stage->steps + stage->step_count;
             step++) {
            used = step->from ? work_find_stage(work, i, step->from, true) : -1;
            if (used >= 0)
                work->is_needed[used] = true;
        }
    }
}

/* Returns whether this is the first try at it. */
static bool arrive(struct build_work *work, enum build_phase phase, unsigned line)
{
    bool is_first = !work->is_announced;

    work->build->phase = phase;
    work->build->line = line;
    work->is_announced = true;
    return is_first;
}

static int begin_stage(struct build_work *work, const struct recipe_stage *stage,
                       struct error *error)
{
    const char *from = stage->origin == ORIGIN_ARCHIVE ? "the uploaded image" : stage->from;

    if (arrive(work, BUILD_PHASE_BASE, stage->line))
        build_log_say(work->build, "FROM %s", from);
    work->is_forced = work->ignores_cache;

    int status = work_find_base(work, &work->images[work->stage], error);
    if (status == 0)
        recipe_settle_workdir(work->recipe, json_object_get(work->images[work->stage], "scope"));
    return status;
}

/* Its key has the digest of the files that it takes, so that others in the context may change. */
static int copy_from_upload(struct build_work *work, const char *name, struct build_job *job,
                            json_t **outcome, struct error *error)
{
    job->source = name ? json_object_get(work->uploads, name) : NULL;
    if (!job->source)
        return FAIL(error, ERROR_INVALID, "the build has no context");

    AUTO_JSON json_t *action = json_copy(job->action);
    struct build_job scan = *job;
    json_t *scanned;
    json_object_set_new(action, "do", json_string("scan"));
    /* The VM has run these layers' commands, so its word holds only on top of them. */
    json_object_set_new(action, "below", json_array());
    for (size_t i = 0; i < json_array_size(job->layers); i++)
        json_array_append(json_object_get(action, "below"),
                          json_object_get(json_array_get(job->layers, i), "blob"));
    scan.action = action;
    scan.layers = NULL;

    int status = work_get_done(work, &scan, &scanned, error);
    if (status != 0)
        return status;
    job->source_digest = json_string_value(json_object_get(scanned, "digest"));
    return work_get_done(work, job, outcome, error);
}

static int copy(struct build_work *work, const struct recipe_step *step, struct build_job *job,
                json_t **outcome, struct error *error)
{
    AUTO_JSON json_t *image = NULL;

    if (json_array_size(json_object_get(job->action, "sources")) == 0)
        return work_get_done(work, job, outcome, error);
    if (!step->from)
        return copy_from_upload(work, step->upload ? step->upload : work->context, job, outcome,
                                error);

    int status = work_find_copy_source(work, step->from, &image, error);
    job->source = json_object_get(image, "layers");
    return status != 0 ? status : work_get_done(work, job, outcome, error);
}

static int act(struct build_work *work, const struct recipe_step *step, json_t *image,
               struct error *error)
{
    json_t *layers = json_object_get(image, "layers");
    const char *what = json_string_value(json_object_get(work->action, "do"));
    AUTO_JSON json_t *extras = text_equal(what, "run")
                                   ? work_run_extras(work, json_object_get(work->action, "env"))
                                   : NULL;
    struct build_job job = {work->action, layers, json_object_get(image, "history"),
                            .extras = extras, .ignores_cache = work->is_forced};
    json_t *outcome = NULL;

    if (text_equal(what, "nothing"))
        return 0;

    int status = text_equal(what, "copy") ? copy(work, step, &job, &outcome, error)
                                          : work_get_done(work, &job, &outcome, error);
    if (status != 0)
        return status;
    json_object_set(image, "history", json_object_get(outcome, "key"));
    if (!json_object_get(outcome, "blob"))
        return 0;
    if (json_array_size(layers) == IMAGE_LAYERS_MAX)
        return FAIL(error, ERROR_INVALID, "an image has at most %d layers", IMAGE_LAYERS_MAX);
    json_array_append(layers, outcome);
    return 0;
}

static int take_step(struct build_work *work, const struct recipe_stage *stage, struct error *error)
{
    const struct recipe_step *step = &stage->steps[work->step];
    json_t *image = work->images[work->stage];

    if (arrive(work, BUILD_PHASE_STEP, step->line)) {
        build_log_say(work->build, "[%zu/%zu] %s", work->step + 1, stage->step_count, step->text);
        work->is_forced |= step->is_forced;
        work->action = recipe_expand(work->recipe, step, json_object_get(image, "scope"), error);
    }

    int status = work->action ? act(work, step, image, error) : -1;
    if (status == 0) {
        json_decref(TAKE(work->action));
        work->step++;
    }
    return status;
}

static void end_stage(struct build_work *work)
{
    json_t *image = work->images[work->stage];

    if (image)
        json_object_set_new(image, "scope", pick_lasting(json_object_get(image, "scope"), 0));
    build_vm_stop(TAKE(work->builder));
    work->stage++;
    work->step = 0;
}

static void on_published(void *owner, struct release *release, const struct error *error)
{
    struct build_work *work = owner;

    work->publication = NULL;
    if (release)
        text_copy(work->build->digest, sizeof(work->build->digest), release->digest);
    build_end(work->build, error);
}

/* A template's start command comes with its ready check, unless the build gives its own. */
static struct release_config configure(const struct build_work *work, const json_t *image)
{
    const json_t *scope = json_object_get(image, "scope");
    struct release_config earlier = release_config_read(json_object_get(image, "release"));
    struct release_config config = work->config;

    config.env = json_object_get(scope, "env");
    if (!config.user)
        config.user = json_string_value(json_object_get(scope, "user"));
    if (!config.workdir)
        config.workdir = json_string_value(json_object_get(scope, "workdir"));
    config.shape = shape_or(config.shape, earlier.shape);
    if (config.start || work->starts_command)
        return config;
    config.start = earlier.start;
    if (!config.ready && !config.ready_port) {
        config.ready = earlier.ready;
        config.ready_port = earlier.ready_port;
    }
    if (!config.ready_timeout_s)
        config.ready_timeout_s = earlier.ready_timeout_s;
    return config;
}

static int publish(struct build_work *work, struct error *error)
{
    static const struct publication_handler handler = {work_log_output, on_published};
    struct build *build = work->build;
    const json_t *image = work->images[work->target];
    const json_t *scope = json_object_get(image, "scope");
    const json_t *stack = json_object_get(image, "layers");
    AUTO_JSON json_t *inherited = pick_lasting(scope, FIRST_INHERITED);
    AUTO_JSON json_t *command = json_array();
    struct layer layers[IMAGE_LAYERS_MAX];
    struct release_draft draft = {
        build->tenant,          build->name,           build->tags, build->id, layers,
        json_array_size(stack), configure(work, image)};

    arrive(work, BUILD_PHASE_PUBLISH, 0);
    if (draft.layer_count == 0)
        return FAIL(error, ERROR_INVALID, "the image has no files");
    for (size_t i = 0; i < draft.layer_count; i++)
        layers[i] = work_read_layer(json_array_get(stack, i));
    draft.config.inherited = inherited;
    if (work->starts_command) {
        json_array_extend(command, json_object_get(scope, "entrypoint"));
        json_array_extend(command, json_object_get(scope, "cmd"));
        if (json_array_size(command) == 0)
            return FAIL(error, ERROR_INVALID, "the image has no ENTRYPOINT or CMD to start");
        draft.config.start = command;
    }
    build_log_say(build, "Publishing the release");
    work->publication = release_publish(work->core, &draft, &handler, work, error);
    return work->publication ? WORK_WAITS : -1;
}

static int take_next(struct build_work *work, struct error *error)
{
    if (work->stage > work->target)
        return publish(work, error);

    const struct recipe_stage *stage = &work->recipe->stages[work->stage];
    bool is_needed = work->is_needed[work->stage];
    if (is_needed && !work->images[work->stage])
        return begin_stage(work, stage, error);
    if (is_needed && work->step < stage->step_count)
        return take_step(work, stage, error);
    end_stage(work);
    return 0;
}

void work_advance(struct build_work *work)
{
    struct error error;
    int status;

    if (!work->is_needed[work->target])
        mark_needed_stages(work);
    while ((status = take_next(work, &error)) == 0)
        work->is_announced = false;
    if (status < 0)
        build_end(work->build, &error);
}
