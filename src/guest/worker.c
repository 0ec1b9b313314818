#include "guest/worker.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "guest/loop.h"

/* Counts those that were abandoned while the kernel holds them, as on a frozen file system. */
#define WORKERS_MAX CHANNEL_STREAMS_MAX
#define SPARE_SECONDS 1
/* Jobs need not free everything, so a worker does not last for ever. */
#define JOBS_PER_WORKER_MAX 1024

/* Freed when both the exchange and the child have ended. */
struct worker {
    struct exchange exchange;
    struct list node;
    struct watch socket;
    pid_t pid; /* 0 once it is reaped */
    worker_job *job;
    enum message_type request;
    unsigned jobs_begun;
    bool has_succeeded;
};

static struct list workers = {&workers, &workers};
static struct worker *spare;
static struct watch spare_timer;
static uint8_t scratch[MESSAGE_SIZE_MAX];

void worker_send(const struct message *message)
{
    static struct buffer encoded;

    buffer_clear(&encoded);
    message_encode(message, &encoded);
    if (fd_write_all(AGENT_FILENO, buffer_span(&encoded)) < 0)
        _exit(EXIT_FAILURE);
}

int worker_send_ok(void)
{
    worker_send(&(struct message){.type = MESSAGE_OK});
    return 0;
}

void worker_receive(struct message *message)
{
    ssize_t got = read(AGENT_FILENO, scratch, sizeof(scratch));

    if (got <= 0 || !message_decode(span_of(scratch, (size_t)got), message))
        _exit(EXIT_FAILURE);
}

static _Noreturn void run_jobs(int socket, struct message request, worker_job *job)
{
    struct error error;

    CHECK(dup2(socket, AGENT_FILENO) == AGENT_FILENO);
    closefrom(AGENT_FILENO + 1);
    while (job(&request, &error) == 0)
        worker_receive(&request);

    struct message failure = message_from_error(&error);
    worker_send(&failure);
    _exit(EXIT_SUCCESS);
}

static bool is_last_reply(const struct worker *worker, enum message_type type)
{
    return type == MESSAGE_OK || type == MESSAGE_END || type == MESSAGE_ERROR ||
           worker->request == MESSAGE_FILE_STAT;
}

enum progress worker_take_reply(int socket, struct span *reply)
{
    ssize_t got;

    /* A child that left data unread is reported as a reset, once, ahead of its last words. */
    do {
        got = recv(socket, scratch, sizeof(scratch), MSG_DONTWAIT);
    } while (got < 0 && errno == ECONNRESET);
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? PROGRESS_WAITING : PROGRESS_FAILED;
    *reply = span_of(scratch, (size_t)got);
    return PROGRESS_DONE;
}

static enum progress relay_replies(struct worker *worker, struct error *error)
{
    while (stream_can_send(worker->exchange.stream)) {
        struct span reply;
        enum progress taken = worker_take_reply(worker->socket.fd, &reply);

        if (taken == PROGRESS_WAITING)
            break;
        if (taken == PROGRESS_FAILED)
            return FAIL(error, ERROR_UNAVAILABLE, "the operation was killed inside the sandbox");
        stream_send_encoded(worker->exchange.stream, reply);
        if (is_last_reply(worker, reply.data[0])) {
            worker->has_succeeded = reply.data[0] != MESSAGE_ERROR;
            return PROGRESS_DONE;
        }
    }
    return PROGRESS_WAITING;
}

static enum progress advance_worker(struct exchange *exchange, struct error *error)
{
    struct worker *worker = CONTAINER_OF(exchange, struct worker, exchange);
    struct stream *stream = exchange->stream;
    struct span message;
    uint32_t events = 0;

    if (stream->peer_closed)
        return PROGRESS_DONE;
    while (stream_peek(stream, &message)) {
        if (send(worker->socket.fd, message.data, message.length, MSG_DONTWAIT) < 0) {
            events = errno == EAGAIN ? EPOLLOUT : 0;
            break;
        }
        stream_consume(stream);
    }

    enum progress progress = relay_replies(worker, error);
    if (progress == PROGRESS_WAITING)
        watch_set(&worker->socket, events | (stream_can_send(stream) ? EPOLLIN : 0));
    return progress;
}

