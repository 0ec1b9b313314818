/*
 * Files from around the host that a jail needs, pinned as one directory of copies under pinned/.
 * Snapshots then survive whatever happens to the cache or to the host's packages. The sources are
 * opened first and copied later, because in between a server gives up root.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define PINNED_DIRECTORY "pinned"
#define BUNDLE_FILES_MAX 512

struct bundle {
    char *directory;        /* once sealed; its name changes whenever a file does */
    struct buffer identity; /* of the files so far */
    size_t count;
    struct {
        char *name;
        int fd;
    } files[BUNDLE_FILES_MAX];
};

bool bundle_has(const struct bundle *bundle, const char *name);
/* A name that is there already is skipped. */
int bundle_add(struct bundle *bundle, const char *name, const char *path, struct error *error);
int bundle_add_bytes(struct bundle *bundle, const char *name, struct span bytes,
                     struct error *error);
/* Also adds the shared libraries that it needs. */
int bundle_add_program(struct bundle *bundle, const char *name, const char *path,
                       struct error *error);
void bundle_seal(struct bundle *bundle, const char *kind);

/* Makes the directory unless it exists, and then closes the sources. */
int bundle_pin(struct bundle *bundle, struct error *error);
void bundle_release(struct bundle *bundle);
