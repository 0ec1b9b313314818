#include "guest/file_write.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/memory.h"
#include "guest/entry.h"
#include "guest/file_access.h"
#include "guest/worker.h"

#define FILE_MODE 0644
#define SYMLINKS_MAX 40
#define SPOOL_DIRECTORY "/tmp"

struct upload {
    const struct message *request;
    char *path; /* with a final link followed */
    char *directory;
    struct buffer metadata; /* the request's, which the content overwrites */
    bool exists;
    struct stat old;
    int spool;
    bool spool_is_beside; /* in the target's directory */
};

static void upload_release(struct upload *upload)
{
    free(upload->path);
    free(upload->directory);
    buffer_release(&upload->metadata);
    fd_close(&upload->spool);
}

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static int find_target(struct upload *upload)
{
    char target[GUEST_PATH_MAX];

    for (int i = 0; i < SYMLINKS_MAX; i++) {
        AUTO_FREE char *copy = xstrdup(upload->path);
        free(upload->directory);
        upload->directory = xstrdup(dirname(copy));

        upload->exists = lstat(upload->path, &upload->old) == 0;
        if (!upload->exists)
            return errno == ENOENT ? 0 : -1;
        if (!S_ISLNK(upload->old.st_mode))
            return 0;

        /* The kernel may forbid following it, as for a stranger's link in /tmp. */
        if (faccessat(AT_FDCWD, upload->path, F_OK, AT_EACCESS) < 0 && errno != ENOENT)
            return -1;
        ssize_t length = readlink(upload->path, target, sizeof(target) - 1);
        if (length < 0)
            return -1;
        target[length] = '\0';
        free(upload->path);
        upload->path =
            target[0] == '/' ? xstrdup(target) : xprintf("%s/%s", upload->directory, target);
    }
    errno = ELOOP;
    return -1;
}

/* An owner that gives a mode overrides the old one, as when a git repository is copied again. */
static bool may_overwrite(const struct upload *upload)
{
    return (upload->request->file.mode != FILE_MODE_DEFAULT && upload->old.st_uid == geteuid()) ||
           faccessat(AT_FDCWD, upload->path, W_OK, AT_EACCESS) == 0;
}

/* Finds out about missing permissions before the upload, not after it. */
static int open_spool(struct upload *upload)
{
    const int flags = O_TMPFILE | O_RDWR | O_CLOEXEC;

    if (upload->exists && !may_overwrite(upload))
        return -1;
    upload->spool = open(upload->directory, flags, FILE_MODE);
    upload->spool_is_beside = upload->spool >= 0;
    if (upload->spool < 0 && (upload->exists || errno == EOPNOTSUPP))
        upload->spool = open(SPOOL_DIRECTORY, flags, 0600);
    return upload->spool;
}

static int receive(int spool)
{
    struct message message;

    while (worker_receive(&message), message.type == MESSAGE_DATA) {
        if (fd_write_all(spool, message.data) < 0)
            return -1;
    }
    errno = ECANCELED;
    return message.type == MESSAGE_END ? 0 : -1;
}

static bool can_replace(const struct upload *upload)
{
    if (!upload->spool_is_beside || upload->request->file.append ||
        (upload->exists && upload->request->file.in_place))
        return false;
    return !upload->exists || (upload->old.st_nlink == 1 &&
                               fchown(upload->spool, upload->old.st_uid, upload->old.st_gid) == 0);
}

static int replace(const struct upload *upload)
{
    uint32_t mode = upload->request->file.mode;
    char name[ID_SIZE];

    AUTO_FREE char *source = xprintf("/proc/self/fd/%d", upload->spool);
    if (mode == FILE_MODE_DEFAULT && upload->exists)
        mode = upload->old.st_mode & ALLPERMS;
    if (mode != FILE_MODE_DEFAULT && fchmod(upload->spool, mode) < 0)
        return -1;
    if (!upload->exists && linkat(AT_FDCWD, source, AT_FDCWD, upload->path, AT_SYMLINK_FOLLOW) == 0)
        return 0;

    id_generate(name, UPLOAD_NAME_PREFIX);
    AUTO_FREE char *temporary = xprintf("%s/%s", upload->directory, name);
    if (linkat(AT_FDCWD, source, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) < 0)
        return -1;
    if (rename(temporary, upload->path) == 0)
        return 0;

    int cause = errno;
    unlink(temporary);
    errno = cause;
    return -1;
}

