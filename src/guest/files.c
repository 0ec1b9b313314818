#include "guest/files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/entry.h"
#include "guest/file_access.h"
#include "guest/file_write.h"
#include "guest/listing.h"
#include "guest/worker.h"

typedef int file_job(const char *path, const struct message *request, struct error *error);

static void send_entry(const char *path, const struct stat *status)
{
    worker_send(&(struct message){MESSAGE_ENTRY, .entry = entry_describe(path, status)});
}

/* What the request has made may be gone already, which is no failure of the request. */
static void send_result(const char *path, const struct message *request)
{
    struct stat status;

    if (!request->file.detailed)
        return;
    if (lstat(path, &status) < 0)
        status = (struct stat){0};
    send_entry(path, &status);
}

static int job_stat(const char *path, UNUSED const struct message *request, struct error *error)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return FAIL_FILE(error, "examine", path);
    send_entry(path, &status);
    return 0;
}

struct walk {
    char path[GUEST_PATH_MAX];
    uint32_t entries_max;
    size_t entries_seen;
};

/* The length of a path bounds the recursion. */
// NOLINTNEXTLINE(misc-no-recursion)
static int list_directory(struct walk *walk, uint32_t depth, struct error *error)
{
    AUTO_LISTING struct listing listing = {0};
    size_t end = text_equal(walk->path, "/") ? 0 : strlen(walk->path);
    struct stat status;

    if (listing_read(&listing, walk->path, walk->entries_max - walk->entries_seen) < 0) {
        if (errno != E2BIG)
            return FAIL_FILE(error, "list", walk->path);
        return FAIL(error, ERROR_INVALID, "the listing exceeds %u entries, in %s",
                    walk->entries_max, walk->path);
    }
    walk->entries_seen += listing.count;
    for (size_t i = 0; i < listing.count; i++) {
        if (!text_format(walk->path + end, sizeof(walk->path) - end, "/%s", listing.names[i]))
            return FAIL(error, ERROR_INVALID, "a path is too long to list: %s", walk->path);
        if (lstat(walk->path, &status) < 0) {
            if (errno == ENOENT)
                continue;
            return FAIL_FILE(error, "examine", walk->path);
        }
        send_entry(walk->path, &status);
        /* A subdirectory that is private, or has just gone, is listed without its content. */
        if (depth > 1 && S_ISDIR(status.st_mode) && list_directory(walk, depth - 1, error) < 0 &&
            error->code != ERROR_FORBIDDEN && error->code != ERROR_NOT_FOUND)
            return -1;
    }
    return 0;
}

static int job_list(const char *path, const struct message *request, struct error *error)
{
    struct walk walk = {.entries_max = request->file.entries_max};

    text_copy(walk.path, sizeof(walk.path), path);
    return list_directory(&walk, request->file.depth, error) < 0 ? -1 : worker_send_ok();
}

static int job_read(const char *path, const struct message *request, struct error *error)
{
    static uint8_t bytes[MESSAGE_DATA_MAX];
    uint64_t offset = request->file.offset;
    struct stat status;

    /* Merely opening a FIFO or a device can have effects. */
    if (stat(path, &status) < 0)
        return FAIL_FILE(error, "read", path);
    if (file_require_regular(status.st_mode, "read", path, error) < 0)
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return FAIL_FILE(error, "read", path);

    if (request->file.from_end)
        offset = (uint64_t)status.st_size - LESSER(offset, (uint64_t)status.st_size);
    uint64_t left = LESSER(request->file.length, INT64_MAX - LESSER(offset, INT64_MAX));

    send_entry(path, &status);
    while (left > 0) {
        ssize_t got = pread(fd, bytes, LESSER(left, sizeof(bytes)), (off_t)offset);
        if (got < 0)
            return FAIL_FILE(error, "read", path);
        if (got == 0)
            break;
        worker_send(&(struct message){MESSAGE_DATA, .data = span_of(bytes, (size_t)got)});
        offset += (uint64_t)got;
        left -= (uint64_t)got;
    }
    worker_send(&(struct message){.type = MESSAGE_END});
    return 0;
}

static int write_one(const char *path, const struct message *request, struct error *error)
{
    if (file_receive(path, request, error) < 0)
        return -1;
    send_result(path, request);
    return 0;
}

static int job_write(const char *path, const struct message *request, struct error *error)
{
    return write_one(path, request, error) < 0 ? -1 : worker_send_ok();
}

