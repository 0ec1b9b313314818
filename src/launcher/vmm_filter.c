#include "launcher/vmm_filter.h"

#include <errno.h>
#include <sched.h>
#include <sys/socket.h>

#include "base/filter.h"

#define NAMESPACE_FLAGS                                                                            \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

// clang-format off
static const struct filter_rule rules[] = {
    /* KVM and the tap are the only devices in view. */
    ALLOW(ioctl),

    /* Disks, snapshots and libraries. */
    ALLOW(read), ALLOW(write), ALLOW(readv), ALLOW(writev), ALLOW(pread64), ALLOW(pwrite64),
    ALLOW(preadv), ALLOW(pwritev), ALLOW(preadv2), ALLOW(pwritev2), ALLOW(lseek), ALLOW(fsync),
    ALLOW(fdatasync), ALLOW(fallocate), ALLOW(ftruncate), ALLOW(open), ALLOW(openat), ALLOW(close),
    ALLOW(stat), ALLOW(lstat), ALLOW(fstat), ALLOW(newfstatat), ALLOW(statx), ALLOW(statfs),
    ALLOW(fstatfs), ALLOW(access), ALLOW(readlink), ALLOW(getdents64), ALLOW(getcwd), ALLOW(fcntl),
    ALLOW(dup), ALLOW(dup2), ALLOW(unlink),

    /* Guest memory and translated code. */
    ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise), ALLOW(msync),
    ALLOW(mincore), ALLOW(brk), ALLOW(memfd_create), ALLOW(membarrier),

    /* Event loops and timers. */
    ALLOW(poll), ALLOW(ppoll), ALLOW(epoll_create1), ALLOW(epoll_ctl), ALLOW(epoll_wait),
    ALLOW(epoll_pwait), ALLOW(eventfd2), ALLOW(signalfd4), ALLOW(pipe2), ALLOW(timerfd_create),
    ALLOW(timerfd_settime), ALLOW(timerfd_gettime), ALLOW(clock_gettime), ALLOW(clock_getres),
    ALLOW(gettimeofday), ALLOW(nanosleep), ALLOW(clock_nanosleep),

    /* Unix sockets, to the keeper. */
    ALLOW_IF(socket, 0, UINT32_MAX, AF_UNIX), ALLOW_IF(socketpair, 0, UINT32_MAX, AF_UNIX),
    ALLOW(bind), ALLOW(listen), ALLOW(accept4), ALLOW(connect), ALLOW(shutdown), ALLOW(sendto),
    ALLOW(recvfrom), ALLOW(sendmsg), ALLOW(recvmsg), ALLOW(getsockname), ALLOW(getpeername),
    ALLOW(getsockopt), ALLOW(setsockopt),

    /* Threads, but no processes. */
    ALLOW_IF(clone, 0, CLONE_THREAD | NAMESPACE_FLAGS, CLONE_THREAD),
    ALLOW(futex), ALLOW(set_robust_list), ALLOW(set_tid_address), ALLOW(rseq), ALLOW(sched_yield),
    ALLOW(sched_getaffinity), ALLOW(exit), ALLOW(exit_group),

    /* Signals between its own threads, which interrupt vCPUs. */
    ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(rt_sigpending),
    ALLOW(rt_sigtimedwait), ALLOW(sigaltstack), ALLOW(tgkill), ALLOW(tkill), ALLOW(restart_syscall),

    /* Starting up. Only the read-only tool directories allow execution. */
    ALLOW(execve), ALLOW(arch_prctl), ALLOW(prctl), ALLOW(seccomp), ALLOW(prlimit64), ALLOW(uname),
    ALLOW(sysinfo), ALLOW(getrandom), ALLOW(getpid), ALLOW(gettid), ALLOW(getuid), ALLOW(geteuid),
    ALLOW(getgid), ALLOW(getegid),
};
// clang-format on

int vmm_filter_compile(struct buffer *program, struct error *error)
{
    return filter_compile(rules, ARRAY_SIZE(rules), SCMP_ACT_ERRNO(ENOSYS), program, error);
}
