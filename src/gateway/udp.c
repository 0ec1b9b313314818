#include "gateway/udp.h"

#include <arpa/inet.h>
#include <errno.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "gateway/control.h"
#include "gateway/destination.h"
#include "gateway/dial.h"
#include "gateway/dns.h"
#include "gateway/dns_message.h"
#include "gateway/gateway.h"

#define DATAGRAM_MAX KIB(64)
#define DATAGRAMS_PER_TURN 32
/* Datagrams that follow a refusal this closely are dropped without another event or dial. */
#define REFUSAL_MEMORY_MS 1000

struct udp_flow {
    struct list link;
    struct sockaddr_in guest;
    struct sockaddr_in destination;
    char host[HOST_SIZE];
    char dialled[ADDRESS_TEXT_SIZE];

    struct dial dial;
    struct buffer waiting; /* each datagram after its size */
    int relay;             /* -1 while it is dialled, and if it is refused */
    uv_poll_t poll;
    uv_timer_t expiry;
    int open_handles;
};

static struct {
    uv_poll_t poll;
    struct list flows;
    size_t count;
} udp = {.flows = {&udp.flows, &udp.flows}};

void udp_send_to_guest(const struct sockaddr_in *guest, const struct sockaddr_in *source,
                       struct span payload)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && bind(fd, (const struct sockaddr *)source, sizeof(*source)) == 0)
        sendto(fd, payload.data, payload.length, 0, (const struct sockaddr *)guest, sizeof(*guest));
}

static void audit(const struct udp_flow *flow, struct verdict verdict)
{
    char address[INET_ADDRSTRLEN];

    inet_ntop(AF_INET, &flow->destination.sin_addr, address, sizeof(address));
    audit_record(&(struct audit_event){.decision = verdict.is_allowed ? AUDIT_ALLOW : AUDIT_DENY,
                                       .protocol = "udp",
                                       .host = flow->host[0] ? flow->host : address,
                                       .port = ntohs(flow->destination.sin_port),
                                       .rule = verdict.rule,
                                       .reason = verdict.reason});
}

static struct verdict judge(const struct udp_flow *flow)
{
    return destination_judge(flow->host, flow->dialled, ntohs(flow->destination.sin_port), true);
}

static void on_closed(uv_handle_t *handle)
{
    struct udp_flow *flow = handle->data;

    if (--flow->open_handles == 0)
        free(flow);
}

static void end(struct udp_flow *flow)
{
    if (flow->relay >= 0) {
        uv_close((uv_handle_t *)&flow->poll, on_closed);
        fd_close(&flow->relay);
        control_counters()->udp_active--;
    }
    uv_close((uv_handle_t *)&flow->expiry, on_closed);
    dial_cancel(&flow->dial);
    buffer_release(&flow->waiting);
    list_remove(&flow->link);
    udp.count--;
}

static void on_expiry(uv_timer_t *timer)
{
    end(timer->data);
}

static void refuse(struct udp_flow *flow, struct verdict verdict)
{
    audit(flow, verdict);
    uv_timer_start(&flow->expiry, on_expiry, REFUSAL_MEMORY_MS, 0);
}

static void note_traffic(struct udp_flow *flow, size_t size)
{
    control_counters()->bytes_forwarded += size;
    uv_timer_start(&flow->expiry, on_expiry, UDP_IDLE_MS, 0);
}

