/*
 * Any other system call fails, rather than kills, since versions of c-ares and libuv probe for
 * different things. The dialer cannot run a program, write a file, listen, or make a Unix socket
 * that could reach the abstract ones of the host's network namespace.
 */
#include "base/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "dialer/dialer.h"

// clang-format off
static const struct filter_rule rules[] = {
    /* Dialling and resolving. */
    ALLOW_IF(socket, 0, UINT32_MAX, AF_INET), ALLOW_IF(socket, 0, UINT32_MAX, AF_INET6),
    ALLOW(connect), ALLOW(getsockname), ALLOW(getsockopt), ALLOW(setsockopt), ALLOW(sendto),
    ALLOW(recvfrom), ALLOW(writev), ALLOW(fcntl), ALLOW_IF(ioctl, 1, UINT32_MAX, FIONBIO),
    ALLOW_IF(ioctl, 1, UINT32_MAX, SIOCGIFINDEX), ALLOW(getrandom), ALLOW(uname),
    /* The server and the gateway. */
    ALLOW(accept4), ALLOW(recvmsg), ALLOW(sendmsg), ALLOW(write), ALLOW(close),
    ALLOW_IF(socketpair, 1, ~(uint32_t)(SOCK_CLOEXEC | SOCK_NONBLOCK), SOCK_SEQPACKET),
    /* The configuration, resolv.conf and hosts. */
    ALLOW_IF(openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY), ALLOW(read), ALLOW(lseek),
    ALLOW(fstat), ALLOW(newfstatat),
    /* The loop. */
    ALLOW(epoll_create1), ALLOW(epoll_ctl), ALLOW(epoll_wait), ALLOW(epoll_pwait), ALLOW(eventfd2),
    ALLOW(pipe2), ALLOW(futex), ALLOW(clock_gettime), ALLOW(gettimeofday), ALLOW(restart_syscall),
    ALLOW(exit_group),
    /* malloc. */
    ALLOW_IF(mmap, 2, PROT_EXEC, 0), ALLOW(munmap), ALLOW(mremap), ALLOW(brk), ALLOW(madvise),
#ifdef __SANITIZE_ADDRESS__
    /* Sanitizers' reports. */
    ALLOW(sigaltstack), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(getpid), ALLOW(gettid),
    ALLOW(open), ALLOW(readlink), ALLOW(pipe), ALLOW(sched_yield),
#endif
};
// clang-format on

int dialer_confine(struct error *error)
{
    return filter_confine(rules, ARRAY_SIZE(rules), SCMP_ACT_ERRNO(ENOSYS), error);
}
