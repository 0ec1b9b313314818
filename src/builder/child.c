#include "builder/child.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/string_list.h"

#define LOADER "ld-linux-x86-64.so.2"

static int enter(const char *root, struct error *error)
{
    if (chroot(root) < 0 || chdir("/") < 0)
        return FAIL_ERRNO(error, "cannot enter %s", root);
    return 0;
}

int child_start(struct child *child, const char *root, child_work *work, void *context,
                struct error *error)
{
    child->error =
        mmap(NULL, sizeof(*error), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    child->pid = child->error == MAP_FAILED ? -1 : fork();
    if (child->pid < 0)
        return FAIL_ERRNO(error, "cannot start a process");
    if (child->pid > 0)
        return 0;

    struct error failure;
    if (enter(root, &failure) == 0 && work(context, &failure) == 0)
        _exit(0);
    *child->error = failure;
    _exit(1);
}

int child_wait(struct child *child, struct error *error)
{
    int status;

    if (waitpid(child->pid, &status, 0) < 0)
        return FAIL_ERRNO(error, "cannot wait for a process");
    *error = *child->error;
    munmap(child->error, sizeof(*error));
    if (error->code)
        return -1;
    if (WIFSIGNALED(status))
        return FAIL(error, ERROR_INVALID, "it was ended by signal %d%s", WTERMSIG(status),
                    WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
    if (WEXITSTATUS(status) != 0)
        return FAIL(error, ERROR_INVALID, "it exited with %d", WEXITSTATUS(status));
    return 0;
}

int child_run(const char *root, child_work *work, void *context, struct error *error)
{
    struct child child;

    return child_start(&child, root, work, context, error) < 0 ? -1 : child_wait(&child, error);
}

static int execute(void *context, struct error *error)
{
    char **argv = context;

    execv(argv[0], argv);
    return FAIL_ERRNO(error, "cannot run %s", argv[0]);
}

int tool_run(const char *directory, const char *const *argv, struct error *error)
{
    AUTO_BUFFER struct buffer arguments = {0};

    strings_add(&arguments, "%s/" LOADER, directory);
    STRINGS_ADD(&arguments, "--library-path", directory);
    strings_add(&arguments, "%s/%s", directory, argv[0]);
    strings_add_all(&arguments, argv + 1);

    AUTO_FREE char **array = strings_to_array(buffer_span(&arguments));
    return child_run("/", execute, array, error) < 0 ? FAIL_WRAP(error, "%s failed", argv[0]) : 0;
}
