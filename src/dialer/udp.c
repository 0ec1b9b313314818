/*
 * Relays datagrams between a connected UDP socket and the gateway, which must not hold a socket
 * that can send anywhere. As on any network, a datagram for which there is no room is dropped.
 */
#include <errno.h>

#include "base/file.h"
#include "base/list.h"
#include "base/memory.h"
#include "dialer/dialer.h"
#include "dialer/watch.h"

struct udp_flow {
    struct list node;
    struct target target;
    struct address address;
    struct watch *upstream;
    struct watch *gateway;
};

static struct list flows = {&flows, &flows};
static uint8_t datagram[UINT16_MAX];

static void end(struct udp_flow *flow)
{
    watch_close(&flow->upstream);
    watch_close(&flow->gateway);
    list_remove(&flow->node);
    free(flow);
}

static void on_upstream(void *owner, int fd, UNUSED int events)
{
    struct udp_flow *flow = owner;
    long size = recv(fd, datagram, sizeof(datagram), 0);

    /* The gateway would take an empty message for the end. An ICMP error ends nothing. */
    if (size > 0)
        send(watch_fd(flow->gateway), datagram, (size_t)size, 0);
}

static void on_gateway(void *owner, int fd, int events)
{
    struct udp_flow *flow = owner;
    long size = recv(fd, datagram, sizeof(datagram), 0);

    if (size > 0 || (size == 0 && !(events & UV_DISCONNECT)))
        send(watch_fd(flow->upstream), datagram, (size_t)size, 0);
    else if (size == 0 || errno != EAGAIN)
        end(flow);
}

bool udp_has_room(void)
{
    return list_count(&flows) < DIALER_UDP_FLOWS_MAX;
}

int udp_relay(int socket, const struct target *target, const struct address *address)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0) {
        fd_close(&socket);
        return -1;
    }

    struct udp_flow *flow = NEW(struct udp_flow);
    flow->target = *target;
    flow->address = *address;
    flow->upstream = watch_start(socket, UV_READABLE, on_upstream, flow);
    flow->gateway = watch_start(pair[0], UV_READABLE | UV_DISCONNECT, on_gateway, flow);
    list_append(&flows, &flow->node);
    return pair[1];
}

void udp_review(void)
{
    LIST_EACH (flow, &flows, struct udp_flow, node) {
        if (rules_judge_target(&flow->target).code != DIAL_DONE ||
            rules_judge_address(&flow->target, &flow->address).code != DIAL_DONE)
            end(flow);
    }
}
