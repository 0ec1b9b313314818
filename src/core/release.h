/*
 * A release is an image and its configuration. It never changes, and is addressed by a digest of
 * both. Sandboxes need only their blueprints, so a release can be deleted under them.
 */
#pragma once

#include "core/image.h"
#include "core/release_config.h"
#include "store/releases.h"

#define RELEASES_PER_TENANT_MAX 1000

struct release {
    struct list node; /* in core->releases, oldest first */
    struct core *core;
    size_t users;
    struct template *template; /* NULL until it is published, and once it is deleted */
    size_t tag_count;

    char *tenant; /* "" if it is built in */
    char *name;   /* of its template */
    char digest[SHA256_HEX_SIZE];
    char *build_id; /* of the last build that led to it, or "" */
    int64_t created_ms;

    json_t *config_json;
    struct release_config config;
    char *image; /* its pinned directory */
    char *image_path;
    uint64_t image_size;
    struct layer *layers; /* lowest first; all lie in `image_path` */
    size_t layer_count;
};

/* Whoever keeps a release from template_resolve beyond this turn of the loop holds it. Its layers
 * then stay readable, even if it is deleted. Both are harmless on NULL. */
struct release *release_hold(struct release *release);
void release_drop(struct release *release);

/* The caller holds the result. It is in no template yet. */
struct release *release_new(struct core *core, const struct release_record *record);
/* An item of a record's `layers`. */
json_t *release_layer_to_json(const char *digest, uint64_t offset, uint64_t size);
/* By its whole digest, even if it is in no template. NULL if there is none. */
struct release *release_find(struct core *core, const char *tenant, const char *name,
                             const char *digest);
int release_store(const struct release *release, const char *build_id, struct error *error);

/* publication.c: how a finished build becomes a release. */

struct release_draft {
    const char *tenant;
    const char *name;
    json_t *tags; /* an array of those to move to it; NULL or empty for TAG_DEFAULT */
    const char *build_id;
    const struct layer *layers; /* lowest first; 1 to IMAGE_LAYERS_MAX */
    size_t layer_count;
    struct release_config config;
};

struct publication;

/* Both are called from the loop, never from inside the functions below. */
struct publication_handler {
    /* What the start command and the ready check print: a guest's bytes, in any amount. */
    void (*on_output)(void *owner, struct span bytes);
    /* The last call. One of `release` and `error` is NULL. After an error no tag has moved. */
    void (*on_done)(void *owner, struct release *release, const struct error *error);
};

/* For refusing a build before it starts. Of the draft it reads `tenant`, `name` and `tags`. */
int release_check_target(struct core *core, const struct release_draft *draft, struct error *error);

/*
 * Writes the image, boots it, passes the ready check and saves the base. Only then does it record
 * the release and move the tags. A release that exists, with its base, costs no copy and no VM.
 * Nothing of `draft` is needed after the call, not even the names of the layers' files.
 */
struct publication *release_publish(struct core *core, const struct release_draft *draft,
                                    const struct publication_handler *handler, void *owner,
                                    struct error *error);
/* No call to the handler follows. Allowed inside on_output. */
void publication_cancel(struct publication *publication);