static int copy_content(int spool, int target)
{
    static uint8_t bytes[KIB(128)];
    ssize_t got;

    for (off_t offset = 0; (got = pread(spool, bytes, sizeof(bytes), offset)) > 0; offset += got) {
        if (fd_write_all(target, span_of(bytes, (size_t)got)) < 0)
            return -1;
    }
    return (int)got;
}

/* Claims the room first, so that a full disk leaves the target as it was. */
static int reserve_room(int target, bool append, off_t size)
{
    off_t start = append ? lseek(target, 0, SEEK_END) : 0;

    return fallocate(target, FALLOC_FL_KEEP_SIZE, start, size) < 0 && errno == ENOSPC ? -1 : 0;
}

/* Gives an old file what a new one would have. Some file systems allow no other owner. */
static int take_over(const struct upload *upload, int target)
{
    if (upload->old.st_uid != geteuid() && fchown(target, geteuid(), getegid()) < 0 &&
        errno != EPERM)
        return -1;
    return metadata_replace(target, buffer_span(&upload->metadata));
}

static int write_in_place(const struct upload *upload)
{
    bool append = upload->request->file.append;
    uint32_t mode = upload->request->file.mode;
    off_t size = lseek(upload->spool, 0, SEEK_END);
    AUTO_CLOSE int target =
        open(upload->path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC | (append ? O_APPEND : 0),
             FILE_MODE);

    if (target < 0 || (mode != FILE_MODE_DEFAULT && fchmod(target, mode) < 0) ||
        reserve_room(target, append, size) < 0 || copy_content(upload->spool, target) < 0)
        return -1;
    if (upload->request->file.in_place && take_over(upload, target) < 0)
        return -1;
    /* Files in /proc and /sys can be neither flushed nor cut. */
    return (append ? fdatasync(target) : ftruncate(target, size)) < 0 && errno != EINVAL ? -1 : 0;
}

/*
 * Watchers, ours and the workload's, have seen only a new name. This changes nothing, but shows
 * them the rest of an ordinary upload: the file gets its owner, is written and is closed.
 */
static int announce(const struct upload *upload)
{
    AUTO_CLOSE int fd = open(upload->path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    /* One of them may have taken it away already. */
    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    return fchown(fd, status.st_uid, status.st_gid) < 0 ? -1 : ftruncate(fd, status.st_size);
}

static int commit(const struct upload *upload)
{
    if (can_replace(upload)) {
        if (replace(upload) == 0)
            return upload->request->file.in_place ? announce(upload) : 0;
        if (errno != EBUSY)
            return -1;
    }
    return write_in_place(upload);
}

/* Once it has begun, it is finished even if the request is abandoned. */
static int commit_undisturbed(const struct upload *upload)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    int result = commit(upload);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}

int file_receive(const char *path, const struct message *request, struct error *error)
{
    __attribute__((cleanup(upload_release))) struct upload upload = {
        .request = request, .path = xstrdup(path), .spool = -1};

    if (request->file.path[strlen(request->file.path) - 1] == '/')
        return FAIL(error, ERROR_INVALID, "cannot write %s/: a file's name cannot end in /", path);
    buffer_append_span(&upload.metadata, request->file.metadata);
    if (find_target(&upload) < 0)
        return FAIL_FILE(error, "write", path);
    if (upload.exists && file_require_regular(upload.old.st_mode, "write", path, error) < 0)
        return -1;
    if (open_spool(&upload) < 0 && errno == ENOENT && request->file.parents) {
        if (file_make_parents(path, error) < 0)
            return -1;
        open_spool(&upload);
    }
    if (upload.spool < 0)
        return FAIL_FILE(error, "write", path);
    /* Also if the spool will only be copied: metadata that does not fit is refused beforehand. */
    if (metadata_add(upload.spool, buffer_span(&upload.metadata)) < 0)
        return FAIL_FILE(error, "store the metadata of", path);
    if (receive(upload.spool) < 0 || commit_undisturbed(&upload) < 0)
        return FAIL_FILE(error, "write", path);
    return 0;
}