static int write_batch(struct error *error)
{
    char path[GUEST_PATH_MAX];

    for (struct message next; worker_receive(&next), next.type == MESSAGE_FILE_WRITE;) {
        if (file_resolve(next.file.path, path, error) < 0 || write_one(path, &next, error) < 0)
            return -1;
    }
    return worker_send_ok();
}

static int make_directory(const char *path, const struct message *request)
{
    bool has_mode = request->file.mode != FILE_MODE_DEFAULT;
    struct stat status;

    if (mkdir(path, has_mode ? 0700 : DIRECTORY_MODE) == 0)
        return has_mode ? chmod(path, request->file.mode) : 0;
    if (errno != EEXIST)
        return -1;

    bool is_directory = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    errno = request->file.exclusive && !is_directory ? ENOTDIR : EEXIST;
    return is_directory && request->file.parents && !request->file.exclusive ? 0 : -1;
}

static int job_mkdir(const char *path, const struct message *request, struct error *error)
{
    if (request->file.parents && file_make_parents(path, error) < 0)
        return -1;
    if (make_directory(path, request) < 0)
        return FAIL_FILE(error, "create the directory", path);
    send_result(path, request);
    return worker_send_ok();
}

static int job_remove(const char *path, const struct message *request, struct error *error)
{
    const char *name = strrchr(path, '/') + 1;

    if (name[0] == '\0' || text_equal(name, ".."))
        return FAIL(error, ERROR_INVALID, "refusing to remove %s", path);
    if (remove(path) == 0)
        return worker_send_ok();
    if (errno != ENOTEMPTY || !request->file.recursive || tree_remove(path, error) < 0)
        return FAIL_FILE(error, "remove", path);
    return worker_send_ok();
}

static int job_rename(const char *path, const struct message *request, struct error *error)
{
    char new_path[GUEST_PATH_MAX];
    struct stat status;

    if (file_resolve(request->file.other, new_path, error) < 0)
        return -1;
    if (request->file.parents && lstat(path, &status) == 0 &&
        file_make_parents(new_path, error) < 0)
        return -1;

    AUTO_FREE char *both = xprintf("%.310s to %.310s", path, new_path);
    if (rename(path, new_path) < 0)
        return FAIL_FILE(error, "rename", both);
    send_result(new_path, request);
    return worker_send_ok();
}

static int job_symlink(const char *path, const struct message *request, struct error *error)
{
    struct stat status;

    if (request->file.parents && file_make_parents(path, error) < 0)
        return -1;
    /* Copying a tree a second time replaces its links, as it does its files. */
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && request->file.other[0] != '\0')
        unlink(path);
    if (symlink(request->file.other, path) < 0)
        return FAIL_FILE(error, "create the link", path);
    return worker_send_ok();
}

static int set_time(const struct message *request, struct error *error)
{
    int64_t ms = request->file.modified_ms;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {ms / 1000, ms % 1000 * NS_PER_MS}};
    char path[GUEST_PATH_MAX];

    if (file_resolve(request->file.path, path, error) < 0)
        return -1;
    if (utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) < 0)
        return FAIL_FILE(error, "set the time of", path);
    return 0;
}

static int set_times(const struct message *first, struct error *error)
{
    struct error later;
    bool has_failed = false;

    for (struct message next = *first; next.type == MESSAGE_FILE_SET_TIME; worker_receive(&next))
        has_failed |= set_time(&next, has_failed ? &later : error) < 0;
    return has_failed ? -1 : worker_send_ok();
}

static int run_file_job(const struct message *request, struct error *error)
{
    static file_job *const jobs[] = {
        [MESSAGE_FILE_STAT] = job_stat,     [MESSAGE_FILE_LIST] = job_list,
        [MESSAGE_FILE_READ] = job_read,     [MESSAGE_FILE_WRITE] = job_write,
        [MESSAGE_FILE_MKDIR] = job_mkdir,   [MESSAGE_FILE_REMOVE] = job_remove,
        [MESSAGE_FILE_RENAME] = job_rename, [MESSAGE_FILE_SYMLINK] = job_symlink,
    };
    char path[GUEST_PATH_MAX];

    if (file_act_for(request, error) < 0)
        return -1;
    if (request->type == MESSAGE_FILE_BATCH)
        return write_batch(error);
    if (request->type == MESSAGE_FILE_SET_TIME)
        return set_times(request, error);
    if (file_resolve(request->file.path, path, error) < 0)
        return -1;
    return jobs[request->type](path, request, error);
}

enum progress handle_file(struct stream *stream, const struct message *request, struct error *error)
{
    return worker_start(stream, request, run_file_job, error);
}
