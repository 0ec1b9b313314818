#include "core/launcher.h"

#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/socket.h"
#include "base/text.h"

#define GREETING_TIMEOUT_MS 60000

struct call {
    struct list node;
    uint32_t serial;
    struct buffer encoded;
    int fds[PASSED_FDS_MAX];
    size_t fd_count;
    launcher_callback *callback;
    void *context;
};

struct launcher {
    uv_poll_t poll;
    int socket;
    uint32_t last_serial;
    struct list unsent;
    struct list unanswered;
};

/* Fails with errno set; EPROTO also stands for the end of the connection. */
static int receive(int socket, uint8_t bytes[LAUNCH_MESSAGE_MAX], struct launch_message *message)
{
    ssize_t size = recv(socket, bytes, LAUNCH_MESSAGE_MAX, 0);

    if (size < 0)
        return -1;
    errno = EPROTO;
    return launch_decode(span_of(bytes, (size_t)size), message) ? 0 : -1;
}

static int greet(struct launcher_link *link, struct error *error)
{
    AUTO_CLOSE int socket = unix_connect(LAUNCHER_SOCKET, SOCK_SEQPACKET);
    uint8_t bytes[LAUNCH_MESSAGE_MAX];
    struct launch_message message;

    if (socket < 0 || poll(&(struct pollfd){socket, POLLIN}, 1, GREETING_TIMEOUT_MS) < 0 ||
        receive(socket, bytes, &message) < 0 || message.type != LAUNCH_GREETING)
        return FAIL_ERRNO(error, "cannot reach the launcher");
    link->socket = fd_take(&socket);
    link->is_root = message.greeting.is_root;
    text_copy(link->limits_problem, sizeof(link->limits_problem), message.greeting.limits_problem);
    return 0;
}

/* The launcher closes its standard error once it listens, or else says there what went wrong. */
static int spawn(struct launcher_link *link, struct error *error)
{
    AUTO_FREE char *path = program_sibling("airlock-launcher");
    AUTO_BUFFER struct buffer complaint = {0};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot make a pipe");

    AUTO_CLOSE int reader = ends[0];
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    int cause =
        posix_spawn(&link->child, path, &actions, NULL, (char *[]){path, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    errno = cause;
    if (cause != 0 || fd_read_all(reader, ERROR_MESSAGE_MAX, &complaint) < 0)
        return FAIL_ERRNO(error, "cannot run %s", path);
    if (complaint.length > 0)
        return FAIL(error, ERROR_PRECONDITION, "the launcher: %s", buffer_text(&complaint));
    return 0;
}

int launcher_connect(struct launcher_link *link, struct error *error)
{
    *link = (struct launcher_link){.socket = -1};
    if (greet(link, error) == 0)
        return 0;
    /* One that is there but silent must not get a rival. */
    if (errno == EAGAIN || spawn(link, error) < 0)
        return -1;
    return greet(link, error);
}

static _Noreturn void lose_launcher(void)
{
    log_error("the launcher has ended; start the server again, and it takes its sandboxes back");
    _exit(1);
}

static void close_fds(struct call *call)
{
    while (call->fd_count > 0)
        fd_close(&call->fds[--call->fd_count]);
}

static void call_free(struct call *call)
{
    list_remove(&call->node);
    close_fds(call);
    buffer_release(&call->encoded);
    free(call);
}

static void deliver(struct launcher *launcher, const struct launch_message *result)
{
    struct error error;

    error_set(&error, result->result.code, "%s", result->result.text);
    LIST_EACH (call, &launcher->unanswered, struct call, node) {
        if (call->serial != result->serial)
            continue;
        if (call->callback)
            call->callback(call->context, error.code ? &error : NULL);
        else if (error.code && error.code != ERROR_NOT_FOUND)
            log_warning("the launcher: %s", error.message);
        call_free(call);
        return;
    }
}

static void on_poll(uv_poll_t *poll, int status, int events);

static void flush(struct launcher *launcher)
{
    LIST_EACH (call, &launcher->unsent, struct call, node) {
        if (unix_send(launcher->socket, buffer_span(&call->encoded), call->fds, call->fd_count) <
            0) {
            if (errno != EAGAIN)
                lose_launcher();
            break;
        }
        close_fds(call);
        list_remove(&call->node);
        list_append(&launcher->unanswered, &call->node);
    }
    uv_poll_start(&launcher->poll,
                  UV_READABLE | (list_is_empty(&launcher->unsent) ? 0 : UV_WRITABLE), on_poll);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct launcher *launcher = poll->data;
    uint8_t bytes[LAUNCH_MESSAGE_MAX];
    struct launch_message message;

    if (status < 0)
        lose_launcher();
    if (events & UV_WRITABLE)
        flush(launcher);
    if (!(events & UV_READABLE))
        return;
    if (receive(launcher->socket, bytes, &message) == 0 && message.type == LAUNCH_RESULT)
        deliver(launcher, &message);
    else if (errno != EAGAIN)
        lose_launcher();
}

struct launcher *launcher_new(uv_loop_t *loop, int socket)
{
    struct launcher *launcher = NEW(struct launcher);

    launcher->socket = socket;
    list_init(&launcher->unsent);
    list_init(&launcher->unanswered);
    CHECK(uv_poll_init(loop, &launcher->poll, socket) == 0);
    launcher->poll.data = launcher;
    flush(launcher);
    return launcher;
}

static void on_closed(uv_handle_t *handle)
{
    struct launcher *launcher = handle->data;

    fd_close(&launcher->socket);
    free(launcher);
}

bool launcher_is_idle(const struct launcher *launcher)
{
    return list_is_empty(&launcher->unsent) && list_is_empty(&launcher->unanswered);
}

void launcher_close(struct launcher *launcher)
{
    uv_close((uv_handle_t *)&launcher->poll, on_closed);
}

void launcher_call(struct launcher *launcher, struct launch_message request, const int *fds,
                   size_t fd_count, launcher_callback *callback, void *context)
{
    struct call *call = NEW(struct call);

    request.serial = call->serial = ++launcher->last_serial;
    launch_encode(&request, &call->encoded);
    for (; call->fd_count < fd_count; call->fd_count++)
        call->fds[call->fd_count] = fds[call->fd_count];
    call->callback = callback;
    call->context = context;
    list_append(&launcher->unsent, &call->node);
    flush(launcher);
}
