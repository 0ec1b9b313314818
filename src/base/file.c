#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <libgen.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"

#define READ_SIZE KIB(4)
#define STAT_BLOCK_SIZE 512
#define TREE_OPEN_DIRECTORIES_MAX 16

void fd_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(fd_take(fd));
    errno = saved;
}

int fd_write_all(int fd, struct span bytes)
{
    while (bytes.length > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.length));
        if (written < 0)
            return -1;
        bytes = span_of(bytes.data + written, bytes.length - (size_t)written);
    }
    return 0;
}

int fd_read_all(int fd, size_t limit, struct buffer *content)
{
    for (size_t total = 0; total <= limit;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(content, READ_SIZE), READ_SIZE));
        if (got <= 0)
            return (int)got;
        buffer_commit(content, (size_t)got);
        total += (size_t)got;
    }
    errno = EFBIG;
    return -1;
}

int fd_write_at(int fd, struct span bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes.length;) {
        ssize_t written =
            pwrite(fd, bytes.data + done, bytes.length - done, (off_t)(offset + done));
        if (written < 0)
            return -1;
        done += (size_t)written;
    }
    return 0;
}

int fd_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (uint8_t *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return -1;
        done += (size_t)got;
    }
    return 0;
}

int fd_copy_range(int source, uint64_t from, int target, uint64_t to, uint64_t size)
{
    off_t source_offset = (off_t)from;
    off_t target_offset = (off_t)to;

    while (size > 0) {
        ssize_t copied = copy_file_range(source, &source_offset, target, &target_offset, size, 0);
        if (copied == 0)
            errno = ENODATA;
        if (copied <= 0)
            return -1;
        size -= (uint64_t)copied;
    }
    return 0;
}

int fd_next_extent(int fd, struct extent *extent)
{
    off_t start = lseek(fd, (off_t)extent->end, SEEK_DATA);
    if (start < 0)
        return errno == ENXIO ? 0 : -1;

    off_t end = lseek(fd, start, SEEK_HOLE);
    if (end < 0)
        return -1;
    *extent = (struct extent){(uint64_t)start, (uint64_t)end};
    return 1;
}

int fd_punch(int fd, struct extent extent)
{
    if (extent.end <= extent.start)
        return 0;
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent.start,
                     (off_t)(extent.end - extent.start));
}

int file_open_beneath(const char *path, int flags, mode_t mode)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .mode = mode,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

int file_read(int directory, const char *path, size_t limit, struct buffer *content,
              struct error *error)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || fd_read_all(fd, limit, content) < 0)
        return FAIL_ERRNO(error, "cannot read %s", path);
    return 0;
}

int file_write(int directory, const char *path, const char *text, struct error *error)
{
    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || fd_write_all(fd, span_of_text(text)) < 0)
        return FAIL_ERRNO(error, "cannot write %s", path);
    return 0;
}

static int sync_path(int directory, const char *path)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -1 : fsync(fd);
}

static int create_exactly(int directory, const char *path, mode_t mode)
{
    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    /* The umask must not decide who can open it. */
    return fd < 0 || fchmod(fd, mode) < 0 ? -1 : fd_take(&fd);
}

int file_replace(int directory, const char *path, struct span content, mode_t mode,
                 struct error *error)
{
    AUTO_FREE char *temporary = xprintf("%s.new", path);
    AUTO_FREE char *parent = xstrdup(path);

    unlinkat(directory, temporary, 0);
    AUTO_CLOSE int fd = create_exactly(directory, temporary, mode);
    if (fd < 0 || fd_write_all(fd, content) < 0 || fsync(fd) < 0 ||
        renameat(directory, temporary, directory, path) < 0 ||
        sync_path(directory, dirname(parent)) < 0) {
        error_set_errno(error, "cannot write %s", path);
        unlinkat(directory, temporary, 0);
        return -1;
    }
    return 0;
}

