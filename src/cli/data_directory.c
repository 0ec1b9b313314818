#include "cli/data_directory.h"

#include <dirent.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/jail.h"

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : NULL;
}

static char *default_directory(const char *own_name, const char *xdg_name, const char *below_home)
{
    const char *home = variable("HOME");
    const struct passwd *user = home ? NULL : getpwuid(geteuid());

    if (variable(own_name))
        return xstrdup(variable(own_name));
    if (variable(xdg_name))
        return xprintf("%s/airlock", variable(xdg_name));
    return xprintf("%s/%s/airlock", home ? home : user ? user->pw_dir : "", below_home);
}

char *data_directory_default(void)
{
    return default_directory("AIRLOCK_DATA_DIR", "XDG_DATA_HOME", ".local/share");
}

const char *data_directory_of_service(void)
{
    return variable("AIRLOCK_DATA_DIR") ? NULL : "/var/lib/airlock";
}

char *cache_directory_default(void)
{
    return default_directory("AIRLOCK_CACHE_DIR", "XDG_CACHE_HOME", ".cache");
}

/* A file system of its own has lost+found. */
bool data_directory_is_empty(int directory)
{
    DIR *listing = fdopendir(openat(directory, ".", DIRECTORY_FLAGS));
    bool empty = listing != NULL;

    for (struct dirent *entry; empty && (entry = readdir(listing));)
        empty = text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..") ||
                text_equal(entry->d_name, "lost+found");
    if (listing)
        closedir(listing);
    return empty;
}

static int settle_owner(int directory, uid_t uid, gid_t gid, const char *path, struct stat *status,
                        struct error *error)
{
    if (fstat(directory, status) < 0)
        return FAIL_ERRNO(error, "cannot examine %s", path);
    if (geteuid() != 0 && status->st_uid != geteuid())
        return FAIL(error, ERROR_PRECONDITION, "the data directory %s belongs to another user",
                    path);
    if (geteuid() != 0 || status->st_uid != 0)
        return 0;

    /* Another root may have taken it over, and begun to fill it, since we looked. */
    if (!data_directory_is_empty(directory) && fstat(directory, status) == 0 && status->st_uid == 0)
        return FAIL(error, ERROR_PRECONDITION,
                    "the data directory %s belongs to root and is not empty; the server does not "
                    "run as root, so use an empty one or give this one to the server's user",
                    path);
    if (fchown(directory, uid, gid) < 0 || fstat(directory, status) < 0)
        return FAIL_ERRNO(error, "cannot give %s to uid %u", path, uid);
    return 0;
}

int data_directory_open(const char *path, bool embedded, struct error *error)
{
    struct stat status;

    if (directory_make(path, 0700, error) < 0)
        return -1;

    AUTO_CLOSE int directory = open(path, DIRECTORY_FLAGS);
    if (directory < 0)
        return FAIL_ERRNO(error, "cannot open the data directory %s", path);
    if (settle_owner(directory, JAIL_UID_BASE, JAIL_UID_BASE, path, &status, error) < 0)
        return -1;
    if (!embedded)
        return fd_take(&directory);

    /* The owner is not trusted with root, and could have put a link here. */
    mkdirat(directory, EMBEDDED_DIRECTORY, 0700);
    AUTO_CLOSE int inner = openat(directory, EMBEDDED_DIRECTORY, DIRECTORY_FLAGS | O_NOFOLLOW);
    if (inner < 0)
        return FAIL_ERRNO(error, "cannot open %s/" EMBEDDED_DIRECTORY, path);
    if (settle_owner(inner, status.st_uid, status.st_gid, path, &status, error) < 0)
        return -1;
    return fd_take(&inner);
}

/* flock keeps other servers out. The record lock is one that clients can see without taking it. */
int data_directory_lock(int directory, struct error *error)
{
    if (flock(directory, LOCK_EX | LOCK_NB) == 0 &&
        fcntl(directory, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        return FAIL(error, ERROR_CONFLICT, "another server is using the data directory");
    return FAIL_ERRNO(error, "cannot lock the data directory");
}

bool data_directory_is_locked(int directory)
{
    struct flock lock = {.l_type = F_WRLCK};

    return fcntl(directory, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int data_directory_drop_privilege(int directory, struct error *error)
{
    struct stat owner;

    if (fstat(directory, &owner) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return FAIL_ERRNO(error, "cannot give up privilege");
    if (geteuid() != 0)
        return 0;

    uid_t uid = owner.st_uid;
    gid_t gid = owner.st_gid != 0 ? owner.st_gid : JAIL_UID_BASE;
    if (uid == 0)
        return FAIL(error, ERROR_PRECONDITION, "the data directory belongs to root");
    if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return FAIL_ERRNO(error, "cannot become uid %u", uid);
    return 0;
}
