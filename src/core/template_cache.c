/* The built-in templates, as airlock-prepare leaves them in the cache. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "core/manifest.h"
#include "core/pool.h"
#include "core/template.h"

static int gather(struct core *core, const char *directory, struct error *error)
{
    AUTO_JSON json_t *manifest = manifest_read(directory, CACHE_FORMAT, error);
    AUTO_FREE char *image = xprintf("%s/" IMAGE_FILE, directory);
    struct release_config stated = release_config_read(manifest);
    struct release_record record = {.tenant = "", .build_id = ""};
    const char *description;
    json_int_t built_at;
    json_error_t problem;
    struct stat status;

    if (!manifest)
        return -1;
    if (json_unpack_ex(manifest, &problem, 0, "{ss ss ss sI ss so}", "name", &record.template_name,
                       "description", &description, "digest", &record.digest, "built_at", &built_at,
                       "user", &stated.user, "env", &stated.env) < 0)
        return FAIL(error, ERROR_PRECONDITION, "the manifest in %s: %s", directory, problem.text);
    if (stat(image, &status) < 0)
        return FAIL_ERRNO(error, "cannot find %s", image);

    AUTO_JSON json_t *config = release_config_to_json(&stated, error);
    if (!config)
        return FAIL_WRAP(error, "the manifest in %s", directory);

    AUTO_FREE struct bundle *files = NEW(struct bundle);
    if (bundle_add(files, IMAGE_FILE, image, error) < 0)
        return -1;
    bundle_seal(files, "image");

    AUTO_JSON json_t *layers =
        json_pack("[o]", release_layer_to_json(record.digest, 0, (uint64_t)status.st_size));
    record.image = files->directory;
    record.layers = layers;
    record.config = config;
    record.created_ms = SECONDS_IN_MS(built_at);

    struct release *release = release_new(core, &record);
    template_add_release(release);
    template_point_tag(release, TAG_DEFAULT, record.created_ms);
    release->template->description = xstrdup(description);
    release->template->files = TAKE(files);
    return 0;
}

/* Its image is pinned only when it is first booted, so builds read the file in the cache. */
static int gather_interpreter(struct core *core, const char *directory, struct error *error)
{
    AUTO_FREE char *image = xprintf("%s/" IMAGE_FILE, directory);
    AUTO_CLOSE int fd = open(image, O_PATH | O_CLOEXEC);

    if (fd < 0)
        return FAIL_ERRNO(error, "cannot open %s", image);
    if (gather(core, directory, error) < 0)
        return -1;

    struct release *release = template_resolve(core, "", TEMPLATE_INTERPRETER, error);
    if (!release)
        return -1;
    core->cached_interpreter = fd_take(&fd);
    free(release->image_path);
    release->image_path = xprintf("/proc/self/fd/%d", core->cached_interpreter);
    release->layers[0].path = release->image_path;
    return 0;
}

int templates_gather(struct core *core, const char *cache, struct error *error)
{
    AUTO_FREE char *templates = xprintf("%s/" CACHE_TEMPLATES, cache);
    AUTO_FREE char *base = xprintf("%s/" TEMPLATE_BASE, templates);
    AUTO_FREE char *interpreter = xprintf("%s/" TEMPLATE_INTERPRETER, templates);

    if (gather(core, base, error) < 0)
        return -1;
    if (access(interpreter, F_OK) == 0)
        return gather_interpreter(core, interpreter, error);

    core->cached_templates = open(templates, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (core->cached_templates < 0)
        return FAIL_ERRNO(error, "cannot open %s", templates);
    return preparer_start(&core->preparer, cache, error);
}

int templates_gather_prepared(struct core *core, struct error *error)
{
    AUTO_FREE char *directory =
        xprintf("/proc/self/fd/%d/" TEMPLATE_INTERPRETER, core->cached_templates);

    if (core->cached_templates < 0 || access(directory, F_OK) < 0)
        return 0;
    if (gather_interpreter(core, directory, error) < 0)
        return -1;
    fd_close(&core->cached_templates);
    preparer_release(&core->preparer);
    pools_follow_tags(core);
    return 0;
}

int template_provide(struct core *core, const char *reference, struct error *error)
{
    if (!template_reference_is_interpreter(reference))
        return 0;
    if (templates_gather_prepared(core, error) < 0)
        return -1;
    if (core->cached_templates < 0)
        return 0;
    if (preparer_ask(&core->preparer, error) < 0)
        return FAIL_WRAP(error, "cannot prepare the template '" TEMPLATE_INTERPRETER "'");
    return FAIL(error, ERROR_UNAVAILABLE,
                "the template '" TEMPLATE_INTERPRETER "' is being prepared, which takes a few "
                "minutes; try again");
}