static int copy_sparse(int source, int target)
{
    struct extent extent = {0};
    struct stat status;
    int found;

    if (fstat(source, &status) < 0 || ftruncate(target, status.st_size) < 0)
        return -1;
    while ((found = fd_next_extent(source, &extent)) > 0) {
        off_t offset = (off_t)extent.start;

        if (lseek(target, offset, SEEK_SET) < 0)
            return -1;
        while ((uint64_t)offset < extent.end) {
            ssize_t sent = sendfile(target, source, &offset, extent.end - (uint64_t)offset);
            if (sent == 0)
                errno = ENODATA;
            if (sent <= 0)
                return -1;
        }
    }
    return found;
}

int file_clone(int source, int directory, const char *path, mode_t mode, struct error *error)
{
    AUTO_CLOSE int target = create_exactly(directory, path, mode);

    if (target < 0)
        return FAIL_ERRNO(error, "cannot create %s", path);
    if (ioctl(target, FICLONE, source) < 0 && copy_sparse(source, target) < 0) {
        error_set_errno(error, "cannot write %s", path);
        unlinkat(directory, path, 0);
        return -1;
    }
    return 0;
}

int file_copy(const char *source, const char *path, mode_t mode, struct error *error)
{
    AUTO_CLOSE int fd = open(source, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return FAIL_ERRNO(error, "cannot open %s", source);
    return file_clone(fd, AT_FDCWD, path, mode, error);
}

int file_make_empty(const char *path, uint64_t size, mode_t mode, struct error *error)
{
    AUTO_CLOSE int fd = create_exactly(AT_FDCWD, path, mode);

    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        return FAIL_ERRNO(error, "cannot create %s", path);
    return 0;
}

int file_link(const char *source, const char *path, struct error *error)
{
    return link(source, path) < 0 ? FAIL_ERRNO(error, "cannot link %s to %s", source, path) : 0;
}

int file_sync(const char *path, struct error *error)
{
    return sync_path(AT_FDCWD, path) < 0 ? FAIL_ERRNO(error, "cannot flush %s", path) : 0;
}

uint64_t file_usage(const char *path)
{
    struct stat status;

    return stat(path, &status) < 0 ? 0 : (uint64_t)status.st_blocks * STAT_BLOCK_SIZE;
}

uint64_t disk_room(const char *path)
{
    struct statvfs filesystem;

    return statvfs(path, &filesystem) < 0 ? 0 : filesystem.f_bavail * filesystem.f_frsize;
}

int directory_make(const char *path, mode_t mode, struct error *error)
{
    AUTO_FREE char *partial = xstrdup(path);

    for (char *end = partial; *end;) {
        end = strchrnul(end + 1, '/');
        char separator = *end;
        *end = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return FAIL_ERRNO(error, "cannot create the directory %s", partial);
        *end = separator;
    }
    return 0;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *position)
{
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int tree_remove(const char *path, struct error *error)
{
    if (nftw(path, remove_entry, TREE_OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS) < 0 &&
        errno != ENOENT)
        return FAIL_ERRNO(error, "cannot remove %s", path);
    return 0;
}

void trees_remove_unless(const char *pattern, bool (*keep)(void *context, const char *path),
                         void *context)
{
    glob_t found = {0};
    struct error error;

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!keep(context, found.gl_pathv[i]) && tree_remove(found.gl_pathv[i], &error) < 0)
            log_warning("%s", error.message);
    }
    globfree(&found);
}

int directory_sync(const char *path, struct error *error)
{
    DIR *listing = opendir(path);
    int result = listing ? fsync(dirfd(listing)) : -1;

    for (struct dirent *entry; result == 0 && (entry = readdir(listing));) {
        if (entry->d_type == DT_REG)
            result = sync_path(dirfd(listing), entry->d_name);
    }
    if (result == 0)
        result = sync_path(dirfd(listing), "..");
    if (result < 0)
        error_set_errno(error, "cannot flush %s", path);
    if (listing)
        closedir(listing);
    return result;
}
