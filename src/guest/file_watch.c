#include "guest/file_watch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/id.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"
#include "guest/entry.h"
#include "guest/file_access.h"
#include "guest/file_write.h"
#include "guest/watched_tree.h"

#define WATCHED_EVENTS                                                                             \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR | IN_EXCL_UNLINK)
#define TOP_ENDED (IN_DELETE_SELF | IN_MOVE_SELF)

/* One child has one watch. */
static struct {
    char top[GUEST_PATH_MAX];
    int top_descriptor;
    struct stat top_status;
    bool is_recursive;
    bool is_detailed;
    struct watched_tree tree;
    /* A directory that has just left its place. The next event tells whether it stays in view. */
    char *moving;
    uint32_t moving_cookie;
} watched;

static char *join(const char *directory, const char *name)
{
    return xprintf("%s/%s", text_equal(directory, "/") ? "" : directory, name);
}

/* A path that is too long for a message is too long for every other request as well. */
static void report(enum change_kind kind, const char *path)
{
    const char *name = path + strlen(watched.top);
    struct message message = {MESSAGE_CHANGE, .change = {kind, ".", {.path = path}}};
    struct stat status;

    if (strlen(path) >= GUEST_PATH_MAX)
        return;
    if (*name)
        message.change.name = name + (*name == '/');
    if (watched.is_detailed && kind != CHANGE_REMOVED && kind != CHANGE_MOVED_AWAY &&
        lstat(path, &status) == 0)
        message.change.entry = entry_describe(path, &status);
    worker_send(&message);
}

/* An upload has passing names: the kernel's "#" and a number, and perhaps one of ours. */
static bool is_upload_in_progress(const char *name, const char *path, uint32_t mask)
{
    if (name[0] == '#' && name[1 + strspn(name + 1, "0123456789")] == '\0')
        return (mask & (IN_ATTRIB | IN_MODIFY)) && access(path, F_OK) < 0;
    return id_is_valid(name, UPLOAD_NAME_PREFIX);
}

