#include "core/base.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/egress_parts.h"
#include "core/manifest.h"
#include "core/release.h"
#include "core/sandbox.h"

static struct base *base_new(struct core *core, const char *key, json_t *blueprint)
{
    struct base *base = NEW(struct base);
    struct blueprint read = blueprint_read(blueprint);

    base->core = core;
    base->blueprint = json_incref(blueprint);
    text_copy(base->key, sizeof(base->key), key);
    base->directory = xprintf(BASES_DIRECTORY "/%s", key);
    base->shape = read.shape;
    base->is_stock =
        !*read.template_tenant && shape_equal(read.shape, blueprint_config(blueprint).shape);
    base->tenants = json_object();
    list_init(&base->waiters);
    list_append(&core->bases, &base->node);
    return base;
}

static void base_free(struct base *base)
{
    list_remove(&base->node);
    json_decref(base->blueprint);
    json_decref(base->tenants);
    free(base->directory);
    free(base);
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
        base->size += file_usage(path);
    }
    return true;
}

/*
 * The manifest is written last, so a build that was cut short has none. Such a base, like any that
 * today's host would not have made, is never chosen again and goes once nothing needs it.
 */
static bool load(void *core, const char *directory)
{
    struct error error;
    AUTO_JSON json_t *blueprint = manifest_read(directory, BLUEPRINT_FORMAT, &error);
    struct base *base = base_new(core, basename(directory), blueprint);
    struct blueprint read = blueprint_read(blueprint);
    const struct release *release =
        release_find(core, read.template_tenant, read.template_name, read.template_digest);
    AUTO_JSON json_t *today = release ? blueprint_new(release, base->shape, base->key) : NULL;

    base->state = BASE_READY;
    json_object_set_new(base->tenants, read.template_tenant, json_true());
    if (measure(base) && json_equal(blueprint, today))
        base->release = release;
    return true;
}

int bases_load(struct core *core, struct error *error)
{
    if (directory_make(BASES_DIRECTORY, 0700, error) < 0)
        return -1;
    trees_remove_unless(BASES_DIRECTORY "/*", load, core);
    return 0;
}

bool pinned_is_in_use(struct core *core, const char *directory)
{
    LIST_EACH (release, &core->releases, struct release, node) {
        if (text_equal(release->image, directory))
            return true;
    }
    LIST_EACH (base, &core->bases, struct base, node) {
        if (blueprint_pins(base->blueprint, directory))
            return true;
    }
    LIST_EACH (saved, &core->states, struct saved, node) {
        if (blueprint_pins(saved->blueprint, directory))
            return true;
    }
    /* A gateway from before an upgrade still reads its roots from its own tools. */
    LIST_EACH (sandbox, &core->sandboxes, struct sandbox, node) {
        if (blueprint_pins(sandbox->record.blueprint, directory) ||
            egress_part_uses(sandbox->record.id, directory))
            return true;
    }
    return platform_uses(&core->platform, directory);
}

static bool is_pinned_for_use(void *core, const char *path)
{
    return pinned_is_in_use(core, path);
}

bool base_is_kept(const struct base *base)
{
    const struct release *release = base->release;

    return base->state == BASE_READY && release && release->tag_count > 0 &&
           shape_equal(base->shape, release->config.shape);
}

static void discard(struct base *base)
{
    struct error error;

    if (tree_remove(base->directory, &error) < 0)
        log_warning("%s", error.message);
    base_free(base);
}

static void evict(struct core *core)
{
    LIST_EACH (base, &core->bases, struct base, node) {
        if (base->users == 0 && (base->state != BASE_READY || !base->release))
            discard(base);
    }
    for (struct base *surplus; (surplus = bases_find_surplus(core));)
        discard(surplus);
    images_collect(core);
}

