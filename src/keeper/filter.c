/* Any other system call kills the keeper. It cannot run a program, or map one. */
#include "base/filter.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "keeper/keeper.h"

// clang-format off
static const struct filter_rule rules[] = {
    /* The server's connections and the VMM's sockets. */
    ALLOW_IF(socket, 0, UINT32_MAX, AF_UNIX), ALLOW(connect), ALLOW(accept4), ALLOW(read),
    ALLOW(write), ALLOW(recvfrom), ALLOW(sendto), ALLOW(sendmsg), ALLOW(close),
    /* Restoring and saving, as far as the VMM cannot do that itself. */
    ALLOW(openat), ALLOW(pread64), ALLOW(pwrite64), ALLOW(lseek), ALLOW(fallocate),
    ALLOW_IF(process_vm_readv, 0, UINT32_MAX, JAIL_VMM_PID),
    /* Waiting, and learning how the VMM ended. */
    ALLOW(epoll_ctl), ALLOW(epoll_wait), ALLOW(poll), ALLOW(restart_syscall), ALLOW(clock_gettime),
    ALLOW(waitid), ALLOW(exit_group),
    /* The link's nonces. */
    ALLOW(getrandom),
    /* malloc. */
    ALLOW_IF(mmap, 2, PROT_EXEC, 0), ALLOW(munmap), ALLOW(mremap), ALLOW(brk), ALLOW(madvise),
#ifdef __SANITIZE_ADDRESS__
    /* Sanitizers' bookkeeping and reports. */
    ALLOW(sigaltstack), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(getpid), ALLOW(gettid),
    ALLOW(open), ALLOW(readlink), ALLOW(pipe), ALLOW(pipe2), ALLOW(ioctl), ALLOW(futex),
    ALLOW(newfstatat), ALLOW(stat), ALLOW(fstat), ALLOW(fcntl), ALLOW(sched_yield),
#endif
};
// clang-format on

int keeper_confine(struct error *error)
{
    return filter_confine(rules, ARRAY_SIZE(rules), SCMP_ACT_KILL_PROCESS, error);
}
