/* airlock-keeper RUNTIME MACHINE...: started by the launcher, with the descriptors of jail.h. */
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/json.h"
#include "keeper/keeper.h"

#ifdef __SANITIZE_ADDRESS__
/* The sanitizer's own serves longjmp, and without /proc it warns in front of the cause below. */
void __asan_handle_no_return(void); // NOLINT: its name for it
void __asan_handle_no_return(void)  // NOLINT
{
}
#endif

void keeper_fail(struct keeper *keeper, const struct error *error)
{
    fd_write_all(STDERR_FILENO, span_of_text(error->message));
    fd_write_all(STDERR_FILENO, span_of_text("\n"));
    fd_write_all(STDERR_FILENO, buffer_span(&keeper->vmm.tail));
    _exit(1);
}

void keeper_watch(struct keeper *keeper, int operation, int fd, uint32_t events, void *source)
{
    struct epoll_event event = {.events = events, .data.ptr = source};
    struct error error;

    if (epoll_ctl(keeper->epoll, operation, fd, &event) < 0) {
        error_set_errno(&error, "cannot watch a descriptor");
        keeper_fail(keeper, &error);
    }
}

static int start(struct keeper *keeper, char **arguments, struct error *error)
{
    uint64_t session;

    keeper->runtime = arguments[0] ? runtime_find(arguments[0]) : NULL;
    if (!keeper->runtime || !machine_from_arguments(arguments + 1, &keeper->vmm.machine))
        return FAIL(error, ERROR_INVALID, "airlock-keeper is started by `airlock serve`");

    keeper->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (keeper->epoll < 0 || fcntl(keeper->vmm.output, F_SETFL, O_NONBLOCK) < 0)
        return FAIL_ERRNO(error, "cannot start the keeper");
    keeper_watch(keeper, EPOLL_CTL_ADD, keeper->listener, EPOLLIN, &keeper->listener);
    keeper_watch(keeper, EPOLL_CTL_ADD, keeper->vmm.output, EPOLLIN, &keeper->vmm.output);
    keeper_watch(keeper, EPOLL_CTL_ADD, keeper->vmm.pidfd, EPOLLIN, &keeper->vmm.pidfd);

    random_fill(&session, sizeof(session));
    session |= 1;
    channel_init(&keeper->channel, LINK_HOST, session);
    list_init(&keeper->clients);
    /* Left to itself, jansson would look for a seed with calls that the filter forbids. */
    json_object_seed((size_t)session);
    return keeper_confine(error) < 0 ? -1 : control_start(keeper, error);
}

/* One event at a time, since handling one may free the source of another. */
static int run(struct keeper *keeper, struct error *error)
{
    while (!keeper->vmm.last_words.has_halted) {
        struct epoll_event event;

        clients_advance(keeper);
        int count = epoll_wait(keeper->epoll, &event, 1, transport_advance(keeper));
        if (count < 0 && errno != EINTR)
            return FAIL_ERRNO(error, "cannot wait for events");
        if (count <= 0)
            continue;

        if (event.data.ptr == &keeper->vmm.pidfd)
            break;
        if (event.data.ptr == &keeper->vmm.output)
            vmm_read_output(&keeper->vmm);
        else if (event.data.ptr == &keeper->transport)
            transport_read(keeper);
        else if (event.data.ptr == &keeper->listener)
            client_accept(keeper);
        else
            client_on_event(keeper, event.data.ptr, event.events);
    }
    return vmm_describe_end(&keeper->vmm, error);
}

int main(UNUSED int argc, char **argv)
{
    static struct keeper keeper = {
        .vmm = {.pidfd = KEEPER_FD_VMM_PID, .output = KEEPER_FD_VMM_OUTPUT, .control = -1},
        .transport = -1,
        .listener = KEEPER_FD_LISTENER,
    };
    struct error error;

    if (start(&keeper, argv + 1, &error) == 0)
        run(&keeper, &error);
    keeper_fail(&keeper, &error);
}
