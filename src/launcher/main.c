/*
 * airlock-launcher: the only part of Airlock that holds privilege. It builds and ends jails for one
 * server, which it does not trust: every request is checked, and the most that one can get is a
 * program running in a jail. It never sees a byte from a guest or from the network.
 *
 * It starts in the data directory, serves the user who owns that, and closes standard error once
 * it listens. It exits when there is neither a server nor a jail. With --socket-activated, systemd
 * has made its socket.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"
#include "launcher/cgroup.h"
#include "launcher/jails.h"

#define FIRST_SERVER_TIMEOUT_MS 30000
/* A server that reads no results for this long is dropped. */
#define SEND_TIMEOUT_SECONDS 30
/* Where systemd puts the first socket that it passes. */
#define ACTIVATED_FD 3

/* A request that is answered once the jails that it killed are gone. */
struct stop {
    struct list node;
    uint32_t serial;
    char id[ID_SIZE];
    enum role first;
};

struct launcher {
    struct jails jails;
    struct list stops;
    uid_t owner;
    int listener;
    int server; /* or -1 */
};

static int watch(struct launcher *launcher, int *fd)
{
    return epoll_ctl(launcher->jails.epoll, EPOLL_CTL_ADD, *fd,
                     &(struct epoll_event){.events = EPOLLIN, .data.ptr = fd});
}

static void drop_server(struct launcher *launcher)
{
    epoll_ctl(launcher->jails.epoll, EPOLL_CTL_DEL, launcher->server, NULL);
    fd_close(&launcher->server);
    LIST_EACH (stop, &launcher->stops, struct stop, node)
        free(stop);
    list_init(&launcher->stops);
}

static void send_message(struct launcher *launcher, const struct launch_message *message)
{
    AUTO_BUFFER struct buffer encoded = {0};

    launch_encode(message, &encoded);
    if (unix_send(launcher->server, buffer_span(&encoded), NULL, 0) < 0)
        drop_server(launcher);
}

static void send_result(struct launcher *launcher, uint32_t serial, const struct error *error)
{
    send_message(launcher, &(struct launch_message){
                               LAUNCH_RESULT,
                               serial,
                               .result = {error ? error->code : 0, error ? error->message : ""},
                           });
}

/* The data directory's lock admits one server at a time, so a new one replaces the last. */
static void accept_server(struct launcher *launcher)
{
    AUTO_CLOSE int fd = accept4(launcher->listener, NULL, NULL, SOCK_CLOEXEC);
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    struct jails *jails = &launcher->jails;
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        (peer.uid != launcher->owner && peer.uid != 0) ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0)
        return;
    drop_server(launcher);
    launcher->server = fd_take(&fd);
    CHECK(watch(launcher, &launcher->server) == 0);
    send_message(launcher, &(struct launch_message){
                               LAUNCH_GREETING,
                               .greeting = {LAUNCH_PROTOCOL_VERSION, geteuid() == 0,
                                            jails->cgroup < 0 ? jails->cgroup_problem.message : ""},
                           });
}

enum {
    ANSWER_LATER = 1
};

static int begin_stop(struct launcher *launcher, const struct launch_message *request,
                      enum role first, struct error *error)
{
    if (!jails_kill(&launcher->jails, request->id, first))
        return 0;
    if (list_count(&launcher->stops) >= JAILS_MAX)
        return FAIL(error, ERROR_BUSY, "too many jails are being stopped");

    struct stop *stop = NEW(struct stop);
    stop->serial = request->serial;
    text_copy(stop->id, sizeof(stop->id), request->id);
    stop->first = first;
    list_append(&launcher->stops, &stop->node);
    return ANSWER_LATER;
}

static int adjust(struct jails *jails, const struct launch_message *request, struct error *error)
{
    struct jail *vm = jails_find(jails, request->id, ROLE_VM);

    if (!vm)
        return FAIL(error, ERROR_NOT_FOUND, "the VM has ended");
    if (request->type == LAUNCH_PROMOTE)
        return jail_promote(jails, vm, error);
    return jails->cgroup < 0 ? 0
                             : cgroup_set_cpu(jails->cgroup, vm->id, request->set_cpu.vcpu, error);
}

