#include "guest/loop.h"

#include "base/file.h"

#define BATCH_MAX 64

static int epoll = -1;
static struct epoll_event batch[BATCH_MAX];
static int batch_size;

int loop_init(struct error *error)
{
    epoll = epoll_create1(EPOLL_CLOEXEC);
    return epoll < 0 ? FAIL_ERRNO(error, "cannot create the event loop") : 0;
}

void loop_run_once(void)
{
    batch_size = epoll_wait(epoll, batch, BATCH_MAX, -1);
    for (int i = 0; i < batch_size; i++) {
        struct watch *watch = batch[i].data.ptr;
        if (watch)
            watch->on_ready(watch);
    }
    batch_size = 0;
}

void watch_set(struct watch *watch, uint32_t events)
{
    if (watch->fd < 0 || events == watch->events)
        return;

    int operation = watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (!events) {
        operation = EPOLL_CTL_DEL;
        for (int i = 0; i < batch_size; i++) {
            if (batch[i].data.ptr == watch)
                batch[i].data.ptr = NULL;
        }
    }
    CHECK(epoll_ctl(epoll, operation, watch->fd, &(struct epoll_event){events, {watch}}) == 0);
    watch->events = events;
}

void watch_close(struct watch *watch)
{
    /* Closing alone would not do: a child that was just forked still holds the descriptor. */
    watch_set(watch, 0);
    fd_close(&watch->fd);
}
