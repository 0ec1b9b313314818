#include "gateway/dial.h"

#include <errno.h>

#include "base/file.h"
#include "base/socket.h"
#include "gateway/gateway.h"

static struct {
    uv_poll_t poll;
    bool is_blocked;
    struct list unsent;
    struct list sent;
    uint32_t serial;
} dials;

static void on_ready(uv_poll_t *poll, int status, int events);

static void send_requests(void)
{
    LIST_EACH (dial, &dials.unsent, struct dial, link) {
        AUTO_BUFFER struct buffer bytes = {0};

        egress_encode(&dial->request, &bytes);
        if (unix_send(EGRESS_FD_PEER, buffer_span(&bytes), NULL, 0) < 0)
            break;
        list_remove(&dial->link);
        list_append(&dials.sent, &dial->link);
    }

    bool is_blocked = !list_is_empty(&dials.unsent);
    if (is_blocked != dials.is_blocked)
        uv_poll_start(&dials.poll, UV_READABLE | (is_blocked ? UV_WRITABLE : 0), on_ready);
    dials.is_blocked = is_blocked;
}

static void deliver(const struct egress_message *message, int *fd)
{
    LIST_EACH (dial, &dials.sent, struct dial, link) {
        if (dial->request.serial != message->serial)
            continue;

        struct dial_answer answer = {message->answer.outcome, message->answer.address,
                                     message->answer.reason, -1};
        dial_callback *callback = dial->callback;
        if (answer.outcome == DIAL_DONE && dial->request.type == EGRESS_DIAL) {
            answer.fd = fd_take(fd);
            if (answer.fd < 0)
                answer = (struct dial_answer){DIAL_FAILED, "", "the dialer sent no socket", -1};
        }
        dial_cancel(dial);
        callback(dial, &answer);
        return;
    }
}

/* Returns whether there may be more. */
static bool receive_answer(void)
{
    uint8_t bytes[EGRESS_MESSAGE_MAX];
    int fds[PASSED_FDS_MAX];
    struct egress_message message;
    long size = unix_receive(EGRESS_FD_PEER, bytes, sizeof(bytes), fds);

    if (size == 0 || (size < 0 && errno != EAGAIN))
        uv_stop(gateway.loop);
    if (size > 0 && egress_decode(span_of(bytes, (size_t)size), &message) &&
        message.type == EGRESS_ANSWER)
        deliver(&message, &fds[0]);
    passed_fds_close(fds);
    return size > 0;
}

static void on_ready(UNUSED uv_poll_t *poll, int status, UNUSED int events)
{
    if (status < 0)
        uv_stop(gateway.loop);
    while (receive_answer())
        continue;
    send_requests();
}

void dials_start(void)
{
    list_init(&dials.unsent);
    list_init(&dials.sent);
    gateway_poll_init(&dials.poll, EGRESS_FD_PEER, NULL);
    uv_poll_start(&dials.poll, UV_READABLE, on_ready);
}

static void ask(struct dial *dial, struct egress_message request, dial_callback *callback)
{
    CHECK(!dial->callback);
    dial->callback = callback;
    dial->request = request;
    dial->request.serial = ++dials.serial;
    list_append(&dials.unsent, &dial->link);
    send_requests();
}

void dial_resolve(struct dial *dial, const char *host, dial_callback *callback)
{
    ask(dial, (struct egress_message){.type = EGRESS_RESOLVE, .dial.host = host}, callback);
}

void dial_connect(struct dial *dial, const char *host, uint16_t port, bool is_udp,
                  dial_callback *callback)
{
    ask(dial, (struct egress_message){.type = EGRESS_DIAL, .dial = {host, port, is_udp}}, callback);
}

void dial_cancel(struct dial *dial)
{
    if (dial->callback)
        list_remove(&dial->link);
    dial->callback = NULL;
}
