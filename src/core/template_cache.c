/* The built-in templates, as airlock-prepare leaves them in the cache. */
#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "core/manifest.h"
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

int templates_gather(struct core *core, const char *cache, struct error *error)
{
    AUTO_FREE char *directory = xprintf("%s/" CACHE_TEMPLATES "/" TEMPLATE_BASE, cache);

    return gather(core, directory, error);
}
