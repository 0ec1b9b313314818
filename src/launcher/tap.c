#include "launcher/tap.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/program.h"
#include "proto/jail.h"

#define GATEWAY_PORT 15001
#define GATEWAY_LISTENER "127.0.0.1:" TEXT_OF(GATEWAY_PORT)
/* The same in every jail, so that a clone's ARP cache stays right. */
#define GATEWAY_MAC "02:00:a9:fe:00:16"

/*
 * With no socket to take it, tproxy does not match, and the packet is rejected: a dead gateway
 * means no network. UDP 443 is rejected so that QUIC clients fall back to TCP at once.
 */
// clang-format off
#define RULES \
    "flush ruleset\n" \
    "table inet airlock {\n" \
    "    chain prerouting {\n" \
    "        type filter hook prerouting priority mangle; policy drop;\n" \
    "        ip saddr " GUEST_ADDRESS " iifname " JAIL_TAP " jump guest\n" \
    "    }\n" \
    "    chain guest {\n" \
    "        udp dport 443 reject\n" \
    "        meta l4proto { tcp, udp } tproxy ip to " GATEWAY_LISTENER " accept\n" \
    "        meta l4proto tcp reject with tcp reset\n" \
    "        reject with icmp type admin-prohibited\n" \
    "    }\n" \
    "}\n"

/* For `ip`. Every address but the guest's becomes local. */
#define LINKS \
    "link set lo up\n" \
    "address replace " GATEWAY_ADDRESS " dev " JAIL_TAP "\n" \
    "link set " JAIL_TAP " address " GATEWAY_MAC " up\n" \
    "route replace " GUEST_ADDRESS " dev " JAIL_TAP " table local\n" \
    "route replace local default dev lo\n"
// clang-format on

int tap_make(uid_t owner, struct error *error)
{
    struct ifreq request = {.ifr_name = JAIL_TAP};
    AUTO_CLOSE int tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

    request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
    if (tun < 0 || ioctl(tun, TUNSETIFF, &request) < 0 || ioctl(tun, TUNSETOWNER, owner) < 0 ||
        ioctl(tun, TUNSETPERSIST, 1) < 0)
        return FAIL_ERRNO(error, "cannot make a tap through /dev/net/tun");
    return 0;
}

/* In a user namespace we are not uid 0, so a program that we run would lose this. */
static int pass_on_net_admin(struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, sets) < 0)
        return FAIL_ERRNO(error, "cannot read capabilities");
    sets[0].inheritable = CAP_TO_MASK(CAP_NET_ADMIN);
    if (syscall(SYS_capset, &header, sets) < 0 ||
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_NET_ADMIN, 0, 0) < 0)
        return FAIL_ERRNO(error, "cannot pass on a capability");
    return 0;
}

static int tune_kernel(struct error *error)
{
    /* The gateway answers UDP from the port that the guest wrote to, and every refusal is sent. */
    if (file_write(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0", error) < 0 ||
        file_write(AT_FDCWD, "/proc/sys/net/ipv4/icmp_ratelimit", "0", error) < 0)
        return -1;
    /* A guest that has just asked for the gateway in vain would not ask again for seconds. */
    if (file_write(AT_FDCWD, "/proc/sys/net/ipv4/conf/all/arp_notify", "1", error) < 0)
        return -1;
    if (file_write(AT_FDCWD, "/proc/sys/net/ipv6/conf/all/disable_ipv6", "1", error) < 0 &&
        errno != ENOENT)
        return -1;
    return 0;
}

/* The rules come before the link is up. */
static int configure_links(struct error *error)
{
    AUTO_CLOSE int batch = memfd_create("links", 0);
    AUTO_FREE char *path = xprintf("/proc/self/fd/%d", batch);
    AUTO_BUFFER struct buffer output = {0};

    if (batch < 0 || fd_write_all(batch, span_of_text(LINKS)) < 0)
        return FAIL_ERRNO(error, "cannot write the commands for ip");
    if (PROGRAM_RUN(&output, error, "nft", RULES) < 0)
        return -1;
    return PROGRAM_RUN(&output, error, "ip", "-batch", path);
}

static int turn_on(int socket, int level, int option)
{
    return setsockopt(socket, level, option, &(int){1}, sizeof(int));
}

static int open_transparent(int type, struct error *error)
{
    struct sockaddr_in address = {AF_INET, htons(GATEWAY_PORT), {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || turn_on(fd, SOL_IP, IP_TRANSPARENT) < 0 ||
        turn_on(fd, SOL_SOCKET, SO_REUSEADDR) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        (type == SOCK_STREAM ? listen(fd, SOMAXCONN) : turn_on(fd, SOL_IP, IP_RECVORIGDSTADDR)) < 0)
        return FAIL_ERRNO(error, "cannot open the gateway's sockets");
    return fd_take(&fd);
}

int tap_divert(bool is_root, int *tcp, int *udp, struct error *error)
{
    if ((!is_root && pass_on_net_admin(error) < 0) || tune_kernel(error) < 0 ||
        configure_links(error) < 0 || (*tcp = open_transparent(SOCK_STREAM, error)) < 0)
        return -1;
    *udp = open_transparent(SOCK_DGRAM, error);
    return *udp < 0 ? -1 : 0;
}
