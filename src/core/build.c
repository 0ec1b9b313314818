/* Accepting builds, giving them their turns, and ending them. */
#include "base/clock.h"
#include "base/file.h"
#include "base/handle.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/build_log.h"
#include "core/build_work.h"
#include "core/job.h"
#include "core/secret.h"
#include "core/template.h"
#include "core/upload.h"

/* Of a step, in the message of a failure. */
#define QUOTED_STEP_MAX 120

static int remove_directory(void *directory, struct error *error)
{
    return tree_remove(directory, error);
}

static void on_directory_removed(void *directory, const struct error *error)
{
    if (error)
        log_error("%s", error->message);
    free(directory);
}

static void work_free(struct build_work *work)
{
    json_t *const values[] = {
        work->registries,   work->network_policy, work->grants,    work->placeholders,
        work->uploads,      work->action,         work->templates, work->outcomes,
        work->config.start, work->config.ready,
    };

    if (work->publication)
        publication_cancel(work->publication);
    build_vm_stop(work->builder);
    work_drop_releases(work);
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        json_decref(values[i]);
    for (size_t i = 0; i < ARRAY_SIZE(work->images); i++)
        json_decref(work->images[i]);
    recipe_free(work->recipe);
    free(work->context);
    free((char *)work->config.user);
    free((char *)work->config.workdir);
    job_start_for(work->core, work->build->tenant, remove_directory, on_directory_removed,
                  work->directory);
    uv_close((uv_handle_t *)&work->timer, handle_free_owner);
}

static void build_free(struct build *build)
{
    list_remove(&build->node);
    build_log_free(build->log);
    json_decref(build->tags);
    free(build->tenant);
    free(build->name);
    free(build);
}

/* `tenant` is NULL for everyone's. */
static size_t count_builds(struct core *core, const char *tenant, enum build_state first,
                           enum build_state last)
{
    size_t count = 0;

    LIST_EACH (build, &core->builds, struct build, node)
        count += (!tenant || text_equal(build->tenant, tenant)) && build->state >= first &&
                 build->state <= last;
    return count;
}

static void forget_old_builds(struct core *core, const char *tenant)
{
    size_t count = count_builds(core, tenant, BUILD_SUCCEEDED, BUILD_CANCELED);

    LIST_EACH (build, &core->builds, struct build, node) {
        if (count > BUILDS_FINISHED_MAX && build_has_ended(build) &&
            text_equal(build->tenant, tenant) && list_is_empty(&build->watchers)) {
            build_free(build);
            count--;
        }
    }
}

static void on_deadline(uv_timer_t *timer)
{
    const struct build_work *work = timer->data;
    struct error error;

    error_set(&error, ERROR_INVALID, "the build took more than its %u s", work->timeout_s);
    build_end(work->build, &error);
}

static void on_turn(uv_timer_t *timer)
{
    struct build_work *work = timer->data;

    uv_timer_start(timer, on_deadline, (uint64_t)SECONDS_IN_MS(work->timeout_s), 0);
    work_advance(work);
}

static int64_t last_turn_of(struct core *core, const char *tenant)
{
    LIST_EACH (build, &core->builds, struct build, node) {
        if (text_equal(build->tenant, tenant))
            return build->last_turn;
    }
    return 0;
}

/*
 * One of the tenant that runs fewest, and then has the oldest last turn, so that nobody waits for
 * the whole of a busy tenant's queue. NULL if none may start.
 */
static struct build *next_in_turn(struct core *core)
{
    size_t fewest = BUILDS_RUNNING_PER_TENANT_MAX;
    struct build *best = NULL;

    if (core->stopping ||
        count_builds(core, NULL, BUILD_RUNNING, BUILD_RUNNING) == BUILDS_RUNNING_MAX)
        return NULL;
    LIST_EACH (build, &core->builds, struct build, node) {
        if (build->state != BUILD_WAITING)
            continue;

        size_t running = count_builds(core, build->tenant, BUILD_RUNNING, BUILD_RUNNING);
        if (running < fewest || (best && running == fewest && build->last_turn < best->last_turn)) {
            best = build;
            fewest = running;
        }
    }
    return best;
}

static void give_turns(struct core *core)
{
    for (struct build *build; (build = next_in_turn(core));) {
        int64_t turn = core_next_ordinal(core);

        LIST_EACH (other, &core->builds, struct build, node) {
            if (text_equal(other->tenant, build->tenant))
                other->last_turn = turn;
        }
        build->state = BUILD_RUNNING;
        uv_timer_start(&build->work->timer, on_turn, 0, 0);
    }
}

