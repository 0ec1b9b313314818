#include "core/preparer.h"

#include <errno.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/program.h"
#include "core/template.h"

int preparer_start(struct preparer *preparer, const char *cache, struct error *error)
{
    AUTO_FREE char *path = program_sibling("airlock-prepare");
    const char *const argv[] = {path, "--stand-by", cache, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL_ERRNO(error, "cannot make a socket");

    AUTO_CLOSE int ours = ends[0];
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int cause = posix_spawn(&pid, path, &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    /* It goes into the background at once. */
    errno = cause;
    if (cause != 0 || TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0)) < 0)
        return FAIL_ERRNO(error, "cannot run %s", path);
    AUTO_FREE char *absolute = realpath(cache, NULL);
    preparer->command =
        xprintf("%s --template " TEMPLATE_INTERPRETER " %s", path, absolute ?: cache);
    preparer->socket = fd_take(&ours);
    return 0;
}

static int fail_with_remedy(const struct preparer *preparer, const char *what, struct error *error)
{
    return FAIL(
        error, ERROR_PRECONDITION,
        "%s. A server without the privilege, such as the systemd service, needs root to run `%s`",
        what, preparer->command);
}

int preparer_ask(struct preparer *preparer, struct error *error)
{
    char answer;

    if (!preparer->is_busy) {
        if (send(preparer->socket, "\n", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
            return fail_with_remedy(preparer, "no airlock-prepare stands by", error);
        preparer->is_busy = true;
        return 0;
    }
    if (recv(preparer->socket, &answer, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
        return 0;
    preparer->is_busy = false;
    return fail_with_remedy(preparer, "airlock-prepare failed; the server's log says why", error);
}

void preparer_release(struct preparer *preparer)
{
    fd_close(&preparer->socket);
    free(TAKE(preparer->command));
}
