/* The gateway's socket. While answers wait for room, no request is read, which bounds them. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/socket.h"
#include "dialer/dialer.h"
#include "dialer/watch.h"

struct answer {
    struct list node;
    struct buffer bytes;
    int fd;
};

static struct watch *gateway;
static struct list answers;

static _Noreturn void end_after(long result)
{
    struct error error;

    if (result == 0 || errno == EPIPE || errno == ECONNRESET)
        _exit(0);
    error_set_errno(&error, "cannot talk to the gateway");
    dialer_fail(&error);
}

/* Returns whether all have gone. */
static bool send_answers(void)
{
    LIST_EACH (answer, &answers, struct answer, node) {
        int result =
            unix_send(EGRESS_FD_PEER, buffer_span(&answer->bytes), &answer->fd, answer->fd >= 0);

        if (result < 0 && errno == EAGAIN)
            return false;
        if (result < 0)
            end_after(result);
        list_remove(&answer->node);
        buffer_release(&answer->bytes);
        fd_close(&answer->fd);
        free(answer);
    }
    return true;
}

void peer_answer(uint32_t serial, struct outcome outcome, const struct address *address, int fd)
{
    struct answer *answer = NEW(struct answer);
    char text[ADDRESS_TEXT_SIZE] = "";

    if (address)
        address_format(address, text);
    egress_encode(&(struct egress_message){.type = EGRESS_ANSWER,
                                           .serial = serial,
                                           .answer = {outcome.code, text, outcome.reason}},
                  &answer->bytes);
    answer->fd = fd;
    list_append(&answers, &answer->node);
    if (!send_answers())
        watch_change(gateway, UV_WRITABLE);
}

static void receive_request(void)
{
    uint8_t bytes[EGRESS_MESSAGE_MAX];
    struct egress_message message;
    struct error error;
    /* Descriptors that come along are dropped by the kernel. */
    long size = recv(EGRESS_FD_PEER, bytes, sizeof(bytes), MSG_TRUNC);

    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0)
        end_after(size);
    if ((size_t)size > sizeof(bytes) || !egress_decode(span_of(bytes, (size_t)size), &message) ||
        (message.type != EGRESS_RESOLVE && message.type != EGRESS_DIAL)) {
        error_set(&error, ERROR_INVALID, "the gateway sent something that is no request");
        dialer_fail(&error);
    }

    struct target target = {.port = (uint16_t)message.dial.port, .is_udp = message.dial.is_udp};
    /* An invalid host becomes "", which no policy allows. */
    host_normalize(span_of_text(message.dial.host), target.host);
    request_start(message.serial, &target);
}

static void on_ready(UNUSED void *owner, UNUSED int fd, int events)
{
    if (events & UV_READABLE)
        receive_request();
    else if (send_answers())
        watch_change(gateway, UV_READABLE);
}

void peer_start(void)
{
    list_init(&answers);
    gateway = watch_start(EGRESS_FD_PEER, UV_READABLE, on_ready, NULL);
}
