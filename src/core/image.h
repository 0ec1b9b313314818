/*
 * The images of tenants' releases, under pinned/. An image is a stack of EROFS layers in one file
 * (proto/image_index.h). To the host a layer is opaque bytes: it is never mounted or parsed here.
 */
#pragma once

#include "base/crypto.h"
#include "core/core.h"
#include "proto/image_index.h"

#define IMAGE_FILE "image.erofs"

/* A stretch of a file that holds one EROFS file system, with overlayfs's whiteouts and xattrs. */
struct layer {
    const char *path;
    uint64_t offset;
    uint64_t size;
    char digest[SHA256_HEX_SIZE]; /* of those bytes, as the host has computed it */
};

/* It counts against its tenant's quota for as long as a release or a blueprint names it. */
struct image {
    struct list node; /* in core->images */
    char *directory;
    const char *tenant;
    uint64_t size;
    size_t releases;
};

void images_load(struct core *core);
/* Removes those that nothing names. */
void images_collect(struct core *core);
void images_release(struct core *core);

/* Where a tenant keeps the image of layers with this digest. Tenants share none. Free it. */
char *image_directory(const char *tenant, const char *layers_digest);
/* NULL if there is none. */
struct image *image_find(struct core *core, const char *directory);
/* Adds it if it is new; image_write then has to follow. */
struct image *image_get(struct core *core, const char *directory, uint64_t size);

/* Where a layer is copied from. */
struct layer_source {
    int fd;
    uint64_t offset;
};

/* Makes the directory unless it exists. It blocks, and runs on any thread. */
int image_write(const char *directory, const struct image_index *index,
                const struct layer_source *sources, struct error *error);
