/* Keeps a connection to the agent up, and moves bytes between it and the link. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/id.h"
#include "base/socket.h"
#include "keeper/keeper.h"

#define READ_SIZE KIB(256)
#define RECONNECT_TIMEOUT_MS 60000
#define RECONNECT_DELAY_MAX_MS 64
/* Senders stop far below this; only a guest that acknowledges nothing gets here. */
#define BACKLOG_MAX MIB(16)

void transport_restart(struct keeper *keeper, int64_t timeout_ms)
{
    int64_t now = clock_monotonic_ms();

    fd_close(&keeper->transport);
    keeper->reconnect_at_ms = now;
    keeper->reconnect_delay_ms = 1;
    keeper->give_up_at_ms = now + timeout_ms;
}

/* Until the agent listens, a connection is refused or closed at once. */
static void retry_later(struct keeper *keeper)
{
    int64_t now = clock_monotonic_ms();

    fd_close(&keeper->transport);
    keeper->reconnect_at_ms = now + keeper->reconnect_delay_ms;
    keeper->reconnect_delay_ms = LESSER(2 * keeper->reconnect_delay_ms, RECONNECT_DELAY_MAX_MS);
    if (keeper->give_up_at_ms == 0)
        keeper->give_up_at_ms = now + RECONNECT_TIMEOUT_MS;
}

static void connect_transport(struct keeper *keeper)
{
    struct span preamble = span_of_text(keeper->runtime->channel_preamble);
    uint8_t nonce[LINK_NONCE_SIZE];

    keeper->transport = unix_connect(VMM_CHANNEL_SOCKET, SOCK_STREAM);
    if (keeper->transport < 0 || unix_send(keeper->transport, preamble, NULL, 0) < 0) {
        retry_later(keeper);
        return;
    }
    keeper->transport_is_full = false;
    keeper_watch(keeper, EPOLL_CTL_ADD, keeper->transport, EPOLLIN, &keeper->transport);
    random_fill(nonce, sizeof(nonce));
    link_connect(&keeper->channel.link, nonce);
}

void transport_read(struct keeper *keeper)
{
    struct link *link = &keeper->channel.link;
    struct error error;

    ssize_t got = read(keeper->transport, buffer_reserve(&link->input, READ_SIZE), READ_SIZE);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            retry_later(keeper);
        return;
    }
    buffer_commit(&link->input, (size_t)got);
    if (channel_process_input(&keeper->channel, &error) < 0) {
        error_wrap(&error, "the guest broke the channel's protocol");
        keeper_fail(keeper, &error);
    }
    if (link->established) {
        keeper->agent_has_answered = true;
        keeper->give_up_at_ms = 0;
    }
}

static void watch_for_room(struct keeper *keeper, bool is_full)
{
    if (keeper->transport < 0 || keeper->transport_is_full == is_full)
        return;
    keeper->transport_is_full = is_full;
    keeper_watch(keeper, EPOLL_CTL_MOD, keeper->transport, is_full ? EPOLLIN | EPOLLOUT : EPOLLIN,
                 &keeper->transport);
}

static void write_transport(struct keeper *keeper)
{
    struct link *link = &keeper->channel.link;
    struct span output;

    while ((output = link_output(link)).length > 0) {
        ssize_t sent = send(keeper->transport, output.data, output.length, MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            break;
        if (sent < 0) {
            retry_later(keeper);
            return;
        }
        link_output_done(link, (size_t)sent);
    }
    watch_for_room(keeper, output.length > 0);
}

static _Noreturn void give_up(struct keeper *keeper, const char *reason)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "%s", reason);
    keeper_fail(keeper, &error);
}

int transport_advance(struct keeper *keeper)
{
    int64_t now = clock_monotonic_ms();

    if (keeper->channel.link.backlog.length > BACKLOG_MAX)
        give_up(keeper, "the guest has stopped reading its channel");
    /* A paused VMM may still pass bytes or a hang-up on to guest memory, even during a save. */
    if (keeper->paused) {
        watch_for_room(keeper, false);
        return -1;
    }
    if (keeper->give_up_at_ms != 0 && now >= keeper->give_up_at_ms)
        give_up(keeper, "the guest agent did not answer in time");

    if (keeper->transport < 0 && now >= keeper->reconnect_at_ms)
        connect_transport(keeper);
    if (keeper->transport >= 0)
        write_transport(keeper);

    if (keeper->transport < 0)
        return (int)(keeper->reconnect_at_ms - now);
    return keeper->give_up_at_ms == 0 ? -1 : (int)(keeper->give_up_at_ms - now);
}
