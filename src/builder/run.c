/* RUN: a command in the layers so far, whose processes all end with it. */
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "builder/child.h"
#include "builder/overlay.h"
#include "guest/account.h"
#include "proto/login_path.h"

/* A layer above the image's, for what a command needs to see and the image must not keep. */
#define SCAFFOLD "scaffold"
#define SCRIPT "/.airlock-script"
#define HOSTS_MAX KIB(64)

struct command {
    json_t *job;
    struct buffer hosts;
};

static int put_file(const char *path, const char *content, bool append, mode_t mode,
                    struct error *error)
{
    AUTO_FREE char *parent = xstrndup(path, (size_t)(basename(path) - path));

    if (directory_make(parent, 0755, error) < 0)
        return -1;
    /* It may be a link that leads nowhere. */
    if (!append || access(path, F_OK) < 0)
        unlink(path);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, mode);
    if (fd < 0 || fd_write_all(fd, span_of_text(content)) < 0)
        return FAIL_ERRNO(error, "cannot write %s", path);
    return 0;
}

static int put_scaffold(void *context, struct error *error)
{
    struct command *command = context;
    const char *script = json_text_in(command->job, "script");
    json_t *file;
    size_t i;

    json_array_foreach (json_object_get(command->job, "files"), i, file) {
        if (put_file(json_text_in(file, "path"), json_text_in(file, "content"),
                     json_is_true(json_object_get(file, "append")), 0644, error) < 0)
            return -1;
    }
    if (put_file("/etc/hosts", buffer_text(&command->hosts), false, 0644, error) < 0 ||
        (*script && put_file(SCRIPT, script, false, 0755, error) < 0) ||
        directory_make("/dev", 0755, error) < 0 || directory_make("/proc", 0755, error) < 0)
        return -1;
    return directory_make("/sys", 0755, error);
}

/* Written through an overlay, it follows the image's links and keeps its directories' modes. */
static int mount_root(struct command *command, struct error *error)
{
    AUTO_BUFFER struct buffer lowers = {0};

    if (file_read(AT_FDCWD, "/etc/hosts", HOSTS_MAX, &command->hosts, error) < 0 ||
        layers_mount(json_object_get(command->job, "layers"), &lowers, error) < 0 ||
        overlay_mount(buffer_text(&lowers), SCAFFOLD, ROOT, error) < 0 ||
        child_run(ROOT, put_scaffold, command, error) < 0)
        return -1;
    if (umount(ROOT) < 0)
        return FAIL_ERRNO(error, "cannot unmount the layers");

    AUTO_FREE char *all = xprintf(SCAFFOLD ":%s", buffer_text(&lowers));
    if (overlay_mount(all, UPPER, ROOT, error) < 0)
        return -1;
    if (mount("/dev", ROOT "/dev", NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount("/sys", ROOT "/sys", NULL, MS_BIND | MS_REC, NULL) < 0)
        return FAIL_ERRNO(error, "cannot mount /dev and /sys");
    return 0;
}

static void set_environment(json_t *env, const struct account *account)
{
    const char *name;
    json_t *value;

    clearenv();
    setenv("HOME", account->home, true);
    setenv("PATH", BUILDER_DEFAULT_PATH, true);
    json_object_foreach (env, name, value)
        setenv(name, json_string_value(value), true);
    login_path_keep();
}

static int execute(void *job, struct error *error)
{
    const char *workdir = json_text_in(job, "workdir");
    AUTO_BUFFER struct buffer arguments = {0};
    struct account account;
    json_t *argument;
    size_t i;

    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return FAIL_ERRNO(error, "cannot mount /proc");
    if ((*workdir && directory_make(workdir, 0755, error) < 0) ||
        account_find(json_text_in(job, "user"), &account, error) < 0)
        return -1;
    /* A user without a home stays in the root. */
    if (chdir(*workdir ? workdir : account.home) < 0 && *workdir)
        return FAIL_ERRNO(error, "cannot enter %s", workdir);
    /* So that any user can open /dev/stdout. */
    if (fchown(STDERR_FILENO, account.uid, account.gid) < 0)
        return FAIL_ERRNO(error, "cannot hand over the output");
    if (account_become(&account, error) < 0)
        return -1;

    json_array_foreach (json_object_get(job, "argv"), i, argument)
        strings_add(&arguments, "%s", json_string_value(argument));
    if (*json_text_in(job, "script"))
        strings_add(&arguments, SCRIPT);
    if (arguments.length == 0)
        return FAIL(error, ERROR_INVALID, "the command is empty");

    AUTO_FREE char **argv = strings_to_array(buffer_span(&arguments));
    set_environment(json_object_get(job, "env"), &account);
    execvp(argv[0], argv);
    return FAIL_ERRNO(error, "cannot run %s", argv[0]);
}

static int execute_apart(void *job, struct error *error)
{
    if (unshare(CLONE_NEWPID) < 0)
        return FAIL_ERRNO(error, "cannot make a pid namespace");
    return child_run(ROOT, execute, job, error);
}

int do_run(json_t *job, UNUSED json_t *result, struct error *error)
{
    struct command command = {job};
    int status = mount_root(&command, error);

    buffer_release(&command.hosts);
    return status < 0 ? -1 : child_run("/", execute_apart, job, error);
}