void bases_forget(struct core *core, const struct release *release)
{
    LIST_EACH (base, &core->bases, struct base, node) {
        if (base->release != release)
            continue;
        base->release = NULL;
        if (base->build && list_is_empty(&base->waiters))
            base_build_abandon(base->build);
    }
    if (!core->stopping)
        evict(core);
}

void bases_collect(struct core *core)
{
    evict(core);
    trees_remove_unless(PINNED_DIRECTORY "/*", is_pinned_for_use, core);
}

struct base *base_hold(struct base *base)
{
    if (base)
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

bool base_is_lost(const struct base *base, const json_t *blueprint)
{
    struct blueprint wanted = blueprint_read(blueprint);
    struct stat status;

    if (!base)
        return wanted.base[0];

    AUTO_FREE char *memory = xprintf("%s/" BASE_MEMORY, base->directory);
    return stat(memory, &status) < 0 || (size_t)status.st_size != MIB(wanted.shape.memory_mib);
}

static struct base *find_or_add(const struct release *release, struct shape shape)
{
    struct core *core = release->core;

    LIST_EACH (base, &core->bases, struct base, node) {
        if (base->release == release && shape_equal(base->shape, shape))
            return base;
    }

    uint8_t random[BASE_KEY_SIZE / 2];
    char key[BASE_KEY_SIZE];
    random_fill(random, sizeof(random));
    text_hex(key, span_of(random, sizeof(random)));

    AUTO_JSON json_t *blueprint = blueprint_new(release, shape, key);
    struct base *base = base_new(core, key, blueprint);
    base->release = release;
    return base;
}

struct base *base_get_for(const char *tenant, const struct release *release, struct shape shape)
{
    struct base *base = find_or_add(release, shape);

    json_object_set_new(base->tenants, tenant, json_true());
    return base_hold(base);
}

struct base *base_get(const struct release *release, struct shape shape)
{
    return base_get_for(release->tenant, release, shape);
}

static bool may_build(const struct base *base)
{
    const char *tenant = blueprint_read(base->blueprint).template_tenant;
    size_t building = 0;

    LIST_EACH (other, &base->core->bases, struct base, node) {
        if (other->state != BASE_BUILDING)
            continue;
        if (text_equal(blueprint_read(other->blueprint).template_tenant, tenant))
            return false;
        building++;
    }
    /* However slow tenants' ready checks are, a built-in template gets its turn. */
    return building < BASE_BUILDS_MAX || !*tenant;
}

static void start_builds(struct core *core)
{
    LIST_EACH (base, &core->bases, struct base, node) {
        if (base->state == BASE_MISSING && !list_is_empty(&base->waiters) && may_build(base)) {
            base->state = BASE_BUILDING;
            base->build = base_build_start(base_hold(base));
        }
    }
}

void base_wait(struct base *base, struct base_waiter *waiter)
{
    CHECK(base->state != BASE_READY);
    list_append(&base->waiters, &waiter->node);
    start_builds(base->core);
}

static void wake_waiters(struct base *base, const struct error *error)
{
    for (struct base_waiter *waiter;
         (waiter = LIST_FIRST(&base->waiters, struct base_waiter, node));) {
        list_remove(&waiter->node);
        waiter->on_done(waiter, error);
    }
}

void base_on_output(struct base *base, struct span bytes)
{
    /* A built-in template has no build, whose log would say why it does not start. */
    if (base->release && !*base->release->tenant)
        log_warning("%s: %.*s", base->release->name, (int)bytes.length, (const char *)bytes.data);
    LIST_EACH (waiter, &base->waiters, struct base_waiter, node) {
        if (waiter->on_output)
            waiter->on_output(waiter, bytes);
    }
}

void base_on_built(struct base *base, const struct error *error)
{
    struct core *core = base->core;

    base->build = NULL;
    base->state = error ? BASE_MISSING : BASE_READY;
    measure(base);
    wake_waiters(base, error);
    bases_yield_turn(base);
    base_release(base);
    start_builds(core);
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
