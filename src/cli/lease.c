#include "cli/lease.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/handle.h"
#include "base/memory.h"

#define FIRST_LEASE_TIMEOUT_MS 30000

struct lease {
    struct list node;
    struct leases *leases;
    uv_pipe_t pipe;
    char ignored;
};

static void lease_close(struct lease *lease)
{
    list_remove(&lease->node);
    uv_close((uv_handle_t *)&lease->pipe, handle_free_owner);
}

static void on_allocate(uv_handle_t *handle, UNUSED size_t size, uv_buf_t *buffer)
{
    struct lease *lease = handle->data;

    *buffer = uv_buf_init(&lease->ignored, 1);
}

static void on_read(uv_stream_t *stream, ssize_t size, UNUSED const uv_buf_t *buffer)
{
    struct lease *lease = stream->data;

    if (size >= 0)
        return;
    if (list_count(&lease->leases->held) > 1)
        lease_close(lease);
    else
        lease->leases->on_none_left(lease->leases);
}

static void tell_ready(struct lease *lease)
{
    uv_try_write((uv_stream_t *)&lease->pipe, &(uv_buf_t){&lease->ignored, 1}, 1);
}

static void on_connection(uv_stream_t *listener, UNUSED int status)
{
    struct leases *leases = listener->data;
    struct lease *lease = NEW(struct lease);

    lease->leases = leases;
    list_append(&leases->held, &lease->node);
    uv_pipe_init(listener->loop, &lease->pipe, false);
    lease->pipe.data = lease;
    if (uv_accept(listener, (uv_stream_t *)&lease->pipe) < 0) {
        lease_close(lease);
        return;
    }
    uv_timer_stop(&leases->first_lease_timer);
    uv_read_start((uv_stream_t *)&lease->pipe, on_allocate, on_read);
    if (leases->is_ready)
        tell_ready(lease);
}

static void on_never_leased(uv_timer_t *timer)
{
    struct leases *leases = CONTAINER_OF(timer, struct leases, first_lease_timer);

    leases->on_none_left(leases);
}

int leases_open(struct leases *leases, uv_loop_t *loop, void (*on_none_left)(struct leases *leases),
                struct error *error)
{
    *leases = (struct leases){.on_none_left = on_none_left};
    list_init(&leases->held);
    uv_pipe_init(loop, &leases->listener, false);
    leases->listener.data = leases;
    uv_timer_init(loop, &leases->first_lease_timer);
    uv_timer_start(&leases->first_lease_timer, on_never_leased, FIRST_LEASE_TIMEOUT_MS, 0);

    unlink(LEASE_SOCKET);
    int status = uv_pipe_bind(&leases->listener, LEASE_SOCKET);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&leases->listener, SOMAXCONN, on_connection);
    if (status < 0)
        return FAIL(error, ERROR_INTERNAL, "cannot listen on " LEASE_SOCKET ": %s",
                    uv_strerror(status));
    return 0;
}

void leases_announce_ready(struct leases *leases)
{
    leases->is_ready = true;
    LIST_EACH (lease, &leases->held, struct lease, node)
        tell_ready(lease);
}

void leases_close(struct leases *leases)
{
    LIST_EACH (lease, &leases->held, struct lease, node) {
        uv_os_fd_t fd;

        if (uv_fileno((uv_handle_t *)&lease->pipe, &fd) == 0)
            fcntl(fd, F_DUPFD_CLOEXEC, 0);
        lease_close(lease);
    }
    uv_close((uv_handle_t *)&leases->listener, NULL);
    uv_close((uv_handle_t *)&leases->first_lease_timer, NULL);
}