static void say_where(const struct build *build, struct error *error)
{
    const struct build_work *work = build->work;

    if (!work->is_announced || build->phase == BUILD_PHASE_PUBLISH)
        return;

    const struct recipe_stage *stage = &work->recipe->stages[work->stage];
    if (build->phase == BUILD_PHASE_STEP)
        error_wrap(error, "%.*s", QUOTED_STEP_MAX, stage->steps[work->step].text);
    else if (stage->origin != ORIGIN_ARCHIVE)
        error_wrap(error, "FROM %.*s", QUOTED_STEP_MAX, stage->from);
    if (build->line > 0)
        error_wrap(error, "%s %u", work->recipe->is_list ? "step" : "line", build->line);
}

static void end_as(struct build *build, enum build_state state)
{
    work_free(TAKE(build->work));
    build->state = state;
    build->finished_ms = clock_wall_ms();
    text_make_printable(build->failure.message);
    give_turns(build->core);
    if (state == BUILD_SUCCEEDED)
        build_log_say(build, "Built %s@sha256:%s", build->name, build->digest);
    else
        build_log_say(build, "Failed: %s", build->failure.message);
}

void build_end(struct build *build, const struct error *error)
{
    if (error) {
        build->failure = *error;
        say_where(build, &build->failure);
    }
    end_as(build, error ? BUILD_FAILED : BUILD_SUCCEEDED);
}

void build_cancel(struct build *build)
{
    if (build_has_ended(build))
        return;
    error_set(&build->failure, ERROR_CONFLICT, "the build was canceled");
    end_as(build, BUILD_CANCELED);
}

/* From now on it cannot be evicted under the build. */
static int hold_upload(struct build_work *work, const char *name, struct error *error)
{
    if (!name || json_object_get(work->uploads, name))
        return 0;

    json_t *entry = upload_get(work->build->tenant, name, work->directory);
    if (!entry)
        return FAIL(error, ERROR_NOT_FOUND, "there is no upload %s; send it first", name);
    work_locate(work, entry);
    json_object_set_new(work->uploads, name, entry);
    return admission_check_stored(work->core, work->build->tenant, error);
}

static int hold_uploads(struct build_work *work, struct error *error)
{
    if (directory_make(work->directory, 0700, error) < 0)
        return -1;
    for (size_t i = 0; i < work->recipe->stage_count; i++) {
        const struct recipe_stage *stage = &work->recipe->stages[i];

        if (stage->origin == ORIGIN_ARCHIVE && hold_upload(work, stage->from, error) < 0)
            return -1;
        for (size_t j = 0; j < stage->step_count; j++) {
            if (hold_upload(work, stage->steps[j].upload, error) < 0)
                return -1;
        }
    }
    return hold_upload(work, work->context, error);
}

static int choose_target(struct build_work *work, const char *target, struct error *error)
{
    size_t count = work->recipe->stage_count;
    int found = target ? work_find_stage(work, count, target, false) : (int)count - 1;

    if (found < 0)
        return FAIL(error, ERROR_INVALID, "there is no stage named '%s'", target);
    work->target = (size_t)found;
    return 0;
}

static int grant_secrets(struct build_work *work, const json_t *secrets, struct error *error)
{
    const char *tenant = work->build->tenant;

    work->grants = secrets_grant(work->core, tenant, secrets, work->placeholders, error);
    if (!work->grants)
        return -1;
    return secrets_check_policy(work->core, tenant, work->network_policy, error);
}

