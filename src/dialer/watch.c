#include "dialer/watch.h"

#include "base/file.h"
#include "base/memory.h"

struct watch {
    uv_poll_t poll;
    int fd;
    int events;
    watch_callback *callback;
    void *owner;
};

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = CONTAINER_OF(poll, struct watch, poll);

    /* libuv stops polling at an error, yet a UDP socket lives on after one. */
    if (status < 0)
        watch_change(watch, watch->events);
    watch->callback(watch->owner, watch->fd, status < 0 ? watch->events : events);
}

struct watch *watch_start(int fd, int events, watch_callback *callback, void *owner)
{
    struct watch *watch = NEW(struct watch);

    *watch = (struct watch){.fd = fd, .callback = callback, .owner = owner};
    CHECK(uv_poll_init(uv_default_loop(), &watch->poll, fd) == 0);
    watch_change(watch, events);
    return watch;
}

void watch_change(struct watch *watch, int events)
{
    watch->events = events;
    CHECK(uv_poll_start(&watch->poll, events, on_poll) == 0);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct watch, poll));
}

void watch_stop(struct watch **watch)
{
    if (*watch)
        uv_close((uv_handle_t *)&TAKE(*watch)->poll, on_closed);
}

void watch_close(struct watch **watch)
{
    int fd = *watch ? (*watch)->fd : -1;

    watch_stop(watch);
    fd_close(&fd);
}

int watch_fd(const struct watch *watch)
{
    return watch->fd;
}