/* Lists the subdirectories. With `is_new`, also reports what got there before the watch did. */
static void scan(const char *path, bool is_new, struct buffer *subdirectories)
{
    DIR *directory = opendir(path);
    struct stat status;

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;
        bool may_matter = is_new || entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;

        if (!may_matter || text_equal(name, ".") || text_equal(name, "..") ||
            id_is_valid(name, UPLOAD_NAME_PREFIX) ||
            fstatat(dirfd(directory), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;

        AUTO_FREE char *inner = join(path, name);
        if (is_new)
            report(CHANGE_CREATED, inner);
        if (is_new && S_ISREG(status.st_mode) && status.st_size > 0)
            report(CHANGE_WRITTEN, inner);
        /* A mount can show the top again below itself. */
        if (S_ISDIR(status.st_mode) && (status.st_ino != watched.top_status.st_ino ||
                                        status.st_dev != watched.top_status.st_dev))
            STRINGS_ADD(subdirectories, inner);
    }
    closedir(directory);
}

static int fail_to_watch(const char *path, struct error *error)
{
    if (errno != ENOSPC)
        return FAIL_FILE(error, "watch", path);
    return FAIL(error, ERROR_PRECONDITION,
                "cannot watch %.512s: more directories than fs.inotify.max_user_watches allows",
                path);
}

/* Watches the directories in `pending` and all below them, but for those private or gone. */
static int descend(struct buffer *pending, bool is_new, struct error *error)
{
    while (pending->length > 0) {
        AUTO_FREE char *path = xstrdup(buffer_text(pending));

        buffer_consume(pending, strlen(path) + 1);
        if (watched_tree_add(&watched.tree, path, WATCHED_EVENTS | IN_DONT_FOLLOW | IN_MASK_ADD) >=
            0)
            scan(path, is_new, pending);
        else if (errno == ENOSPC || errno == ENOMEM)
            return fail_to_watch(path, error);
    }
    return 0;
}

static enum change_kind kind_of(uint32_t mask)
{
    if (mask & (IN_CREATE | IN_MOVED_TO))
        return CHANGE_CREATED;
    if (mask & (IN_DELETE | IN_DELETE_SELF))
        return CHANGE_REMOVED;
    if (mask & (IN_MOVED_FROM | IN_MOVE_SELF))
        return CHANGE_MOVED_AWAY;
    return mask & IN_MODIFY ? CHANGE_WRITTEN : CHANGE_ATTRIBUTES;
}

static void settle_move(const struct inotify_event *next)
{
    AUTO_FREE char *from = TAKE(watched.moving);
    const char *directory = watched_tree_path(&watched.tree, next->wd);

    if (directory && (next->mask & IN_MOVED_TO) && next->cookie == watched.moving_cookie) {
        AUTO_FREE char *to = join(directory, next->name);
        watched_tree_move(&watched.tree, from, to);
    } else {
        watched_tree_drop(&watched.tree, from);
    }
}

static int follow_directory(const struct inotify_event *event, const char *path,
                            struct error *error)
{
    AUTO_BUFFER struct buffer pending = {0};

    if (event->mask & IN_MOVED_FROM) {
        watched.moving = xstrdup(path);
        watched.moving_cookie = event->cookie;
    }
    if (event->mask & (IN_CREATE | IN_MOVED_TO))
        STRINGS_ADD(&pending, path);
    return descend(&pending, event->mask & IN_CREATE, error);
}

static int take_event(const struct inotify_event *event, struct error *error)
{
    if (event->mask & IN_Q_OVERFLOW)
        return FAIL(error, ERROR_PRECONDITION,
                    "changes in %.512s came faster than they were read, and some are lost",
                    watched.top);
    if (watched.moving)
        settle_move(event);
    if (event->mask & IN_IGNORED)
        watched_tree_forget(&watched.tree, event->wd);

    const char *directory = watched_tree_path(&watched.tree, event->wd);
    if (!directory)
        return 0;
    /* What happens to any other directory itself is also told to its parent, with a name. */
    if (event->len == 0) {
        if (event->wd == watched.top_descriptor && (event->mask & (TOP_ENDED | IN_ATTRIB)))
            report(kind_of(event->mask), watched.top);
        if (event->mask & TOP_ENDED)
            watched_tree_drop(&watched.tree, watched.top);
        return 0;
    }

    AUTO_FREE char *path = join(directory, event->name);
    if (!is_upload_in_progress(event->name, path, event->mask))
        report(kind_of(event->mask), path);
    return watched.is_recursive && (event->mask & IN_ISDIR) ? follow_directory(event, path, error)
                                                            : 0;
}

/* Only those that wait now, so that a busy directory cannot put off the answer to a poll. */
static int take_waiting_events(struct error *error)
{
    static _Alignas(struct inotify_event) char bytes[KIB(16)];
    int waiting;

    if (ioctl(watched.tree.inotify, FIONREAD, &waiting) < 0)
        return FAIL_FILE(error, "watch", watched.top);
    if (waiting > 0)
        entries_prepare(watched.is_detailed);
    while (waiting > 0) {
        ssize_t got = read(watched.tree.inotify, bytes, sizeof(bytes));
        if (got < 0)
            return FAIL_FILE(error, "watch", watched.top);

        for (const char *next = bytes; next < bytes + got;) {
            const struct inotify_event *event = (const struct inotify_event *)next;

            if (take_event(event, error) < 0)
                return -1;
            next += sizeof(*event) + event->len;
        }
        waiting -= (int)got;
    }
    return 0;
}

static bool is_remote(const char *path)
{
    static const uint32_t kinds[] = {NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, CIFS_SUPER_MAGIC,
                                     SMB2_SUPER_MAGIC, FUSE_SUPER_MAGIC};
    struct statfs system;

    if (statfs(path, &system) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    }
    return false;
}

static int begin(const struct message *request, struct error *error)
{
    AUTO_BUFFER struct buffer pending = {0};
    char *top = watched.top;

    /* While still root, so that the watches do not come out of the user's allowance. */
    watched.tree.inotify = inotify_init1(IN_CLOEXEC);
    if (watched.tree.inotify < 0)
        return FAIL(error, ERROR_BUSY, "cannot start a watcher: %s", strerror(errno));
    watched.is_recursive = request->file.recursive;
    watched.is_detailed = request->file.detailed;
    if (file_act_for(request, error) < 0 || file_resolve(request->file.path, top, error) < 0)
        return -1;
    if (!request->file.allows_remote && is_remote(top))
        return FAIL(error, ERROR_INVALID,
                    "cannot watch %.512s: it is on a network mount, where changes can go unseen",
                    top);

    watched.top_descriptor = watched_tree_add(&watched.tree, top, WATCHED_EVENTS | TOP_ENDED);
    if (watched.top_descriptor < 0 || stat(top, &watched.top_status) < 0)
        return fail_to_watch(top, error);
    if (watched.is_recursive)
        scan(top, false, &pending);
    if (descend(&pending, false, error) < 0)
        return -1;
    worker_send(
        &(struct message){MESSAGE_ENTRY, .entry = entry_describe(top, &watched.top_status)});
    return 0;
}

int file_watch_job(const struct message *request, struct error *error)
{
    if (begin(request, error) < 0)
        return -1;
    for (;;) {
        struct pollfd sources[] = {{AGENT_FILENO, POLLIN}, {watched.tree.inotify, POLLIN}};
        struct message question;

        if (poll(sources, ARRAY_SIZE(sources), -1) < 0 && errno != EINTR)
            return FAIL_FILE(error, "watch", watched.top);

        bool is_asked = sources[0].revents != 0;
        if (is_asked)
            worker_receive(&question);
        if (take_waiting_events(error) < 0)
            return -1;
        if (is_asked)
            worker_send_ok();
    }
}
