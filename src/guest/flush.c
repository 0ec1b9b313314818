#include "guest/flush.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "guest/loop.h"
#include "guest/worker.h"

struct waiter {
    struct exchange exchange;
    struct list node;
    uint64_t flush; /* the first to begin after the request, since one under way may miss writes */
    int cause;      /* of its failure, or 0 */
};

static struct list waiters = {&waiters, &waiters};
static uint64_t begun;
static uint64_t ended;

/* A byte to the thread orders a flush, and an errno comes back. */
static struct watch loop_end;
static int thread_end;
static int root;

/* It makes system calls only. A lock that it took would stay locked in a child forked meanwhile. */
static void *take_orders(UNUSED void *argument)
{
    for (char order; TEMP_FAILURE_RETRY(read(thread_end, &order, 1)) > 0;) {
        int cause = syncfs(root) < 0 ? errno : 0;

        CHECK(fd_write_all(thread_end, span_of(&cause, sizeof(cause))) == 0);
    }
    return NULL;
}

static void begin_unless_busy(void)
{
    if (begun > ended)
        return;
    begun++;
    CHECK(fd_write_all(loop_end.fd, span_of_text("f")) == 0);
}

static void on_flushed(struct watch *watch)
{
    int cause;

    CHECK(read(watch->fd, &cause, sizeof(cause)) == sizeof(cause));
    ended++;
    LIST_EACH (waiter, &waiters, struct waiter, node) {
        if (waiter->flush > ended) {
            begin_unless_busy();
        } else {
            waiter->cause = cause;
            stream_mark_ready(waiter->exchange.stream);
        }
    }
}

int flush_init(struct error *error)
{
    pthread_t thread;
    int ends[2];

    if ((root = open("/", O_RDONLY | O_CLOEXEC)) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL_ERRNO(error, "cannot prepare to flush the disk");
    loop_end = (struct watch){.fd = ends[0], .on_ready = on_flushed};
    thread_end = ends[1];
    watch_set(&loop_end, EPOLLIN);
    errno = pthread_create(&thread, NULL, take_orders, NULL);
    return errno ? FAIL_ERRNO(error, "cannot start the thread that flushes the disk") : 0;
}

static enum progress advance_waiter(struct exchange *exchange, struct error *error)
{
    const struct waiter *waiter = CONTAINER_OF(exchange, struct waiter, exchange);

    if (waiter->flush > ended)
        return PROGRESS_WAITING;
    errno = waiter->cause;
    return errno ? FAIL_ERRNO(error, "cannot flush the guest's disk") : reply_ok(exchange->stream);
}

static void release_waiter(struct exchange *exchange)
{
    struct waiter *waiter = CONTAINER_OF(exchange, struct waiter, exchange);

    list_remove(&waiter->node);
    free(waiter);
}

enum progress handle_quiesce(struct stream *stream, UNUSED const struct message *request,
                             UNUSED struct error *error)
{
    struct waiter *waiter = NEW(struct waiter);

    waiter->exchange = (struct exchange){advance_waiter, release_waiter, stream};
    waiter->flush = begun + 1;
    list_append(&waiters, &waiter->node);
    workers_dismiss_spare();
    begin_unless_busy();
    return exchange_begin(&waiter->exchange);
}
