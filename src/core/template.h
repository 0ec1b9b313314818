/* Templates: the read-only images that sandboxes start from. */
#pragma once

#include "base/crypto.h"
#include "base/json.h"
#include "core/bundle.h"
#include "core/core.h"

#define TEMPLATE_BASE "base"
#define TEMPLATE_IMAGE_FILE "image.erofs"

struct template
{
    struct list node; /* in core->templates, by name */
    char *name;
    char *description;
    char digest[SHA256_HEX_SIZE];
    char *user;
    json_t *env;
    int64_t built_ms;
    uint64_t image_size;
    struct bundle files;
};

/* Reads the built-in templates from the cache, and opens their images for bundle_pin. */
int templates_gather(struct core *core, const char *cache, struct error *error);
void templates_release(struct core *core);

/* By name or alias; NULL if there is none. */
const struct template *template_find(struct core *core, const char *name);

/* Whether it reads as NAME, NAME:TAG, NAME@sha256:HEX or NAME@blake3:HEX. */
bool template_reference_is_valid(const char *reference);
/* Fails with ERROR_NOT_FOUND, or with ERROR_PRECONDITION if the tag or digest matches nothing. */
const struct template *template_resolve(struct core *core, const char *reference,
                                        struct error *error);

struct snapshot_info {
    struct shape shape;
    const char *key;
    uint64_t size;
};

/* Visits the base snapshots that are ready for this template. */
void template_each_snapshot(struct core *core, const struct template *template,
                            void (*visit)(void *context, const struct snapshot_info *snapshot),
                            void *context);
