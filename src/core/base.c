#include "core/base.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/authority.h"
#include "core/egress_parts.h"
#include "core/manifest.h"
#include "core/template.h"
#include "proto/link.h"

#define STAT_BLOCK_SIZE 512

static json_t *describe(struct core *core, const struct template *template, struct shape shape)
{
    const struct platform *platform = &core->platform;
    const struct rate_limits *rates = &core->config.rates;
    char authority[SHA256_HEX_SIZE];

    sha256_hex(authority, span_of_text(authority_root_pem(core)));
    // clang-format off
    return json_pack(
        "{si si ss ss ss ss ss si ss ss ss s{si si si} s[iii] s[sss]}",
        "format", BASE_FORMAT,
        "machine", MACHINE_VERSION,
        "runtime", core_runtime_name(core),
        "runtime_version", platform->choice.installation.version,
        "isolation", core_isolation_name(core),
        "cpu", platform->cpu,
        "kernel", platform->kernel_release,
        "agent_protocol", GUEST_PROTOCOL_VERSION,
        "authority", authority,
        "template", template->name,
        "template_digest", template->digest,
        "shape", "vcpu", shape.vcpu, "memory_mib", shape.memory_mib, "disk_mib", shape.disk_mib,
        "rate_limits", rates->disk_mib, rates->disk_operations, rates->network_mib,
        "pinned", platform->vmm.directory, platform->boot.directory, template->files.directory);
    // clang-format on
}

static void key_of(const json_t *manifest, char key[BASE_KEY_SIZE])
{
    AUTO_FREE char *text = json_dumps(manifest, JSON_COMPACT | JSON_SORT_KEYS);
    char digest[SHA256_HEX_SIZE];

    CHECK(text);
    sha256_hex(digest, span_of_text(text));
    text_copy(key, BASE_KEY_SIZE, digest);
}

static struct base *base_new(struct core *core, json_t *manifest, const struct template *template,
                             struct shape shape)
{
    struct base *base = NEW(struct base);

    base->core = core;
    base->manifest = json_incref(manifest);
    key_of(manifest, base->key);
    base->directory = xprintf(BASES_DIRECTORY "/%s", base->key);
    base->template = template;
    base->shape = shape;
    list_init(&base->waiters);
    list_append(&core->bases, &base->node);
    return base;
}

static void base_free(struct base *base)
{
    list_remove(&base->node);
    json_decref(base->manifest);
    free(base->directory);
    free(base);
}

static void remove_or_log(const char *path)
{
    struct error error;

    if (tree_remove(path, &error) < 0)
        log_warning("%s", error.message);
}

/* Returns whether its files are all there. */
static bool measure(struct base *base)
{
    static const char *const files[] = {BASE_MEMORY, BASE_DISK, BASE_STATE};
    const size_t least[] = {MIB(base->shape.memory_mib), MIB(base->shape.disk_mib), 1};

    base->size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_FREE char *path = xprintf("%s/%s", base->directory, files[i]);
        struct stat status;

        if (stat(path, &status) < 0 || (size_t)status.st_size < least[i])
            return false;
        base->size += (uint64_t)status.st_blocks * STAT_BLOCK_SIZE;
    }
    return true;
}

/* The manifest is written last, so a build that was cut short has none. */
static bool load(struct core *core, const char *directory)
{
    struct error error;
    AUTO_JSON json_t *manifest = manifest_read(directory, BASE_FORMAT, &error);
    struct shape shape;
    const char *name;

    if (!manifest ||
        json_unpack(manifest, "{s:s, s:{s:i, s:i, s:i}}", "template", &name, "shape", "vcpu",
                    &shape.vcpu, "memory_mib", &shape.memory_mib, "disk_mib", &shape.disk_mib) < 0)
        return false;

    const struct template *template = template_find(core, name);
    AUTO_JSON json_t *today = template ? describe(core, template, shape) : NULL;
    struct base *base =
        base_new(core, manifest, json_equal(manifest, today) ? template : NULL, shape);
    base->state = BASE_READY;
    if (text_equal(base->directory, directory) && measure(base))
        return true;
    base_free(base);
    return false;
}

static void remove_unless(struct core *core, const char *pattern,
                          bool (*keep)(struct core *core, const char *path))
{
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!keep(core, found.gl_pathv[i]))
            remove_or_log(found.gl_pathv[i]);
    }
    globfree(&found);
}

