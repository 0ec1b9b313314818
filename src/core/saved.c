#include "core/saved.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/job.h"
#include "core/merged.h"

static struct saved *add(struct core *core, const char *id, const char *tenant, json_t *blueprint)
{
    struct saved *saved = NEW(struct saved);

    saved->core = core;
    text_copy(saved->id, sizeof(saved->id), id);
    text_copy(saved->tenant, sizeof(saved->tenant), tenant);
    saved->directory = xprintf(STATES_DIRECTORY "/%s", id);
    saved->blueprint = json_incref(blueprint);
    saved->base = base_find(core, blueprint_read(blueprint).base);
    list_append(&core->states, &saved->node);
    return saved_hold(saved);
}

static struct saved *find(struct core *core, const char *id)
{
    LIST_EACH (saved, &core->states, struct saved, node) {
        if (text_equal(saved->id, id))
            return saved;
    }
    return NULL;
}

struct saved *saved_get(struct core *core, const char *id, const char *tenant, json_t *blueprint)
{
    struct saved *saved = saved_hold(find(core, id));

    if (saved)
        return saved;
    saved = add(core, id, tenant, blueprint);
    saved->is_sealed = true;
    saved_measure(saved);
    return saved;
}

struct saved *saved_new(struct core *core, const char *tenant, json_t *blueprint, bool is_sealed)
{
    char id[ID_SIZE];

    id_generate(id, SAVED_ID_PREFIX);
    struct saved *saved = add(core, id, tenant, blueprint);
    saved->is_sealed = is_sealed;
    return saved;
}

struct saved *saved_hold(struct saved *saved)
{
    if (saved)
        saved->users++;
    return saved;
}

static int remove_files(void *context, struct error *error)
{
    const struct saved *saved = context;

    merged_forget(saved);
    return tree_remove(saved->directory, error);
}

static void on_removed(void *context, const struct error *error)
{
    struct saved *saved = context;

    if (error)
        log_warning("%s", error->message);
    json_decref(saved->blueprint);
    base_release(saved->base);
    free(saved->directory);
    free(saved);
}

void saved_release(struct saved *saved)
{
    if (!saved || --saved->users > 0)
        return;
    list_remove(&saved->node);
    /* A server that has closed lets go of states which its records still name. */
    if (saved->core->closed)
        on_removed(saved, NULL);
    else
        job_start(saved->core, remove_files, on_removed, saved);
}

void saved_measure(struct saved *saved)
{
    static const char *const files[] = {SAVED_DISK, SAVED_DEVICES, SAVED_DELTA};

    saved->size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_FREE char *path = xprintf("%s/%s", saved->directory, files[i]);

        saved->size += file_usage(path);
    }
}

int saved_check_host(const struct saved *saved, struct error *error)
{
    const char *base = blueprint_read(saved->blueprint).base;

    if (blueprint_check_host(saved->core, saved->blueprint, error) < 0)
        return -1;
    if (!base_is_lost(saved->base, saved->blueprint))
        return 0;
    error_set(error, ERROR_PRECONDITION,
              "the saved state is damaged: its base, " BASES_DIRECTORY "/%s, is gone or cut short",
              base);
    error_add_detail(error, "reason", "state_damaged");
    return -1;
}

static bool is_named(void *core, const char *directory)
{
    return find(core, basename(directory));
}

int states_collect(struct core *core, struct error *error)
{
    if (directory_make(STATES_DIRECTORY, 0700, error) < 0 || merged_reset(error) < 0)
        return -1;
    trees_remove_unless(STATES_DIRECTORY "/*", is_named, core);
    return file_sync(".", error);
}
