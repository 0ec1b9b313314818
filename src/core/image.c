#include "core/image.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/base.h"
#include "core/bundle.h"
#include "proto/jail.h"

/* A directory's name is this, the digest, a hyphen and the tenant. */
#define PREFIX PINNED_DIRECTORY "/layers-"
#define TENANT_OFFSET (strlen(PREFIX) + SHA256_HEX_SIZE)

char *image_directory(const char *tenant, const char *layers_digest)
{
    return xprintf(PREFIX "%s-%s", layers_digest, tenant);
}

struct image *image_find(struct core *core, const char *directory)
{
    LIST_EACH (image, &core->images, struct image, node) {
        if (text_equal(image->directory, directory))
            return image;
    }
    return NULL;
}

struct image *image_get(struct core *core, const char *directory, uint64_t size)
{
    struct image *image = image_find(core, directory);

    if (image)
        return image;
    image = NEW(struct image);
    image->directory = xstrdup(directory);
    image->tenant = image->directory + LESSER(TENANT_OFFSET, strlen(directory));
    image->size = size;
    list_append(&core->images, &image->node);
    return image;
}

static void image_free(struct image *image)
{
    list_remove(&image->node);
    free(image->directory);
    free(image);
}

void images_load(struct core *core)
{
    glob_t found = {0};

    glob(PREFIX "*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_FREE char *path = xprintf("%s/" IMAGE_FILE, found.gl_pathv[i]);

        image_get(core, found.gl_pathv[i], file_usage(path));
    }
    globfree(&found);
}

void images_collect(struct core *core)
{
    struct error error;

    LIST_EACH (image, &core->images, struct image, node) {
        if (image->releases > 0 || pinned_is_in_use(core, image->directory))
            continue;
        if (tree_remove(image->directory, &error) < 0)
            log_warning("%s", error.message);
        image_free(image);
    }
}

void images_release(struct core *core)
{
    LIST_EACH (image, &core->images, struct image, node)
        image_free(image);
}

static int write_file(const char *path, const struct image_index *index,
                      const struct layer_source *sources, struct error *error)
{
    AUTO_BUFFER struct buffer encoded = {0};

    if (file_make_empty(path, image_index_size(index), JAIL_WRITABLE_MODE, error) < 0)
        return -1;

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    image_index_encode(index, &encoded);
    if (fd < 0 || fd_write_all(fd, buffer_span(&encoded)) < 0)
        return FAIL_ERRNO(error, "cannot write %s", path);
    for (uint32_t i = 0; i < index->count; i++) {
        const struct image_layer *layer = &index->layers[i];

        if (fd_copy_range(sources[i].fd, sources[i].offset, fd, layer->offset, layer->size) < 0)
            return FAIL_ERRNO(error, "cannot copy layer %u into the image", i + 1);
    }
    return fchmod(fd, JAIL_READABLE_MODE) < 0 ? FAIL_ERRNO(error, "cannot protect %s", path) : 0;
}

static int write_staged(const char *staging, const char *directory, const struct image_index *index,
                        const struct layer_source *sources, struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/" IMAGE_FILE, staging);

    if (directory_make(staging, 0700, error) < 0 || write_file(path, index, sources, error) < 0 ||
        directory_sync(staging, error) < 0)
        return -1;
    /* Another build may have come to the same layers meanwhile. */
    if (rename(staging, directory) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot make %s", directory);
    return file_sync(PINNED_DIRECTORY, error);
}

int image_write(const char *directory, const struct image_index *index,
                const struct layer_source *sources, struct error *error)
{
    char id[ID_SIZE];

    if (access(directory, F_OK) == 0)
        return 0;
    id_generate(id, "new_");

    AUTO_FREE char *staging = xprintf(PINNED_DIRECTORY "/%s", id);
    int result = write_staged(staging, directory, index, sources, error);
    tree_remove(staging, &(struct error){0});
    return result;
}
