#include "cli/local.h"

#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"
#include "cli/cache.h"
#include "cli/data_directory.h"
#include "cli/lease.h"
#include "core/key.h"

#define LINE_MAX_BYTES KIB(1)
#define LOG_MAX MIB(1)
/* A first start copies the template and boots it. */
#define START_TIMEOUT_MS 600000
#define STOP_TIMEOUT_MS 60000
#define PATIENCE_MS 1000
#define CONNECT_INTERVAL_MS 5

/* The directory's owner may be less trusted than we are, and must not have us send it a file. */
static char *read_line(int directory, const char *name)
{
    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    AUTO_BUFFER struct buffer content = {0};

    if (fd < 0 || fd_read_all(fd, LINE_MAX_BYTES, &content) < 0)
        return NULL;

    const char *text = buffer_text(&content);
    text += strspn(text, " \t\r\n");
    return xstrndup(text, strcspn(text, " \t\r\n"));
}

static int read_address(struct local_server *server, int directory, const char *path,
                        struct error *error)
{
    AUTO_FREE char *url = read_line(directory, URL_FILE);
    if (!url)
        return FAIL(error, ERROR_UNAVAILABLE, "the server on %s is still starting", path);

    server->key = read_line(directory, ADMIN_KEY_FILE);
    if (!server->key)
        return FAIL_ERRNO(error, "cannot read %s/" ADMIN_KEY_FILE, path);
    server->tls_pin = read_line(directory, TLS_PIN_FILE);
    server->url = TAKE(url);
    return 0;
}

int local_server_find(struct local_server *server, struct error *error)
{
    AUTO_FREE char *path = data_directory_default();
    const char *service_path = data_directory_of_service();
    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0 && errno != ENOENT)
        return FAIL_ERRNO(error, "cannot open the data directory %s", path);
    if (directory >= 0 && data_directory_is_locked(directory))
        return read_address(server, directory, path, error);

    /* Only root and the service's user can open it. */
    AUTO_CLOSE int service =
        service_path ? open(service_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (service >= 0 && data_directory_is_locked(service))
        return read_address(server, service, service_path, error);
    return FAIL(error, ERROR_UNAVAILABLE,
                "no server runs on %s; start `airlock serve`, or set AIRLOCK_URL and "
                "AIRLOCK_API_KEY",
                path);
}

/* In a session of its own, it gets neither our terminal's signals nor our pipes. */
static int spawn_server(int log, pid_t *pid, struct error *error)
{
    /* Its log lies in memory, and under `airlock mcp` it may serve requests for weeks. */
    static const char *const argv[] = {"airlock",
                                       "serve",
                                       "--embedded",
                                       "--listen=127.0.0.1:0",
                                       "--pool=base=0",
                                       "--log-level=warning",
                                       NULL};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t no_signals;

    sigemptyset(&no_signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int cause =
        self ? posix_spawn(pid, self, &actions, &attributes, (char *const *)argv, environ) : ENOENT;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = cause;
    return cause == 0 ? 0 : FAIL_ERRNO(error, "cannot start a server");
}

/* Forgets a server of ours that has exited, and fails unless it only lost a race. */
static int check_on_server(struct local_server *server, int log, struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    int status;

    if (server->pid == 0 || waitpid(server->pid, &status, WNOHANG) == 0)
        return 0;
    server->pid = 0;
    if (WIFEXITED(status) &&
        (WEXITSTATUS(status) == EXIT_DIRECTORY_TAKEN || WEXITSTATUS(status) == EXIT_SUCCESS))
        return 0;
    if (lseek(log, 0, SEEK_SET) == 0 && fd_read_all(log, LOG_MAX, &output) == 0)
        fputs(buffer_text(&output), stderr);
    return FAIL(error, ERROR_UNAVAILABLE,
                "the embedded server did not start; try `airlock doctor`");
}

/* Returns 1 once the server is ready, and 0 if there is none to lease yet or it went away. */
static int try_lease(struct local_server *server, int directory, struct error *error)
{
    /* The directory's own path may be too long for a socket's address. */
    AUTO_FREE char *path = xprintf("/proc/self/fd/%d/" LEASE_SOCKET, directory);
    AUTO_CLOSE int lease = unix_connect(path, SOCK_STREAM);
    struct pollfd wait = {lease, POLLIN};
    char ready;

    int count = poll(&wait, 1, lease < 0 ? CONNECT_INTERVAL_MS : PATIENCE_MS);
    if (count == 0 && lease >= 0) {
        if (isatty(STDERR_FILENO))
            fputs("airlock: booting the template; later runs start from its snapshot\n", stderr);
        count = poll(&wait, 1, START_TIMEOUT_MS);
    }
    if (count < 0) {
        server->lease = fd_take(&lease);
        return FAIL_ERRNO(error, "cannot wait for the embedded server");
    }
    if (count == 0 || read(lease, &ready, 1) != 1)
        return 0;
    server->lease = fd_take(&lease);
    return 1;
}

static int lease_embedded_server(struct local_server *server, int directory, struct error *error)
{
    int64_t deadline = clock_monotonic_ms() + START_TIMEOUT_MS;
    AUTO_CLOSE int log = memfd_create("server-log", MFD_CLOEXEC);

    server->is_embedded = true;
    server->lease = -1;
    while (clock_monotonic_ms() < deadline) {
        if (check_on_server(server, log, error) < 0 ||
            (server->pid == 0 && !data_directory_is_locked(directory) &&
             spawn_server(log, &server->pid, error) < 0))
            return -1;

        int leased = try_lease(server, directory, error);
        if (leased != 0)
            return leased < 0 ? -1 : 0;
    }
    return FAIL(error, ERROR_UNAVAILABLE, "the embedded server did not start in time");
}

int local_server_find_or_start(struct local_server *server, struct error *error)
{
    AUTO_FREE char *path = data_directory_default();
    AUTO_FREE char *cache = cache_directory_default();

    if (local_server_find(server, error) == 0)
        return 0;
    if (error->code != ERROR_UNAVAILABLE || cache_prepare(cache, error) < 0)
        return -1;

    AUTO_CLOSE int directory = data_directory_open(path, true, error);
    if (directory < 0 || lease_embedded_server(server, directory, error) < 0)
        return -1;
    return read_address(server, directory, path, error);
}

static void end_lease(struct local_server *server)
{
    struct pollfd wait = {server->lease, POLLIN};
    char ready;

    /* Interrupted before it had a lease to end, we take back the server that we started. */
    if (server->lease < 0 && server->pid > 0 && kill(server->pid, SIGTERM) == 0)
        waitpid(server->pid, NULL, 0);
    if (server->lease < 0)
        return;
    shutdown(server->lease, SHUT_WR);
    while (poll(&wait, 1, STOP_TIMEOUT_MS) > 0 && read(server->lease, &ready, 1) > 0) {
    }
    fd_close(&server->lease);
}

void local_server_release(struct local_server *server)
{
    if (server->is_embedded)
        end_lease(server);
    free(server->url);
    free(server->key);
    free(server->tls_pin);
    *server = (struct local_server){0};
}
