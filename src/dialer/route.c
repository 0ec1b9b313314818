#include "dialer/route.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

int route_open(void)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
}

/* How a missing route, and one that is unreachable, prohibited or a black hole, are reported. */
static bool means_no_route(int number)
{
    return number == ENETUNREACH || number == EHOSTUNREACH || number == EACCES ||
           number == EINVAL || number == EOPNOTSUPP;
}

int route_is_local(int socket, const struct address *address)
{
    const uint8_t *ipv4 = address_ipv4(address);
    size_t size = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr destination;
        struct address value;
    } question = {
        .header = {.nlmsg_len = NLMSG_LENGTH(sizeof(struct rtmsg) + RTA_LENGTH(size)),
                   .nlmsg_type = RTM_GETROUTE,
                   .nlmsg_flags = NLM_F_REQUEST},
        .route = {.rtm_family = ipv4 ? AF_INET : AF_INET6, .rtm_dst_len = (uint8_t)(size * 8)},
        .destination = {.rta_len = RTA_LENGTH(size), .rta_type = RTA_DST},
    };
    /* Only the start of the reply matters, and the kernel drops the rest. */
    struct {
        struct nlmsghdr header;
        union {
            struct rtmsg route;
            int error;
        };
    } reply = {0};

    memcpy(question.value.bytes, ipv4 ? ipv4 : address->bytes, size);
    /* The reply is there when send returns. */
    if (send(socket, &question, question.header.nlmsg_len, 0) < 0 ||
        recv(socket, &reply, sizeof(reply), 0) < 0)
        return -1;
    if (reply.header.nlmsg_type == RTM_NEWROUTE)
        return reply.route.rtm_type != RTN_UNICAST;
    errno = -reply.error;
    return means_no_route(errno) ? 0 : -1;
}
