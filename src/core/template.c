#include "core/template.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/base.h"
#include "core/manifest.h"

#define BASE_ALIAS "seed"
#define DEFAULT_TAG "latest"
#define NAME_LENGTH_MAX 255
#define TAG_LENGTH_MAX 128
#define DIGEST_DIGITS_MIN 12
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static int read_template(struct template *template, const char *directory, struct error *error)
{
    AUTO_JSON json_t *manifest = manifest_read(directory, CACHE_FORMAT, error);
    AUTO_FREE char *image = xprintf("%s/" TEMPLATE_IMAGE_FILE, directory);
    const char *name;
    const char *description;
    const char *digest;
    const char *user;
    json_int_t built_at;
    json_t *env;
    json_error_t problem;
    struct stat status;

    if (!manifest)
        return -1;
    if (json_unpack_ex(manifest, &problem, 0, "{s:s, s:s, s:s, s:s, s:I, s:o}", "name", &name,
                       "description", &description, "digest", &digest, "user", &user, "built_at",
                       &built_at, "env", &env) < 0)
        return FAIL(error, ERROR_PRECONDITION, "the manifest in %s: %s", directory, problem.text);
    if (stat(image, &status) < 0)
        return FAIL_ERRNO(error, "cannot find %s", image);
    if (bundle_add(&template->files, TEMPLATE_IMAGE_FILE, image, error) < 0)
        return -1;
    bundle_seal(&template->files, "image");

    template->name = xstrdup(name);
    template->description = xstrdup(description);
    text_copy(template->digest, sizeof(template->digest), digest);
    template->user = xstrdup(user);
    template->env = json_incref(env);
    template->built_ms = SECONDS_IN_MS(built_at);
    template->image_size = (uint64_t)status.st_size;
    return 0;
}

int templates_gather(struct core *core, const char *cache, struct error *error)
{
    AUTO_FREE char *directory = xprintf("%s/" CACHE_TEMPLATES "/" TEMPLATE_BASE, cache);
    struct template *template = NEW(struct template);

    list_append(&core->templates, &template->node);
    return read_template(template, directory, error);
}

void templates_release(struct core *core)
{
    LIST_EACH (template, &core->templates, struct template, node) {
        list_remove(&template->node);
        free(template->name);
        free(template->description);
        free(template->user);
        json_decref(template->env);
        bundle_release(&template->files);
        free(template);
    }
}

const struct template *template_find(struct core *core, const char *name)
{
    LIST_EACH (template, &core->templates, struct template, node) {
        if (text_equal(template->name, text_equal(name, BASE_ALIAS) ? TEMPLATE_BASE : name))
            return template;
    }
    return NULL;
}

static bool consists_of(const char *text, const char *characters, size_t least, size_t most)
{
    size_t length = strspn(text, characters);

    return text[length] == '\0' && length >= least && length <= most;
}

static bool is_release(const char *suffix)
{
    const char *tag = text_after(suffix, ":");
    const char *sha256 = text_after(suffix, "@sha256:");
    const char *digits = sha256 ? sha256 : text_after(suffix, "@blake3:");

    if (tag)
        return consists_of(tag, NAME_CHARACTERS, 1, TAG_LENGTH_MAX) && !strchr(".-", tag[0]);
    return digits &&
           consists_of(digits, "0123456789abcdef", DIGEST_DIGITS_MIN, SHA256_HEX_SIZE - 1);
}

bool template_reference_is_valid(const char *reference)
{
    size_t length = strspn(reference, NAME_CHARACTERS);
    bool is_dots = length <= 2 && strspn(reference, ".") == length;

    return !is_dots && length <= NAME_LENGTH_MAX &&
           (reference[length] == '\0' || is_release(reference + length));
}

const struct template *template_resolve(struct core *core, const char *reference,
                                        struct error *error)
{
    AUTO_FREE char *name = xstrndup(reference, strcspn(reference, ":@"));
    const struct template *template = template_find(core, name);
    const char *release = reference + strlen(name);
    const char *digits = text_after(release, "@sha256:");

    if (!template) {
        error_set(error, ERROR_NOT_FOUND, "there is no template '%s'", name);
        return NULL;
    }
    if (release[0] == '\0' || text_equal(release, ":" DEFAULT_TAG) ||
        (digits && text_after(template->digest, digits)))
        return template;
    error_set(error, ERROR_PRECONDITION, "the template '%s' has no release '%s'", name,
              release + 1);
    error_add_detail(error, "reason", "template_release_not_found");
    return NULL;
}

void template_each_snapshot(struct core *core, const struct template *template,
                            void (*visit)(void *context, const struct snapshot_info *snapshot),
                            void *context)
{
    LIST_EACH (base, &core->bases, struct base, node) {
        if (base->template == template && base->state == BASE_READY)
            visit(context, &(struct snapshot_info){base->shape, base->key, base->size});
    }
}