int bases_load(struct core *core, struct error *error)
{
    if (directory_make(BASES_DIRECTORY, 0700, error) < 0)
        return -1;
    remove_unless(core, BASES_DIRECTORY "/*", load);
    return 0;
}

/* A gateway from before an upgrade still reads its roots from its own tools. */
static bool is_used_by_gateway(struct core *core, const char *path)
{
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        if (egress_part_uses(sandbox, path))
            return true;
    }
    return false;
}

static bool is_pinned_for_use(struct core *core, const char *path)
{
    size_t index;
    json_t *pinned;

    LIST_EACH (base, &core->bases, struct base, node) {
        json_array_foreach (json_object_get(base->manifest, "pinned"), index, pinned) {
            if (json_is_string(pinned) && text_equal(json_string_value(pinned), path))
                return true;
        }
    }
    LIST_EACH (template, &core->templates, struct template, node) {
        if (text_equal(template->files.directory, path))
            return true;
    }
    return platform_uses(&core->platform, path) || is_used_by_gateway(core, path);
}

static bool is_cached(const struct base *base)
{
    return base->users == 0 && base->state == BASE_READY && base->template;
}

static void evict(struct core *core)
{
    size_t cached = 0;

    LIST_EACH (base, &core->bases, struct base, node)
        cached += is_cached(base);
    LIST_EACH (base, &core->bases, struct base, node) {
        if (base->users > 0 || (is_cached(base) && cached-- <= UNUSED_BASES_MAX))
            continue;
        remove_or_log(base->directory);
        base_free(base);
    }
}

void bases_collect(struct core *core)
{
    evict(core);
    remove_unless(core, PINNED_DIRECTORY "/*", is_pinned_for_use);
}

struct base *base_hold(struct base *base)
{
    base->users++;
    return base;
}

void base_release(struct base *base)
{
    /* A server that stops lets go of bases which its sandboxes still need. */
    if (!base || --base->users > 0 || base->core->stopping)
        return;
    list_remove(&base->node);
    list_append(&base->core->bases, &base->node);
    evict(base->core);
}

struct base *base_find(struct core *core, const char *key)
{
    LIST_EACH (base, &core->bases, struct base, node) {
        if (text_equal(base->key, key))
            return base_hold(base);
    }
    return NULL;
}

struct base *base_get(struct core *core, const struct template *template, struct shape shape)
{
    LIST_EACH (base, &core->bases, struct base, node) {
        if (base->template == template && memcmp(&base->shape, &shape, sizeof(shape)) == 0)
            return base_hold(base);
    }

    AUTO_JSON json_t *manifest = describe(core, template, shape);
    return base_hold(base_new(core, manifest, template, shape));
}

static void start_next_build(struct core *core)
{
    struct base *next = NULL;

    LIST_EACH (base, &core->bases, struct base, node) {
        if (base->state == BASE_BUILDING)
            return;
        if (!next && !list_is_empty(&base->waiters))
            next = base;
    }
    if (next) {
        next->state = BASE_BUILDING;
        next->build = base_build_start(base_hold(next));
    }
}

void base_wait(struct base *base, struct base_waiter *waiter)
{
    CHECK(base->state != BASE_READY && base->template);
    list_append(&base->waiters, &waiter->node);
    start_next_build(base->core);
}

static void wake_waiters(struct base *base, const struct error *error)
{
    for (struct base_waiter *waiter;
         (waiter = LIST_FIRST(&base->waiters, struct base_waiter, node));) {
        list_remove(&waiter->node);
        waiter->on_done(waiter, error);
    }
}

void base_on_built(struct base *base, const struct error *error)
{
    struct core *core = base->core;

    base->build = NULL;
    base->state = error ? BASE_MISSING : BASE_READY;
    measure(base);
    wake_waiters(base, error);
    base_release(base);
    start_next_build(core);
}

void bases_stop(struct core *core)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the server stopped before the template had booted");
    LIST_EACH (base, &core->bases, struct base, node) {
        wake_waiters(base, &error);
        if (base->build)
            base_build_abandon(base->build);
    }
}

void bases_release(struct core *core)
{
    LIST_EACH (base, &core->bases, struct base, node)
        base_free(base);
}
