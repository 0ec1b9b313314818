/*
 * The sockets that the dialer hands over belong to the host's network namespace. With no connect,
 * listen or MSG_FASTOPEN, and only harmless options, each reaches its one peer and nothing else.
 * Other calls fail instead of killing, so that a library which probes for io_uring does without.
 */
#include "base/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "gateway/gateway.h"

#define ALL UINT32_MAX
#define SOCKET_TYPE (ALL & ~(SOCK_NONBLOCK | SOCK_CLOEXEC))
#define UNUSUAL_SEND_FLAGS (ALL & ~(MSG_NOSIGNAL | MSG_DONTWAIT))

// clang-format off
static const struct filter_rule rules[] = {
    /* Flows, and messages to the server and the dialer. */
    ALLOW(accept4), ALLOW(getsockname), ALLOW(recvfrom), ALLOW(recvmsg), ALLOW(shutdown),
    ALLOW(close), ALLOW_IF(sendto, 3, UNUSUAL_SEND_FLAGS, 0),
    ALLOW_IF(sendmsg, 2, UNUSUAL_SEND_FLAGS, 0),
    ALLOW_IF_BOTH(setsockopt, 1, ALL, IPPROTO_TCP, 2, ALL, TCP_NODELAY),
    ALLOW_IF_BOTH(setsockopt, 1, ALL, SOL_SOCKET, 2, ALL, SO_LINGER),
    /* Datagrams to the guest, in a namespace that has no other link. */
    ALLOW_IF_BOTH(socket, 0, ALL, AF_INET, 1, SOCKET_TYPE, SOCK_DGRAM), ALLOW(bind),
    /* Configurations and trusted roots. */
    ALLOW_IF(openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY), ALLOW(newfstatat), ALLOW(fstat),
    ALLOW(read), ALLOW(pread64), ALLOW(lseek),
    /* libuv, the log and the end. */
    ALLOW(epoll_create1), ALLOW(epoll_ctl), ALLOW(epoll_wait), ALLOW(epoll_pwait), ALLOW(eventfd2),
    ALLOW(pipe2), ALLOW_IF(ioctl, 1, ALL, FIONBIO), ALLOW(clock_gettime), ALLOW(clock_getres),
    ALLOW(restart_syscall), ALLOW(write), ALLOW(exit_group),
    /* OpenSSL. */
    ALLOW(getrandom), ALLOW(getpid), ALLOW(futex), ALLOW(time), ALLOW(gettimeofday),
    /* malloc. */
    ALLOW_IF(mmap, 2, PROT_EXEC, 0), ALLOW(munmap), ALLOW(mremap), ALLOW(brk), ALLOW(madvise),
#ifdef __SANITIZE_ADDRESS__
    /* Sanitizers' bookkeeping and reports. */
    ALLOW(sigaltstack), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(gettid), ALLOW(open),
    ALLOW(readlink), ALLOW(pipe), ALLOW(stat), ALLOW(sched_yield),
#endif
};
// clang-format on

int gateway_confine(struct error *error)
{
    return filter_confine(rules, ARRAY_SIZE(rules), SCMP_ACT_ERRNO(EPERM), error);
}
