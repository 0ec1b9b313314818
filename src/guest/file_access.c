#include "guest/file_access.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "guest/account.h"
#include "guest/entry.h"
#include "guest/parse.h"

static struct account account;

static enum error_code code_for(int cause)
{
    switch (cause) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERROR_FORBIDDEN;
    case EBUSY:
    case EEXIST:
    case ENOTEMPTY:
    case ETXTBSY:
        return ERROR_CONFLICT;
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
    case EXDEV:
        return ERROR_INVALID;
    case EDQUOT:
    case EFBIG:
    case ENOSPC:
        return ERROR_DISK_FULL;
    case EAGAIN:
    case ENFILE:
    case ENOMEM:
        return ERROR_BUSY;
    default:
        return ERROR_PRECONDITION;
    }
}

void file_set_error(struct error *error, const char *verb, const char *path)
{
    /* A long path must not push the cause out of the message. */
    error_set(error, code_for(errno), "cannot %s %.640s: %s", verb, path, strerror(errno));
}

int file_require_regular(mode_t mode, const char *verb, const char *path, struct error *error)
{
    if (S_ISREG(mode))
        return 0;
    return FAIL(error, ERROR_INVALID, "cannot %s %.640s: %s", verb, path,
                S_ISDIR(mode) ? "Is a directory" : "Not a regular file");
}

int file_make_parents(const char *path, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(path);

    if (directory_make(dirname(copy), DIRECTORY_MODE, error) < 0)
        return FAIL_FILE(error, "create the directories above", path);
    return 0;
}

int file_resolve(const char *given, char path[GUEST_PATH_MAX], struct error *error)
{
    if (given[0] == '\0')
        return FAIL(error, ERROR_INVALID, "the path is empty");
    if (!parse_path(account.home, given, path, GUEST_PATH_MAX))
        return FAIL(error, ERROR_INVALID, "the path exceeds %d bytes", GUEST_PATH_MAX - 1);
    return 0;
}

int file_act_for(const struct message *request, struct error *error)
{
    if (account_act_as(request->file.user, &account, error) < 0)
        return -1;
    entries_prepare(request->file.detailed);
    return request->file.privileged ? account_add_privileges(error) : 0;
}
