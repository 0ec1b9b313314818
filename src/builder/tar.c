#include "builder/tar.h"

#include <errno.h>

#include "base/file.h"
#include "builder/child.h"

void tar_free(struct archive **archive)
{
    archive_free(*archive);
}

static struct archive *reader_new(bool decompresses)
{
    struct archive *reader = archive_read_new();

    CHECK(reader);
    if (decompresses) {
        archive_read_support_filter_bzip2(reader);
        archive_read_support_filter_gzip(reader);
        archive_read_support_filter_xz(reader);
        archive_read_support_filter_zstd(reader);
    }
    return reader;
}

struct archive *tar_open(int fd)
{
    struct archive *reader = reader_new(true);

    archive_read_support_format_tar(reader);
    archive_read_open_fd(reader, fd, TAR_BLOCK_SIZE);
    return reader;
}

struct archive *tar_open_as_bytes(int fd, bool decompresses)
{
    struct archive *reader = reader_new(decompresses);

    archive_read_support_format_empty(reader);
    archive_read_support_format_raw(reader);
    archive_read_open_fd(reader, fd, TAR_BLOCK_SIZE);
    return reader;
}

int tar_check(struct archive *archive, int status, struct error *error)
{
    const char *problem = archive_error_string(archive);
    int number = archive_errno(archive);
    bool is_full = status < ARCHIVE_OK && number == ENOSPC;

    if (is_full)
        return FAIL(error, ERROR_DISK_FULL, "the builder's disk is full");
    if (status >= ARCHIVE_WARN)
        return 0;
    return FAIL(error, ERROR_INVALID, "%s", problem ? problem : "the archive is damaged");
}

int tar_next(struct archive *reader, struct archive_entry **entry, struct error *error)
{
    bool is_open = archive_filter_count(reader) > 0;
    int status = is_open ? archive_read_next_header(reader, entry) : ARCHIVE_FATAL;

    if (status == ARCHIVE_RETRY)
        status = ARCHIVE_FATAL;
    if (tar_check(reader, status, error) < 0)
        return FAIL_WRAP(error, "cannot read the tar archive");
    if (status != ARCHIVE_EOF && !archive_entry_pathname(*entry))
        return FAIL(error, ERROR_INVALID, "an entry of the tar archive has no name");
    return status != ARCHIVE_EOF;
}

struct archive *tar_unpacker(bool keeps_owners)
{
    struct archive *writer = archive_write_disk_new();

    CHECK(writer);
    archive_write_disk_set_options(
        writer, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR |
                    ARCHIVE_EXTRACT_SECURE_NODOTDOT | (keeps_owners ? ARCHIVE_EXTRACT_OWNER : 0));
    return writer;
}

static int pass_data(struct archive *reader, struct archive *writer, struct error *error)
{
    static char block[TAR_BLOCK_SIZE];
    la_ssize_t size;

    while ((size = archive_read_data(reader, block, sizeof(block))) > 0) {
        if (archive_write_data(writer, block, (size_t)size) < 0)
            return tar_check(writer, ARCHIVE_FATAL, error);
    }
    return size < 0 ? tar_check(reader, ARCHIVE_FATAL, error) : 0;
}

int tar_pass(struct archive *reader, struct archive_entry *entry, struct archive *writer,
             struct error *error)
{
    if (tar_check(writer, archive_write_header(writer, entry), error) < 0 ||
        (archive_entry_size(entry) > 0 && pass_data(reader, writer, error) < 0) ||
        tar_check(writer, archive_write_finish_entry(writer), error) < 0)
        return FAIL_WRAP(error, "cannot unpack %s", archive_entry_pathname(entry));
    return 0;
}

static int unpack_here(void *fd, struct error *error)
{
    AUTO_TAR struct archive *reader = tar_open(*(int *)fd);
    AUTO_TAR struct archive *writer = tar_unpacker(false);
    struct archive_entry *entry;
    int found;

    while ((found = tar_next(reader, &entry, error)) > 0) {
        if (tar_pass(reader, entry, writer, error) < 0)
            return -1;
    }
    return found < 0 ? -1 : tar_check(writer, archive_write_close(writer), error);
}

int tar_unpack(const char *path, const char *directory, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return FAIL_ERRNO(error, "cannot open %s", path);
    if (directory_make(directory, 0755, error) < 0)
        return -1;
    return child_run(directory, unpack_here, &fd, error);
}
