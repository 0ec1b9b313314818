#include "guest/boot.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/text.h"
#include "proto/jail.h"

#define INTERFACE "eth0"
#define NETMASK "255.255.255.252"

static struct sockaddr address_of(const char *text)
{
    union {
        struct sockaddr_in internet;
        struct sockaddr any;
    } address = {.internet = {.sin_family = AF_INET}};

    CHECK(inet_pton(AF_INET, text, &address.internet.sin_addr) == 1);
    return address.any;
}

static int bring_up(int control, const char *name)
{
    struct ifreq request = {0};

    text_copy(request.ifr_name, sizeof(request.ifr_name), name);
    if (ioctl(control, SIOCGIFFLAGS, &request) < 0)
        return -1;
    request.ifr_flags |= IFF_UP;
    return ioctl(control, SIOCSIFFLAGS, &request);
}

int boot_network(struct error *error)
{
    AUTO_CLOSE int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq address = {.ifr_name = INTERFACE, .ifr_addr = address_of(GUEST_ADDRESS)};
    struct ifreq netmask = {.ifr_name = INTERFACE, .ifr_netmask = address_of(NETMASK)};
    struct rtentry route = {
        .rt_dst = address_of("0.0.0.0"),
        .rt_genmask = address_of("0.0.0.0"),
        .rt_gateway = address_of(GATEWAY_ADDRESS),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };

    if (control < 0 || bring_up(control, "lo") < 0)
        return FAIL_ERRNO(error, "cannot set up the loopback interface");
    /* Otherwise the kernel would go on asking for an IPv6 router. */
    if (file_write(AT_FDCWD, "/proc/sys/net/ipv6/conf/" INTERFACE "/disable_ipv6", "1", error) <
            0 ||
        ioctl(control, SIOCSIFADDR, &address) < 0 || ioctl(control, SIOCSIFNETMASK, &netmask) < 0 ||
        bring_up(control, INTERFACE) < 0 || ioctl(control, SIOCADDRT, &route) < 0)
        return FAIL_ERRNO(error, "cannot set up " INTERFACE);
    return 0;
}
