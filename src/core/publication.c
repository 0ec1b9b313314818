/* Makes a release of a finished build: write its image, build its base, move its tags. */
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/base.h"
#include "core/job.h"
#include "core/template.h"

/* Part of every digest. It rises if the same layers and configuration come to mean another thing.
 */
#define DIGEST_VERSION "airlock release 1\n"

struct publication {
    const struct publication_handler *handler; /* NULL once cancelled */
    void *owner;
    struct release *release;
    json_t *tags;
    char *build_id;

    struct image_index index;
    struct layer_source sources[IMAGE_LAYERS_MAX];
    bool is_writing;

    struct base *base;
    struct base_waiter waiter;
};

static void close_sources(struct publication *publication)
{
    for (uint32_t i = 0; i < publication->index.count; i++)
        fd_close(&publication->sources[i].fd);
}

static void publication_free(struct publication *publication)
{
    close_sources(publication);
    list_remove(&publication->waiter.node);
    release_drop(publication->release);
    base_release(publication->base);
    json_decref(publication->tags);
    free(publication->build_id);
    free(publication);
}

void publication_cancel(struct publication *publication)
{
    publication->handler = NULL;
    if (!publication->is_writing)
        publication_free(publication);
}

static void finish(struct publication *publication, const struct error *error)
{
    struct error failure;

    if (!error && template_publish(publication->release, publication->build_id, publication->tags,
                                   &failure) < 0)
        error = &failure;
    publication->handler->on_done(publication->owner, error ? NULL : publication->release, error);
    publication_free(publication);
}

static void on_base_done(struct base_waiter *waiter, const struct error *error)
{
    finish(CONTAINER_OF(waiter, struct publication, waiter), error);
}

static void on_base_output(struct base_waiter *waiter, struct span bytes)
{
    const struct publication *publication = CONTAINER_OF(waiter, struct publication, waiter);

    publication->handler->on_output(publication->owner, bytes);
}

static int write_image(void *context, struct error *error)
{
    const struct publication *publication = context;

    return image_write(publication->release->image, &publication->index, publication->sources,
                       error);
}

static void on_written(void *context, const struct error *error)
{
    struct publication *publication = context;
    const struct release *release = publication->release;
    struct error refusal;

    publication->is_writing = false;
    close_sources(publication);
    if (!publication->handler) {
        publication_free(publication);
        return;
    }
    if (!error && release->core->stopping) {
        error_set(&refusal, ERROR_UNAVAILABLE, "the server is stopping");
        error = &refusal;
    }
    if (error) {
        finish(publication, error);
        return;
    }

    struct base *base = publication->base = base_get(release, release->config.shape);
    struct quota wanted = quota_of_shape(base->shape, 1);
    wanted.sandboxes = 0;
    if (base->state == BASE_READY)
        finish(publication, NULL);
    else if (admission_check_for_base(base, release->tenant, wanted, &refusal) < 0)
        finish(publication, &refusal);
    else
        base_wait(base, &publication->waiter);
}

static int open_layers(struct publication *publication, const struct release_draft *draft,
                       struct error *error)
{
    if (draft->layer_count == 0)
        return FAIL(error, ERROR_INVALID, "the image is empty: it needs at least one layer");
    for (size_t i = 0; i < draft->layer_count; i++) {
        const struct layer *layer = &draft->layers[i];

        if (image_index_add(&publication->index, layer->size, error) < 0)
            return -1;
        publication->sources[i] =
            (struct layer_source){open(layer->path, O_RDONLY | O_CLOEXEC), layer->offset};
        if (publication->sources[i].fd < 0)
            return FAIL_ERRNO(error, "cannot open %s", layer->path);
    }
    return 0;
}

static int check_room(struct core *core, const struct release_record *record, uint64_t image_size,
                      struct error *error)
{
    struct quota wanted = {.disk_mib = (image_size + MIB(1) - 1) / MIB(1)};
    size_t count = 0;

    LIST_EACH (release, &core->releases, struct release, node)
        count += text_equal(release->tenant, record->tenant);
    if (count >= RELEASES_PER_TENANT_MAX)
        return FAIL(error, ERROR_QUOTA, "a tenant has at most %d releases; delete some",
                    RELEASES_PER_TENANT_MAX);
    return image_find(core, record->image) ? 0
                                           : admission_check(core, record->tenant, wanted, error);
}

/* Holds the release that the draft describes, which may exist already. */
static struct release *get_release(struct core *core, const struct release_draft *draft,
                                   const struct image_index *index, struct error *error)
{
    AUTO_JSON json_t *config = release_config_to_json(&draft->config, error);
    AUTO_JSON json_t *layers = json_array();
    AUTO_BUFFER struct buffer identity = {0};
    char digest[SHA256_HEX_SIZE];

    if (!config)
        return NULL;
    buffer_printf(&identity, DIGEST_VERSION);
    for (uint32_t i = 0; i < index->count; i++) {
        const struct layer *layer = &draft->layers[i];

        buffer_printf(&identity, "%s\n", layer->digest);
        json_array_append_new(
            layers, release_layer_to_json(layer->digest, index->layers[i].offset, layer->size));
    }
    sha256_hex(digest, buffer_span(&identity));

    AUTO_FREE char *image = image_directory(draft->tenant, digest);
    AUTO_FREE char *config_text = json_dumps(config, JSON_COMPACT | JSON_SORT_KEYS);
    CHECK(config_text);
    buffer_append_span(&identity, span_of_text(config_text));
    sha256_hex(digest, buffer_span(&identity));

    struct release *existing = release_find(core, draft->tenant, draft->name, digest);
    if (existing)
        return release_hold(existing);

    struct release_record record = {draft->tenant, draft->name, digest, "",
                                    image,         layers,      config, clock_wall_ms()};
    if (check_room(core, &record, image_index_size(index), error) < 0)
        return NULL;
    return release_new(core, &record);
}

static json_t *tags_of(const struct release_draft *draft)
{
    return json_array_size(draft->tags) ? json_copy(draft->tags) : json_pack("[s]", TAG_DEFAULT);
}

int release_check_target(struct core *core, const struct release_draft *draft, struct error *error)
{
    AUTO_JSON json_t *tags = tags_of(draft);

    if (core->stopping)
        return FAIL(error, ERROR_UNAVAILABLE, "the server is stopping");
    if (template_check_name(draft->name, error) < 0)
        return -1;
    return template_check_new_tags(core, draft->tenant, draft->name, tags, error);
}

struct publication *release_publish(struct core *core, const struct release_draft *draft,
                                    const struct publication_handler *handler, void *owner,
                                    struct error *error)
{
    struct publication *publication = NEW(struct publication);

    publication->handler = handler;
    publication->owner = owner;
    publication->tags = tags_of(draft);
    publication->build_id = xstrdup(draft->build_id ? draft->build_id : "");
    publication->waiter =
        (struct base_waiter){.on_done = on_base_done, .on_output = on_base_output};
    list_init(&publication->waiter.node);
    if (release_check_target(core, draft, error) == 0 &&
        open_layers(publication, draft, error) == 0)
        publication->release = get_release(core, draft, &publication->index, error);
    if (!publication->release) {
        publication_free(publication);
        return NULL;
    }
    publication->is_writing = true;
    job_start_for(core, publication->release->tenant, write_image, on_written, publication);
    return publication;
}
