#include "core/release.h"

#include "base/memory.h"
#include "base/text.h"
#include "core/base.h"

static void read_layers(struct release *release, const json_t *layers)
{
    release->layer_count = json_array_size(layers);
    release->layers = xzalloc(GREATER(release->layer_count, 1) * sizeof(struct layer));
    for (size_t i = 0; i < release->layer_count; i++) {
        struct layer *layer = &release->layers[i];
        const char *digest = "";
        json_int_t offset = 0;
        json_int_t size = 0;

        json_unpack(json_array_get(layers, i), "{ss sI sI}", "digest", &digest, "offset", &offset,
                    "size", &size);
        *layer = (struct layer){release->image_path, (uint64_t)offset, (uint64_t)size};
        text_copy(layer->digest, sizeof(layer->digest), digest);
        release->image_size = layer->offset + layer->size;
    }
}

json_t *release_layer_to_json(const char *digest, uint64_t offset, uint64_t size)
{
    return json_pack("{ss sI sI}", "digest", digest, "offset", (json_int_t)offset, "size",
                     (json_int_t)size);
}

struct release *release_new(struct core *core, const struct release_record *record)
{
    struct release *release = NEW(struct release);

    release->core = core;
    release->tenant = xstrdup(record->tenant);
    release->name = xstrdup(record->template_name);
    text_copy(release->digest, sizeof(release->digest), record->digest);
    release->build_id = xstrdup(record->build_id);
    release->created_ms = record->created_ms;
    release->config_json = json_incref(record->config);
    release->config = release_config_read(record->config);
    release->image = xstrdup(record->image);
    release->image_path = xprintf("%s/" IMAGE_FILE, record->image);
    read_layers(release, record->layers);
    if (*release->tenant)
        image_get(core, release->image, release->image_size)->releases++;
    list_append(&core->releases, &release->node);
    return release_hold(release);
}

struct release *release_find(struct core *core, const char *tenant, const char *name,
                             const char *digest)
{
    LIST_EACH (release, &core->releases, struct release, node) {
        if (text_equal(release->digest, digest) && text_equal(release->tenant, tenant) &&
            text_equal(release->name, name))
            return release;
    }
    return NULL;
}

int release_store(const struct release *release, const char *build_id, struct error *error)
{
    AUTO_JSON json_t *layers = json_array();

    for (size_t i = 0; i < release->layer_count; i++) {
        const struct layer *layer = &release->layers[i];

        json_array_append_new(layers,
                              release_layer_to_json(layer->digest, layer->offset, layer->size));
    }
    return store_put_release(
        release->core->store,
        &(struct release_record){release->tenant, release->name, release->digest, build_id,
                                 release->image, layers, release->config_json, release->created_ms},
        error);
}

struct release *release_hold(struct release *release)
{
    if (release)
        release->users++;
    return release;
}

void release_drop(struct release *release)
{
    if (!release || --release->users > 0)
        return;
    list_remove(&release->node);
    if (*release->tenant)
        image_find(release->core, release->image)->releases--;
    bases_forget(release->core, release);
    free(release->tenant);
    free(release->name);
    free(release->build_id);
    json_decref(release->config_json);
    free(release->image);
    free(release->image_path);
    free(release->layers);
    free(release);
}
