#include "core/bundle.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/jail.h"

#define NAME_DIGITS 24

static int add_opened(struct bundle *bundle, const char *name, int *fd, struct error *error)
{
    if (bundle->count == BUNDLE_FILES_MAX)
        return FAIL(error, ERROR_PRECONDITION, "a jail takes at most %d files", BUNDLE_FILES_MAX);
    bundle->files[bundle->count].name = xstrdup(name);
    bundle->files[bundle->count++].fd = fd_take(fd);
    return 0;
}

bool bundle_has(const struct bundle *bundle, const char *name)
{
    for (size_t i = 0; i < bundle->count; i++) {
        if (text_equal(bundle->files[i].name, name))
            return true;
    }
    return false;
}

int bundle_add(struct bundle *bundle, const char *name, const char *path, struct error *error)
{
    struct stat status;

    if (bundle_has(bundle, name))
        return 0;

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot open %s", path);
    buffer_printf(&bundle->identity, "%s %ld %ld.%ld\n", name, status.st_size,
                  status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    return add_opened(bundle, name, &fd, error);
}

int bundle_add_bytes(struct bundle *bundle, const char *name, struct span bytes,
                     struct error *error)
{
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);
    char digest[SHA256_HEX_SIZE];

    if (fd < 0 || fd_write_all(fd, bytes) < 0)
        return FAIL_ERRNO(error, "cannot make %s", name);
    sha256_hex(digest, bytes);
    buffer_printf(&bundle->identity, "%s %s\n", name, digest);
    return add_opened(bundle, name, &fd, error);
}

int bundle_add_program(struct bundle *bundle, const char *name, const char *path,
                       struct error *error)
{
    AUTO_BUFFER struct buffer listing = {0};
    struct error is_static;
    struct span line;

    if (bundle_add(bundle, name, path, error) < 0)
        return -1;
    if (PROGRAM_RUN(&listing, &is_static, "ldd", path) < 0)
        return 0;

    /* Lines that matter end "/directory/library (address)". */
    for (struct span rest = buffer_span(&listing); span_take_until(&rest, '\n', &line);) {
        AUTO_FREE char *text = xstrndup((const char *)line.data, line.length);
        char *library = strchr(text, '/');
        char *end = strrchr(text, ' ');

        if (!library || !end || end < library)
            continue;
        *end = '\0';
        if (bundle_add(bundle, basename(library), library, error) < 0)
            return -1;
    }
    return 0;
}

void bundle_seal(struct bundle *bundle, const char *kind)
{
    char digest[SHA256_HEX_SIZE];

    sha256_hex(digest, buffer_span(&bundle->identity));
    buffer_release(&bundle->identity);
    bundle->directory = xprintf(PINNED_DIRECTORY "/%s-%.*s", kind, NAME_DIGITS, digest);
}

static int copy_files(const struct bundle *bundle, struct error *error)
{
    AUTO_FREE char *staging = xprintf("%s.new", bundle->directory);

    if (tree_remove(staging, error) < 0 || directory_make(staging, 0700, error) < 0)
        return -1;
    for (size_t i = 0; i < bundle->count; i++) {
        AUTO_FREE char *path = xprintf("%s/%s", staging, bundle->files[i].name);
        if (file_clone(bundle->files[i].fd, AT_FDCWD, path, JAIL_PROGRAM_MODE, error) < 0)
            return -1;
    }
    if (directory_sync(staging, error) < 0)
        return -1;
    if (chmod(staging, 0755) < 0 || rename(staging, bundle->directory) < 0)
        return FAIL_ERRNO(error, "cannot make %s", bundle->directory);
    return file_sync(PINNED_DIRECTORY, error);
}

static void close_sources(struct bundle *bundle)
{
    for (; bundle->count > 0; bundle->count--) {
        free(bundle->files[bundle->count - 1].name);
        fd_close(&bundle->files[bundle->count - 1].fd);
    }
}

int bundle_pin(struct bundle *bundle, struct error *error)
{
    if (access(bundle->directory, F_OK) < 0 && copy_files(bundle, error) < 0)
        return -1;
    close_sources(bundle);
    return 0;
}

void bundle_release(struct bundle *bundle)
{
    close_sources(bundle);
    buffer_release(&bundle->identity);
    free(TAKE(bundle->directory));
}
