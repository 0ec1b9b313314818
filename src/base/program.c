#include "base/program.h"

#include <errno.h>
#include <libgen.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define OUTPUT_MAX MIB(1)

char *program_find(const char *name)
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? xstrdup(name) : NULL;

    const char *path = getenv("PATH");
    AUTO_FREE char *directories = xprintf("%s:/usr/sbin:/sbin", path ? path : "/usr/bin:/bin");
    char *rest = directories;
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *candidate = xprintf("%s/%s", directory, name);
        if (directory[0] == '/' && access(candidate, X_OK) == 0)
            return TAKE(candidate);
    }
    return NULL;
}

char *program_sibling(const char *name)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);

    return xprintf("%s/%s", self ? dirname(self) : "/proc/self/exe", name);
}

static int spawn(const char *path, const char *const *argv, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int cause = posix_spawn(pid, path, &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = cause;
    return cause == 0 ? 0 : -1;
}

int program_run(const char *const *argv, struct buffer *output, struct error *error)
{
    AUTO_FREE char *path = program_find(argv[0]);
    int ends[2] = {-1, -1};
    int status;
    pid_t pid;

    if (!path)
        return FAIL(error, ERROR_PRECONDITION, "%s is not installed", argv[0]);
    if (output && pipe2(ends, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot run %s", path);

    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    if (spawn(path, argv, output ? writer : STDERR_FILENO, &pid) < 0)
        return FAIL_ERRNO(error, "cannot run %s", path);
    fd_close(&writer);
    int read_result = output ? fd_read_all(reader, OUTPUT_MAX, output) : 0;
    fd_close(&reader);

    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return FAIL_ERRNO(error, "cannot wait for %s", path);
    if (status != 0 || read_result < 0)
        return FAIL(error, ERROR_INTERNAL, "%s failed%s%s", argv[0], output ? ": " : "",
                    output ? buffer_text(output) : "");
    return 0;
}
