#include "cli/context.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "cli/print.h"

struct ignore *context_read_rules(const char *directory, const char *dockerfile,
                                  struct error *error)
{
    AUTO_FREE char *own = xprintf("%s.dockerignore", dockerfile);
    AUTO_FREE char *common = xprintf("%s/.dockerignore", directory);
    const char *path = access(own, F_OK) == 0 ? own : common;
    AUTO_BUFFER struct buffer text = {0};

    if (file_read(AT_FDCWD, path, IGNORE_FILE_MAX, &text, error) < 0 && errno != ENOENT)
        return NULL;

    struct ignore *ignore = ignore_parse(buffer_span(&text), error);
    if (!ignore)
        error_wrap(error, "%s", path);
    return ignore;
}

static int fail_to_write(struct archive *archive, struct error *error)
{
    errno = archive_errno(archive);
    return FAIL_ERRNO(error, "cannot write a temporary archive");
}

static int write_content(struct archive *archive, const FTSENT *file, struct error *error)
{
    AUTO_CLOSE int fd = open(file->fts_accpath, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    uint64_t size = (uint64_t)file->fts_statp->st_size;
    uint8_t chunk[KIB(64)];

    for (uint64_t offset = 0; offset < size; offset += sizeof(chunk)) {
        size_t length = LESSER(sizeof(chunk), size - offset);

        if (fd < 0 || fd_read_at(fd, chunk, length, offset) < 0)
            return FAIL_ERRNO(error, "cannot read it");
        if (archive_write_data(archive, chunk, length) < 0)
            return fail_to_write(archive, error);
    }
    return 0;
}

/* Owners are left out: what is copied belongs to root, or to whom --chown names. */
static int write_member(struct archive *archive, const FTSENT *file, const char *path,
                        struct error *error)
{
    char link[PATH_MAX] = "";

    if (file->fts_info == FTS_SL && readlink(file->fts_accpath, link, sizeof(link) - 1) < 0)
        return FAIL_ERRNO(error, "cannot read the link");

    struct archive_entry *member = archive_entry_new();
    archive_entry_set_pathname(member, path);
    archive_entry_set_mode(member, file->fts_statp->st_mode);
    archive_entry_set_mtime(member, file->fts_statp->st_mtime, 0);
    archive_entry_set_size(member, file->fts_info == FTS_F ? file->fts_statp->st_size : 0);
    archive_entry_set_symlink(member, *link ? link : NULL);
    int result = archive_write_header(archive, member);
    archive_entry_free(member);
    if (result != ARCHIVE_OK)
        return fail_to_write(archive, error);
    return file->fts_info == FTS_F ? write_content(archive, file, error) : 0;
}

static int add_file(struct archive *archive, const FTSENT *file, const char *path,
                    struct error *error)
{
    switch (file->fts_info) {
    case FTS_D:
    case FTS_F:
    case FTS_SL:
        return *path ? write_member(archive, file, path, error) : 0;
    case FTS_DP:
        return 0;
    case FTS_DEFAULT:
        print_complaint("left out %s, which is not a file, a directory or a link", path);
        return 0;
    default:
        errno = file->fts_info == FTS_DC ? ELOOP : file->fts_errno;
        return FAIL_ERRNO(error, "cannot read it");
    }
}

static int add_tree(struct archive *archive, FTS *walk, const char *root, struct ignore *ignore,
                    struct error *error)
{
    for (FTSENT *file; (errno = 0, file = fts_read(walk)) != NULL;) {
        const char *path = file->fts_path + strlen(root);

        path += *path == '/';
        if (*path && ignore && ignore_excludes(ignore, path)) {
            if (file->fts_info == FTS_D && !ignore_may_include_below(ignore, path))
                fts_set(walk, file, FTS_SKIP);
        } else if (add_file(archive, file, path, error) < 0) {
            return FAIL_WRAP(error, "cannot pack %s", file->fts_path);
        }
    }
    if (errno != 0)
        return FAIL_ERRNO(error, "cannot read %s", root);
    return archive_write_close(archive) == ARCHIVE_OK ? 0 : fail_to_write(archive, error);
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

int context_pack(const char *directory, struct ignore *ignore, int fd, struct error *error)
{
    AUTO_FREE char *root = realpath(directory, NULL);
    FTS *walk =
        root ? fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, compare_names) : NULL;

    if (!walk)
        return FAIL_ERRNO(error, "cannot read %s", directory);

    /* GNU's format takes names as bytes, whatever the locale. */
    struct archive *archive = archive_write_new();
    archive_write_set_format_gnutar(archive);
    archive_write_add_filter_zstd(archive);
    int result = archive_write_open_fd(archive, fd) == ARCHIVE_OK
                     ? add_tree(archive, walk, root, ignore, error)
                     : fail_to_write(archive, error);
    archive_write_free(archive);
    fts_close(walk);
    return result;
}