static void forward(struct udp_flow *flow, struct span payload)
{
    /* The relay could not tell an empty datagram from our end. */
    if (payload.length == 0)
        return;
    if (flow->relay >= 0) {
        if (send(flow->relay, payload.data, payload.length, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
            note_traffic(flow, payload.length);
    } else if (flow->dial.callback && flow->waiting.length < UDP_WAITING_MAX) {
        buffer_append_u32(&flow->waiting, (uint32_t)payload.length);
        buffer_append_span(&flow->waiting, payload);
    }
}

static void on_upstream(uv_poll_t *poll, int status, UNUSED int events)
{
    struct udp_flow *flow = poll->data;
    uint8_t payload[DATAGRAM_MAX];

    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        ssize_t size = recv(flow->relay, payload, sizeof(payload), MSG_DONTWAIT);

        if (status < 0 || size <= 0) {
            if (status < 0 || size == 0 || errno != EAGAIN)
                end(flow);
            return;
        }
        note_traffic(flow, (size_t)size);
        udp_send_to_guest(&flow->guest, &flow->destination, span_of(payload, (size_t)size));
    }
}

static void on_dialled(struct dial *dial, const struct dial_answer *answer)
{
    struct udp_flow *flow = CONTAINER_OF(dial, struct udp_flow, dial);
    AUTO_CLOSE int relay = answer->fd;

    text_copy(flow->dialled, sizeof(flow->dialled), answer->address);
    struct verdict verdict = relay < 0 ? (struct verdict){.reason = answer->reason} : judge(flow);
    if (!verdict.is_allowed) {
        refuse(flow, verdict);
        return;
    }
    audit(flow, verdict);
    flow->relay = fd_take(&relay);
    flow->open_handles++;
    control_counters()->udp_active++;
    gateway_poll_init(&flow->poll, flow->relay, flow);
    uv_poll_start(&flow->poll, UV_READABLE, on_upstream);

    struct span waiting = buffer_span(&flow->waiting);
    struct span payload;
    uint32_t size;
    while (span_take_u32(&waiting, &size) && span_take(&waiting, size, &payload))
        forward(flow, payload);
    buffer_release(&flow->waiting);
}

static bool is_same(const struct sockaddr_in *a, const struct sockaddr_in *b)
{
    return a->sin_port == b->sin_port && a->sin_addr.s_addr == b->sin_addr.s_addr;
}

static struct udp_flow *find_or_open(const struct sockaddr_in *guest,
                                     const struct sockaddr_in *destination)
{
    LIST_EACH (flow, &udp.flows, struct udp_flow, link) {
        if (is_same(&flow->guest, guest) && is_same(&flow->destination, destination))
            return flow;
    }

    struct udp_flow *flow = NEW(struct udp_flow);
    *flow = (struct udp_flow){
        .guest = *guest, .destination = *destination, .relay = -1, .open_handles = 1};
    destination_host(destination->sin_addr, flow->host, sizeof(flow->host));
    if (udp.count >= GATEWAY_UDP_FLOWS_MAX) {
        audit(flow, (struct verdict){.reason = "the sandbox has too many UDP flows"});
        free(flow);
        return NULL;
    }
    udp.count++;
    list_append(&udp.flows, &flow->link);
    gateway_timer_init(&flow->expiry, flow);
    uv_timer_start(&flow->expiry, on_expiry, UDP_IDLE_MS, 0);

    struct verdict verdict = judge(flow);
    if (verdict.is_allowed)
        dial_connect(&flow->dial, flow->host, ntohs(destination->sin_port), true, on_dialled);
    else
        refuse(flow, verdict);
    return flow;
}

/* Returns whether there may be more. */
static bool receive_datagram(void)
{
    uint8_t payload[DATAGRAM_MAX];
    struct sockaddr_in guest;
    struct sockaddr_in destination;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct sockaddr_in))];
    } control;
    struct iovec vector = {payload, sizeof(payload)};
    struct msghdr message = {.msg_name = &guest,
                             .msg_namelen = sizeof(guest),
                             .msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(GATEWAY_FD_UDP, &message, MSG_DONTWAIT);

    if (size < 0)
        return false;
    if (message.msg_controllen < CMSG_LEN(sizeof(destination)) ||
        control.header.cmsg_level != SOL_IP || control.header.cmsg_type != IP_ORIGDSTADDR)
        return true;
    memcpy(&destination, control.bytes + CMSG_LEN(0), sizeof(destination));

    if (ntohs(destination.sin_port) == DNS_PORT) {
        dns_answer_datagram(&guest, &destination, span_of(payload, (size_t)size));
        return true;
    }
    struct udp_flow *flow = find_or_open(&guest, &destination);
    if (flow)
        forward(flow, span_of(payload, (size_t)size));
    return true;
}

static void on_guest(uv_poll_t *poll, int status, UNUSED int events)
{
    for (int i = 0; i < DATAGRAMS_PER_TURN && receive_datagram(); i++)
        continue;
    /* libuv stops watching a socket that reports an error, which reading has now cleared. */
    if (status < 0)
        uv_poll_start(poll, UV_READABLE, on_guest);
}

void udp_start(void)
{
    gateway_poll_init(&udp.poll, GATEWAY_FD_UDP, NULL);
    uv_poll_start(&udp.poll, UV_READABLE, on_guest);
}

void udp_reconfigure(void)
{
    LIST_EACH (flow, &udp.flows, struct udp_flow, link) {
        bool is_live = flow->relay >= 0 || flow->dial.callback;
        struct verdict verdict = judge(flow);

        if (is_live && !verdict.is_allowed)
            audit(flow, verdict);
        if (!is_live || !verdict.is_allowed)
            end(flow);
    }
}
