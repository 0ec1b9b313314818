/* Writing a capture as an archive. */
#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "cli/backup.h"
#include "cli/backup_format.h"
#include "core/checksum.h"
#include "core/secret.h"
#include "core/vm.h"

#define CHUNK_SIZE MIB(1)

static int fail_to_write(struct archive *archive, struct error *error)
{
    int cause = archive_errno(archive);

    return FAIL(error, ERROR_INTERNAL, "cannot write the backup: %s",
                cause > 0 ? strerror(cause) : archive_error_string(archive));
}

/* `extents` are the stretches that are no holes, or none for a file without any. */
static int begin_entry(struct archive *archive, const char *path, const struct stat *status,
                       const struct buffer *extents, struct error *error)
{
    const struct extent *extent = (const struct extent *)extents->storage;
    struct archive_entry *entry = archive_entry_new();

    CHECK(entry);
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, status->st_mode);
    archive_entry_set_size(entry, status->st_size);
    archive_entry_set_mtime(entry, status->st_mtime, 0);
    for (size_t i = 0; i < extents->length / sizeof(*extent); i++)
        archive_entry_sparse_add_entry(entry, (la_int64_t)extent[i].start,
                                       (la_int64_t)(extent[i].end - extent[i].start));

    int result = archive_write_header(archive, entry);
    archive_entry_free(entry);
    return result == ARCHIVE_OK ? 0 : fail_to_write(archive, error);
}

static int write_json(struct archive *archive, const char *path, const json_t *value,
                      struct error *error)
{
    AUTO_FREE char *text = json_dumps(value, JSON_INDENT(1));

    CHECK(text);
    struct stat status = {
        .st_mode = S_IFREG | 0600, .st_size = (off_t)strlen(text), .st_mtime = time(NULL)};
    if (begin_entry(archive, path, &status, &(struct buffer){0}, error) < 0)
        return -1;
    return archive_write_data(archive, text, strlen(text)) < 0 ? fail_to_write(archive, error) : 0;
}

/* The last is empty and at the end, so that each hole comes before one. */
static int list_extents(int fd, uint64_t size, struct buffer *extents)
{
    struct extent extent = {0};
    int found;

    while ((found = fd_next_extent(fd, &extent)) > 0 && extent.end <= size)
        buffer_append(extents, &extent, sizeof(extent));
    buffer_append(extents, &(struct extent){size, size}, sizeof(extent));
    return found < 0 ? -1 : 0;
}

/* libarchive wants to be given the holes too, but does not look at them. */
static int write_content(struct archive *archive, const struct captured_file *file,
                         const struct buffer *extents, struct error *error)
{
    const struct extent *extent = (const struct extent *)extents->storage;
    AUTO_FREE uint8_t *chunk = xzalloc(CHUNK_SIZE);
    uint64_t offset = 0;

    for (size_t i = 0; i < extents->length / sizeof(*extent); i++) {
        while (offset < extent[i].end) {
            bool is_hole = offset < extent[i].start;
            size_t size = LESSER((is_hole ? extent[i].start : extent[i].end) - offset, CHUNK_SIZE);

            if (!is_hole && fd_read_at(file->fd, chunk, size, offset) < 0)
                return FAIL_ERRNO(error, "cannot read %s", file->path);
            if (archive_write_data(archive, chunk, size) < 0)
                return fail_to_write(archive, error);
            offset += size;
        }
    }
    return 0;
}

static int write_file(struct archive *archive, const struct captured_file *file, json_t *index,
                      struct error *error)
{
    AUTO_BUFFER struct buffer extents = {0};
    struct stat status;

    if (fstat(file->fd, &status) < 0 ||
        list_extents(file->fd, (uint64_t)status.st_size, &extents) < 0)
        return FAIL_ERRNO(error, "cannot read %s", file->path);
    if (begin_entry(archive, file->path, &status, &extents, error) < 0 ||
        write_content(archive, file, &extents, error) < 0)
        return -1;