static void on_socket_ready(struct watch *watch)
{
    stream_mark_ready(CONTAINER_OF(watch, struct worker, socket)->exchange.stream);
}

static void free_if_ended(struct worker *worker)
{
    if (worker->pid == 0 && worker->socket.fd < 0) {
        list_remove(&worker->node);
        free(worker);
    }
}

static void dismiss(struct worker *worker)
{
    if (worker->pid)
        kill(worker->pid, SIGTERM);
    watch_close(&worker->socket);
    free_if_ended(worker);
}

void workers_dismiss_spare(void)
{
    CHECK(timerfd_settime(spare_timer.fd, 0, &(struct itimerspec){0}, NULL) == 0);
    if (spare)
        dismiss(TAKE(spare));
}

static void on_spare_timer(struct watch *watch)
{
    uint64_t expirations;

    if (read(watch->fd, &expirations, sizeof(expirations)) > 0)
        workers_dismiss_spare();
}

int workers_init(struct error *error)
{
    spare_timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (spare_timer.fd < 0)
        return FAIL_ERRNO(error, "cannot create a timer");
    spare_timer.on_ready = on_spare_timer;
    watch_set(&spare_timer, EPOLLIN);
    return 0;
}

static void release_worker(struct exchange *exchange)
{
    static const struct itimerspec once = {.it_value = {SPARE_SECONDS}};
    struct worker *worker = CONTAINER_OF(exchange, struct worker, exchange);

    if (spare || !worker->has_succeeded || worker->jobs_begun == JOBS_PER_WORKER_MAX) {
        dismiss(worker);
        return;
    }
    watch_set(&worker->socket, 0);
    CHECK(timerfd_settime(spare_timer.fd, 0, &once, NULL) == 0);
    spare = worker;
}

bool workers_on_exit(pid_t pid)
{
    LIST_EACH (worker, &workers, struct worker, node) {
        if (worker->pid == pid) {
            worker->pid = 0;
            free_if_ended(worker);
            return true;
        }
    }
    return false;
}

/* NULL if there is no spare for the job, or root has killed it. */
static struct worker *give_to_spare(const struct message *request, worker_job *job)
{
    AUTO_BUFFER struct buffer encoded = {0};

    if (!spare)
        return NULL;
    message_encode(request, &encoded);
    if (spare->job == job &&
        send(spare->socket.fd, buffer_span(&encoded).data, encoded.length, MSG_DONTWAIT) > 0)
        return TAKE(spare);
    dismiss(TAKE(spare));
    return NULL;
}

/* Returns our end of the child's socket. */
static int fork_child(const struct message *request, worker_job *job, pid_t *pid)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    *pid = fork();
    if (*pid == 0)
        run_jobs(theirs, *request, job);
    return *pid < 0 ? -1 : fd_take(&ours);
}

int worker_run_apart(const struct message *request, worker_job *job)
{
    pid_t pid;

    return fork_child(request, job, &pid);
}

static struct worker *fork_worker(const struct message *request, worker_job *job)
{
    pid_t pid;

    int socket = fork_child(request, job, &pid);
    if (socket < 0)
        return NULL;

    struct worker *worker = NEW(struct worker);
    worker->socket = (struct watch){.fd = socket, .on_ready = on_socket_ready};
    worker->pid = pid;
    worker->job = job;
    list_append(&workers, &worker->node);
    return worker;
}

enum progress worker_start(struct stream *stream, const struct message *request, worker_job *job,
                           struct error *error)
{
    struct worker *worker = give_to_spare(request, job);

    if (!worker && list_count(&workers) >= WORKERS_MAX)
        return FAIL(error, ERROR_BUSY, "%d file operations are under way already", WORKERS_MAX);
    if (!worker && !(worker = fork_worker(request, job)))
        return FAIL(error, ERROR_BUSY, "cannot start a file operation: %s", strerror(errno));
    worker->exchange = (struct exchange){advance_worker, release_worker, stream};
    worker->request = request->type;
    worker->jobs_begun++;
    worker->has_succeeded = false;
    return exchange_begin(&worker->exchange);
}