static char *copy_text(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

/* What needs a large sandbox to run in mostly needs one to be built in. */
static struct shape usual_builder_shape(struct shape sandbox)
{
    const struct shape usual = SHAPE_DEFAULT;

    return (struct shape){GREATER(sandbox.vcpu, usual.vcpu),
                          GREATER(sandbox.memory_mib, usual.memory_mib),
                          GREATER(sandbox.disk_mib, usual.disk_mib)};
}

static struct build_work *work_new(struct build *build, const struct build_request *request)
{
    struct build_work *work = NEW(struct build_work);
    const struct release_config *config = &request->config;
    char unique[ID_SIZE];

    id_generate(unique, BUILD_ID_PREFIX);
    *work = (struct build_work){
        .build = build,
        .core = build->core,
        .directory = xprintf(BUILDS_DIRECTORY "/%s", unique),
        .recipe = request->recipe,
        .context = copy_text(request->context),
        .ignores_cache = request->ignores_cache,
        .pulls_again = request->pulls_again,
        .starts_command = request->starts_command,
        .timeout_s = request->timeout_s ? request->timeout_s : BUILD_TIMEOUT_DEFAULT_S,
        .registries = json_deep_copy(request->registries),
        .network_policy = json_deep_copy(request->network_policy),
        .placeholders = json_object(),
        .builder_shape = shape_or(request->builder, usual_builder_shape(config->shape)),
        .config = *config,
        .uploads = json_object(),
        .templates = json_object(),
        .outcomes = json_object(),
    };
    work->config.user = copy_text(config->user);
    work->config.workdir = copy_text(config->workdir);
    work->config.start = json_deep_copy(config->start);
    work->config.ready = json_deep_copy(config->ready);
    uv_timer_init(work->core->loop, &work->timer);
    work->timer.data = work;
    return work;
}

static int check_request(struct core *core, const struct build_request *request,
                         struct error *error)
{
    struct release_draft draft = {request->tenant, request->name, request->tags};
    struct error unknown;

    if (!core->ready)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is starting or stopping");
    if (request->id && build_find(core, request->tenant, request->id, &unknown))
        return FAIL(error, ERROR_CONFLICT, "the build %s has been started already", request->id);
    if (count_builds(core, request->tenant, BUILD_WAITING, BUILD_RUNNING) == BUILDS_UNFINISHED_MAX)
        return FAIL(error, ERROR_BUSY, "%d builds are unfinished already", BUILDS_UNFINISHED_MAX);
    if (release_check_target(core, &draft, error) < 0)
        return -1;

    AUTO_JSON json_t *config = release_config_to_json(&request->config, error);
    return config ? 0 : -1;
}

struct build *build_start(struct core *core, const struct build_request *request,
                          struct error *error)
{
    if (check_request(core, request, error) < 0) {
        recipe_free(request->recipe);
        return NULL;
    }

    struct build *build = NEW(struct build);
    build->core = core;
    if (request->id)
        text_copy(build->id, sizeof(build->id), request->id);
    else
        id_generate(build->id, BUILD_ID_PREFIX);
    build->tenant = xstrdup(request->tenant);
    build->name = xstrdup(request->name);
    build->tags = json_array_size(request->tags) > 0 ? json_deep_copy(request->tags)
                                                     : json_pack("[s]", TAG_DEFAULT);
    build->shape = request->config.shape;
    build->ordinal = core_next_ordinal(core);
    build->last_turn = last_turn_of(core, build->tenant);
    build->created_ms = clock_wall_ms();
    build->log = build_log_new();
    build->work = work_new(build, request);
    list_init(&build->watchers);
    list_append(&core->builds, &build->node);

    if (choose_target(build->work, request->target, error) < 0 ||
        grant_secrets(build->work, request->secrets, error) < 0 ||
        hold_uploads(build->work, error) < 0) {
        work_free(build->work);
        build_free(build);
        return NULL;
    }
    forget_old_builds(core, build->tenant);
    give_turns(core);
    if (build->state == BUILD_WAITING)
        build_log_say(build, "Waiting for other builds to end");
    return build;
}

struct build *build_find(struct core *core, const char *tenant, const char *id, struct error *error)
{
    LIST_EACH (build, &core->builds, struct build, node) {
        if (text_equal(build->id, id) && text_equal(build->tenant, tenant))
            return build;
    }
    error_set(error, ERROR_NOT_FOUND, "there is no build %s", id);
    return NULL;
}

uint64_t builds_held_size(struct core *core, const char *tenant)
{
    uint64_t size = blobs_unfinished_size(core, tenant);

    LIST_EACH (build, &core->builds, struct build, node) {
        if (build->work && (!tenant || text_equal(build->tenant, tenant)))
            size += build->work->held_size;
    }
    return size;
}

int builds_open(struct error *error)
{
    if (tree_remove(BUILDS_DIRECTORY, error) < 0)
        return -1;
    return build_cache_open(error);
}

void builds_stop(struct core *core)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the server is stopping");
    LIST_EACH (build, &core->builds, struct build, node) {
        if (!build_has_ended(build))
            build_end(build, &error);
    }
}

void builds_release(struct core *core)
{
    LIST_EACH (build, &core->builds, struct build, node)
        build_free(build);
}
