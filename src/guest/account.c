#include "guest/account.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "guest/parse.h"

#define DATABASE_MAX MIB(4)
#define ROOT_ENTRY "root:x:0:0::/root:/bin/sh"

int account_read_database(const char *path, struct buffer *content, struct error *error)
{
    /* Without O_NONBLOCK a FIFO in its place would hang every request. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 ? errno != ENOENT : fd_read_all(fd, DATABASE_MAX, content) < 0)
        return FAIL(error, ERROR_PRECONDITION, "cannot read %s: %s", path, strerror(errno));
    return 0;
}

static const char *path_or(struct span path, const char *fallback)
{
    bool is_absolute = path.length > 0 && path.data[0] == '/';

    return is_absolute ? xstrndup((const char *)path.data, path.length) : fallback;
}

int account_find(const char *user, struct account *account, struct error *error)
{
    AUTO_BUFFER struct buffer users = {0};
    AUTO_BUFFER struct buffer groups = {0};
    struct passwd_entry entry;

    if (account_read_database("/etc/passwd", &users, error) < 0 ||
        account_read_database("/etc/group", &groups, error) < 0)
        return -1;

    const char *group = strchr(user, ':');
    AUTO_FREE char *name = xstrndup(user, strcspn(user, ":"));
    buffer_append_span(&users, span_of_text("\n" ROOT_ENTRY));
    /* As in a container, a number that no file knows is in root's group. */
    if (strspn(name, "0123456789") == strlen(name) &&
        !parse_passwd(buffer_span(&users), name, &entry))
        buffer_printf(&users, "\n%s:x:%s:0", name, name);
    if (!parse_passwd(buffer_span(&users), *name ? name : "0", &entry))
        return FAIL(error, ERROR_NO_USER, "the sandbox has no user \"%s\"", name);
    if (group && !parse_group(buffer_span(&groups), group + 1, &entry.gid))
        return FAIL(error, ERROR_NO_USER, "the sandbox has no group \"%s\"", group + 1);

    account->name = xstrndup((const char *)entry.name.data, entry.name.length);
    account->home = path_or(entry.home, "/");
    account->shell = path_or(entry.shell, "/bin/sh");
    account->uid = entry.uid;
    account->gid = entry.gid;
    account->group_count =
        parse_groups(buffer_span(&groups), &entry, account->groups, group ? 1 : ACCOUNT_GROUPS_MAX);
    return 0;
}

/* After a bare clone3 the C library would wait for the agent's other threads to switch too. */
static int switch_to(const struct account *account, uid_t real_uid, struct error *error)
{
    if (syscall(SYS_setgroups, account->group_count, account->groups) < 0 ||
        syscall(SYS_setresgid, account->gid, account->gid, account->gid) < 0 ||
        syscall(SYS_setresuid, real_uid, account->uid, real_uid) < 0)
        return FAIL_ERRNO(error, "cannot become the user \"%s\"", account->name);
    return 0;
}

int account_become(const struct account *account, struct error *error)
{
    return switch_to(account, account->uid, error);
}

int account_act_as(const char *user, struct account *account, struct error *error)
{
    if (syscall(SYS_setresuid, 0, 0, 0) < 0)
        return FAIL_ERRNO(error, "cannot become root again");
    return account_find(user, account, error) < 0 ? -1 : switch_to(account, 0, error);
}

int account_add_privileges(struct error *error)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, sets) < 0)
        return FAIL_ERRNO(error, "cannot read the agent's capabilities");
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
        sets[i].effective = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets) < 0)
        return FAIL_ERRNO(error, "cannot take root's permissions");
    return 0;
}