static int perform(struct launcher *launcher, const struct launch_message *request, const int *fds,
                   struct error *error)
{
    switch (request->type) {
    case LAUNCH_START:
    case LAUNCH_START_DIALER:
    case LAUNCH_START_GATEWAY:
        return jail_start(&launcher->jails, request, fds, error);
    case LAUNCH_STOP:
        return begin_stop(launcher, request, ROLE_VM, error);
    case LAUNCH_STOP_NETWORK:
        return begin_stop(launcher, request, ROLE_DIALER, error);
    case LAUNCH_PROMOTE:
    case LAUNCH_SET_CPU:
        return adjust(&launcher->jails, request, error);
    default:
        return FAIL(error, ERROR_INVALID, "the launcher takes no such request");
    }
}

static void serve_request(struct launcher *launcher)
{
    uint8_t bytes[LAUNCH_MESSAGE_MAX];
    struct launch_message request;
    int fds[PASSED_FDS_MAX];
    struct error error;

    long size = unix_receive(launcher->server, bytes, sizeof(bytes), fds);
    if (size <= 0 || !launch_decode(span_of(bytes, (size_t)size), &request)) {
        drop_server(launcher);
    } else {
        int result = perform(launcher, &request, fds, &error);
        if (result != ANSWER_LATER)
            send_result(launcher, request.serial, result < 0 ? &error : NULL);
    }
    passed_fds_close(fds);
}

static struct stop *find_finished_stop(struct launcher *launcher, const char *id)
{
    LIST_EACH (stop, &launcher->stops, struct stop, node) {
        if (text_equal(stop->id, id) && !jails_kill(&launcher->jails, id, stop->first))
            return stop;
    }
    return NULL;
}

static void on_jail_ended(struct launcher *launcher, struct jail *jail)
{
    AUTO_FREE char *id = xstrdup(jail->id);

    jail_forget(&launcher->jails, jail);
    for (struct stop *stop; (stop = find_finished_stop(launcher, id)); free(stop)) {
        list_remove(&stop->node);
        send_result(launcher, stop->serial, NULL);
    }
}

static void serve(struct launcher *launcher)
{
    int timeout_when_idle = FIRST_SERVER_TIMEOUT_MS;

    for (;;) {
        bool is_idle = launcher->server < 0 && list_is_empty(&launcher->jails.all);
        struct epoll_event event;

        int count = epoll_wait(launcher->jails.epoll, &event, 1, is_idle ? timeout_when_idle : -1);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return;
        timeout_when_idle = 0;
        if (event.data.ptr == &launcher->listener)
            accept_server(launcher);
        else if (event.data.ptr == &launcher->server)
            serve_request(launcher);
        else
            on_jail_ended(launcher, event.data.ptr);
    }
}

/* Callers are checked by uid. A chmod or chown here could be raced with a link. */
static int make_listener(void)
{
    umask(0);
    unlink(LAUNCHER_SOCKET);

    int listener = unix_listen(LAUNCHER_SOCKET, SOCK_SEQPACKET);
    umask(022);
    return listener;
}

static int inherit_listener(void)
{
    return fcntl(ACTIVATED_FD, F_SETFD, FD_CLOEXEC) < 0 ? -1 : ACTIVATED_FD;
}

static int start(struct launcher *launcher, bool is_activated, struct error *error)
{
    struct rlimit files;
    struct stat directory;
    int epoll = epoll_create1(EPOLL_CLOEXEC);

    if (epoll < 0 || stat(".", &directory) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return FAIL_ERRNO(error, "cannot start");
    launcher->owner = directory.st_uid;
    list_init(&launcher->stops);
    if (jails_open(&launcher->jails, epoll, error) < 0)
        return -1;

    launcher->listener = is_activated ? inherit_listener() : make_listener();
    if (launcher->listener < 0 || watch(launcher, &launcher->listener) < 0)
        return FAIL_ERRNO(error, "cannot listen on " LAUNCHER_SOCKET);

    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(null, STDERR_FILENO) < 0)
        return FAIL_ERRNO(error, "cannot detach");
    return 0;
}

int main(int argc, char **argv)
{
    static struct launcher launcher = {.server = -1};
    bool is_activated = argc == 2 && text_equal(argv[1], "--socket-activated");
    struct error error;

    if (argc > 1 && !is_activated) {
        fputs("airlock-launcher is started by `airlock serve` or by its systemd unit\n", stderr);
        return 2;
    }
    /* Neither the server's terminal nor its descriptors may tie us to it. */
    setsid();
    close_range(is_activated ? ACTIVATED_FD + 1 : STDERR_FILENO + 1, ~0U, 0);
    signal(SIGPIPE, SIG_IGN);
    if (start(&launcher, is_activated, &error) < 0) {
        fputs(error.message, stderr);
        return 1;
    }
    serve(&launcher);
    return 0;
}
