/* Templates: the read-only images that sandboxes start from. */
#pragma once

#include "base/crypto.h"
#include "base/json.h"
#include "core/core.h"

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
};

/* By name or alias; NULL if there is none. */
const struct template *template_find(struct core *core, const char *name);

/* Whether it reads as NAME, NAME:TAG, NAME@sha256:HEX or NAME@blake3:HEX. */
bool template_reference_is_valid(const char *reference);

struct snapshot_info {
    struct shape shape;
    const char *key;
    uint64_t size;
};

/* Visits the base snapshots that are ready for this template. */
void template_each_snapshot(struct core *core, const struct template *template,
                            void (*visit)(void *context, const struct snapshot_info *snapshot),
                            void *context);
