#include "builder/copy_source.h"

#include <errno.h>
#include <fts.h>
#include <glob.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "builder/tar.h"

struct stream {
    struct archive *writer;
    struct archive *disk;
    struct archive_entry_linkresolver *links;
    bool with_times;
    bool unpacks;
};

static void entry_free(struct archive_entry **entry)
{
    archive_entry_free(*entry);
}

#define AUTO_ENTRY __attribute__((cleanup(entry_free)))

static int write_header(struct stream *stream, struct archive_entry *entry, struct error *error)
{
    archive_entry_unset_atime(entry);
    archive_entry_unset_ctime(entry);
    archive_entry_unset_birthtime(entry);
    if (!stream->with_times)
        archive_entry_unset_mtime(entry);
    archive_entry_sparse_clear(entry);
    return tar_check(stream->writer, archive_write_header(stream->writer, entry), error);
}

static int write_content(struct stream *stream, const char *path, struct error *error)
{
    static char block[TAR_BLOCK_SIZE];
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = -1;

    while (fd >= 0 && (size = read(fd, block, sizeof(block))) > 0) {
        if (archive_write_data(stream->writer, block, (size_t)size) < 0)
            return tar_check(stream->writer, ARCHIVE_FATAL, error);
    }
    return size < 0 ? FAIL_ERRNO(error, "cannot read %s", path) : 0;
}

static int write_path(struct stream *stream, const char *path, const struct stat *status,
                      const char *prefix, const char *name, struct error *error)
{
    AUTO_ENTRY struct archive_entry *entry = archive_entry_new();
    AUTO_FREE char *full_name = xprintf("%s%s", prefix, name);
    struct archive_entry *deferred;

    if (S_ISSOCK(status->st_mode))
        return 0;
    archive_entry_copy_pathname(entry, full_name);
    archive_entry_copy_sourcepath(entry, path);
    if (tar_check(stream->disk, archive_read_disk_entry_from_file(stream->disk, entry, -1, status),
                  error) < 0)
        return -1;
    if (text_equal(prefix, SOURCE_MEMBER))
        archive_entry_linkify(stream->links, &entry, &deferred);
    if (write_header(stream, entry, error) < 0)
        return -1;
    if (!S_ISREG(status->st_mode) || archive_entry_hardlink(entry))
        return 0;
    return write_content(stream, path, error);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int write_members(struct stream *stream, char *directory, struct error *error)
{
    FTS *tree = fts_open((char *[]){directory, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    size_t skipped = strlen(directory) + !text_equal(directory, "/");
    int result = tree ? 0 : FAIL_ERRNO(error, "cannot list %s", directory);

    /* Links are kept within one source, since another may name the same files again. */
    stream->links = archive_entry_linkresolver_new();
    archive_entry_linkresolver_set_strategy(stream->links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
    for (const FTSENT *node; result == 0 && (node = fts_read(tree));) {
        if (node->fts_errno)
            result = FAIL(error, ERROR_INVALID, "cannot read %s: %s", node->fts_path,
                          strerror(node->fts_errno));
        else if (node->fts_info != FTS_DP)
            result = write_path(stream, node->fts_path, node->fts_statp, SOURCE_MEMBER,
                                node->fts_level > 0 ? node->fts_path + skipped : "", error);
    }
    archive_entry_linkresolver_free(stream->links);
    if (tree)
        fts_close(tree);
    return result;
}

/* Returns 1, or 0 if it is no archive. */
static int write_unpacked(struct stream *stream, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_TAR struct archive *reader = tar_open(fd);
    struct archive_entry *entry;
    int found = tar_next(reader, &entry, error);

    if (found <= 0)
        return 0;
    for (; found > 0; found = tar_next(reader, &entry, error)) {
        const char *link = archive_entry_hardlink(entry);
        AUTO_FREE char *name = xprintf(SOURCE_MEMBER "%s", archive_entry_pathname(entry));
        AUTO_FREE char *link_name = link ? xprintf(SOURCE_MEMBER "%s", link) : NULL;

        archive_entry_copy_pathname(entry, name);
        if (link_name)
            archive_entry_copy_hardlink(entry, link_name);
        archive_entry_sparse_clear(entry);
        if (tar_pass(reader, entry, stream->writer, error) < 0)
            return -1;
    }
    return found < 0 ? -1 : 1;
}

/* A link that is named itself is followed. */
static int write_match(struct stream *stream, const char *path, struct error *error)
{
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat status;

    if (!real || stat(real, &status) < 0)
        return FAIL_ERRNO(error, "cannot find the source %s", path);
    if (S_ISDIR(status.st_mode))
        return write_members(stream, real, error);

    int unpacked =
        stream->unpacks && S_ISREG(status.st_mode) ? write_unpacked(stream, real, error) : 0;
    if (unpacked != 0)
        return unpacked < 0 ? FAIL_WRAP(error, "%s", path) : 0;
    return write_path(stream, real, &status, SOURCE_FILE, basename(path), error);
}

/* As in Docker, a wildcard matches hidden files too, and need not match anything. */
static int write_pattern(struct stream *stream, const char *pattern, struct error *error)
{
    glob_t found = {0};
    int result = 0;

    if (!strpbrk(pattern, "*?[") || access(pattern, F_OK) == 0)
        return write_match(stream, *pattern ? pattern : ".", error);
    glob(pattern, GLOB_PERIOD, NULL, &found);
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++) {
        const char *name = basename(found.gl_pathv[i]);

        if (!text_equal(name, ".") && !text_equal(name, ".."))
            result = write_match(stream, found.gl_pathv[i], error);
    }
    globfree(&found);
    return result;
}

static int write_text(struct stream *stream, const json_t *text, struct error *error)
{
    AUTO_ENTRY struct archive_entry *entry = archive_entry_new();
    AUTO_FREE char *name = xprintf(SOURCE_FILE "%s", json_text_in(text, "name"));
    const char *content = json_text_in(text, "content");

    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)strlen(content));
    archive_entry_set_mtime(entry, time(NULL), 0);
    if (write_header(stream, entry, error) < 0)
        return -1;
    if (archive_write_data(stream->writer, content, strlen(content)) < 0)
        return tar_check(stream->writer, ARCHIVE_FATAL, error);
    return 0;
}

int sources_write(const json_t *job, int fd, bool with_times, struct error *error)
{
    AUTO_TAR struct archive *writer = archive_write_new();
    AUTO_TAR struct archive *disk = archive_read_disk_new();
    struct stream stream = {writer, disk, .with_times = with_times,
                            .unpacks = json_is_true(json_object_get(job, "unpack"))};
    json_t *source;
    size_t i;

    archive_write_set_format_pax_restricted(writer);
    archive_write_set_options(writer, "hdrcharset=BINARY");
    if (tar_check(writer, archive_write_open_fd(writer, fd), error) < 0)
        return -1;
    json_array_foreach (json_object_get(job, "sources"), i, source) {
        if (write_pattern(&stream, json_string_value(source), error) < 0)
            return -1;
    }
    json_array_foreach (json_object_get(job, "texts"), i, source) {
        if (write_text(&stream, source, error) < 0)
            return -1;
    }
    return tar_check(writer, archive_write_close(writer), error);
}