    AUTO_JSON json_t *description = checksum_describe(file->fd, true);
    if (!description || fstat(file->fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot read %s", file->path);
    if (memcmp(&status.st_mtim, &file->modified, sizeof(file->modified)) == 0)
        return json_object_set(index, file->path, description);
    if (backup_path_is_disk(file->path))
        return 0;
    return FAIL(error, ERROR_CONFLICT, "%s changed while it was read", file->path);
}

static int write_archive(struct archive *archive, int output, const struct capture *capture,
                         const json_t *header, json_t *index, struct error *error)
{
    if (archive_write_set_format_pax_restricted(archive) != ARCHIVE_OK ||
        archive_write_add_filter_zstd(archive) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open_fd(archive, output) != ARCHIVE_OK)
        return fail_to_write(archive, error);
    if (write_json(archive, BACKUP_HEADER, header, error) < 0)
        return -1;
    LIST_EACH (file, &capture->files, struct captured_file, node) {
        if (write_file(archive, file, index, error) < 0)
            return -1;
        /* If the server has removed it, only this keeps its blocks. */
        fd_close(&file->fd);
    }
    if (write_json(archive, BACKUP_INDEX, index, error) < 0)
        return -1;
    return archive_write_close(archive) == ARCHIVE_OK ? 0 : fail_to_write(archive, error);
}

static json_t *list_warnings(const struct capture *capture, size_t left_out)
{
    json_t *warnings = json_array();
    const char *pattern;
    json_t *unused;

    if (left_out > 0)
        json_array_append_new(warnings,
                              json_string("the backup has no files of sandboxes that were running, "
                                          "only their checkpoints; suspend them to include them"));
    if (capture->has_secrets && !capture_has(capture, SECRETS_KEY_FILE))
        json_array_append_new(warnings,
                              json_string("the key to the secrets is not in the data directory, so "
                                          "the backup lacks it; keep the file of --secrets-key"));
    json_object_foreach (capture->patterns, pattern, unused) {
        if (!backup_path_is_disk(pattern) && !capture_has(capture, pattern))
            json_array_append_new(warnings,
                                  json_sprintf("%s is missing from the data directory", pattern));
    }
    return warnings;
}

static json_t *summarize(const struct capture *capture, const json_t *header, const json_t *index)
{
    json_int_t suspended = 0;
    json_int_t stopped = 0;
    size_t left_out = 0;
    const char *id;
    json_t *is_saved;

    json_object_foreach (capture->sandboxes, id, is_saved) {
        AUTO_FREE char *disk = xprintf(VMS_DIRECTORY "/%s/" VM_DISK, id);

        if (json_is_true(is_saved))
            suspended++;
        else if (json_object_get(index, disk))
            stopped++;
        else
            left_out++;
    }
    // clang-format off
    return json_pack("{sO sI sI sI sI sI so}",
                     "created_at", json_object_get(header, "created_at"),
                     "with_memory", suspended,
                     "with_disk", stopped,
                     "left_out", (json_int_t)left_out,
                     "checkpoints", (json_int_t)capture->checkpoints,
                     "releases", (json_int_t)capture->releases,
                     "warnings", list_warnings(capture, left_out));
    // clang-format on
}

static json_t *write_capture(int output, const struct capture *capture, struct error *error)
{
    char now[TIMESTAMP_SIZE];

    clock_format(now, clock_wall_ms());

    AUTO_JSON json_t *header = json_pack("{si ss ss}", "format", BACKUP_FORMAT, "airlock",
                                         AIRLOCK_VERSION, "created_at", now);
    AUTO_JSON json_t *index = json_object();
    struct archive *archive = archive_write_new();
    CHECK(archive);
    int result = write_archive(archive, output, capture, header, index, error);
    archive_write_free(archive);
    return result < 0 ? NULL : summarize(capture, header, index);
}

json_t *backup_write(int output, struct error *error)
{
    struct capture capture;
    json_t *summary =
        capture_take(&capture, error) < 0 ? NULL : write_capture(output, &capture, error);

    capture_release(&capture);
    return summary;
}
