#include "launcher/confine.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/filter.h"
#include "base/string_list.h"
#include "base/text.h"
#include "launcher/cgroup.h"
#include "launcher/root.h"
#include "launcher/tap.h"
#include "proto/egress.h"
#include "proto/jail.h"

#define VM_OPEN_FILES_MAX 1024
#define NETWORK_OPEN_FILES_MAX 8192
#define LOG_SIZE_MAX KIB(64)
/* A VM's device state is far smaller. */
#define FILE_SIZE_MIN MIB(64)
/* When the host runs out of memory, a sandbox should go before the server does. */
#define OOM_SCORE "500"
#define HOSTNAME "jail"

pid_t fork_into(uint64_t namespaces, int cgroup, int *pidfd)
{
    struct clone_args arguments = {
        .flags = namespaces | CLONE_PIDFD | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = namespaces & CLONE_PARENT ? 0 : SIGCHLD, /* then it is inherited */
        .cgroup = cgroup >= 0 ? (uint64_t)cgroup : 0,
    };

    *pidfd = -1;
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

static int map_own_ids(const struct confinement *confinement, struct error *error)
{
    char uid_map[32];
    char gid_map[32];

    text_format(uid_map, sizeof(uid_map), "%u %u 1", confinement->uid, confinement->uid);
    text_format(gid_map, sizeof(gid_map), "%u %u 1", confinement->gid, confinement->gid);
    if (file_write(AT_FDCWD, "/proc/self/setgroups", "deny", error) < 0 ||
        file_write(AT_FDCWD, "/proc/self/uid_map", uid_map, error) < 0 ||
        file_write(AT_FDCWD, "/proc/self/gid_map", gid_map, error) < 0)
        return FAIL_WRAP(error, "user namespaces are restricted here (see `airlock doctor`)");
    return 0;
}

static int lower_limit(int resource, uint64_t value)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_max = LESSER(limit.rlim_max, value);
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(resource, &limit);
}

static int set_limits(const struct confinement *confinement, uint64_t open_files,
                      uint64_t file_size, struct error *error)
{
    /* Tasks are counted by uid, so that limit suits only a uid of the jail's own. */
    if (lower_limit(RLIMIT_CORE, 0) < 0 || lower_limit(RLIMIT_NOFILE, open_files) < 0 ||
        lower_limit(RLIMIT_FSIZE, file_size) < 0 ||
        (confinement->is_root && lower_limit(RLIMIT_NPROC, JAIL_TASKS_MAX) < 0))
        return FAIL_ERRNO(error, "cannot set resource limits");
    return 0;
}

static int drop_privilege(const struct confinement *confinement, struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    uid_t uid = confinement->uid;
    gid_t gid = confinement->gid;

    for (int capability = 0; prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; capability++) {
        if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return FAIL_ERRNO(error, "cannot drop capability %d", capability);
    }
    if (confinement->is_root &&
        (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return FAIL_ERRNO(error, "cannot become uid %u", uid);
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return FAIL_ERRNO(error, "cannot drop capabilities");
    return 0;
}

/* Leaves exactly these open, numbered from 0. */
static int arrange_fds(int *fds, int count)
{
    for (int i = 0; i < count; i++) {
        fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
        if (fds[i] < 0)
            return -1;
    }
    for (int i = 0; i < count; i++) {
        if (dup2(fds[i], i) < 0)
            return -1;
    }
    return close_range((unsigned)count, ~0U, 0);
}

static int run_vmm(const struct confinement *confinement, int output, struct error *error)
{
    const struct launch_message *request = confinement->request;
    int fds[] = {STDIN_FILENO, output, output};

    if (arrange_fds(fds, ARRAY_SIZE(fds)) < 0)
        return FAIL_ERRNO(error, "cannot pass descriptors to the VMM");
    if (drop_privilege(confinement, error) < 0 ||
        filter_install(confinement->vmm_filter, error) < 0)
        return -1;
    execve(JAIL_VMM_TOOLS "/" JAIL_PROGRAM, strings_to_array(request->start.vmm_arguments),
           strings_to_array(request->start.vmm_environment));
    return FAIL_ERRNO(error, "cannot run the VMM");
}

/* The keeper installs its own, much shorter, seccomp filter once it is loaded. */
static int run_keeper(const struct confinement *confinement, int vmm_output, int vmm_pid, int proc,
                      struct error *error)
{
    static const char *const environment[] = {"LD_LIBRARY_PATH=" JAIL_KEEPER_TOOLS, NULL};
    int fds[] = {
        STDIN_FILENO,
        confinement->log,
        confinement->log,
        [KEEPER_FD_LISTENER] = confinement->listener,
        [KEEPER_FD_VMM_OUTPUT] = vmm_output,
        [KEEPER_FD_VMM_PID] = vmm_pid,
        [KEEPER_FD_PROC] = proc,
    };

    if (arrange_fds(fds, proc < 0 ? KEEPER_FD_PROC : KEEPER_FD_PROC + 1) < 0)
        return FAIL_ERRNO(error, "cannot pass descriptors to the keeper");
    if (drop_privilege(confinement, error) < 0)
        return -1;
    execve(JAIL_KEEPER_TOOLS "/" JAIL_PROGRAM,
           strings_to_array(confinement->request->start.keeper_arguments),
           (char *const *)environment);
    return FAIL_ERRNO(error, "cannot run the keeper");
}

/* A gateway joins the user namespace of its VM, whose ids are mapped already. */
static int take_identity(const struct confinement *confinement, struct error *error)
{
    if (!confinement->is_root && confinement->request->type != LAUNCH_START_GATEWAY &&
        map_own_ids(confinement, error) < 0)
        return -1;
    return file_write(AT_FDCWD, "/proc/self/oom_score_adj", OOM_SCORE, error);
}

int confine_enter(const struct confinement *confinement, struct error *error)
{
    uint64_t largest_writable;

    if (take_identity(confinement, error) < 0 || tap_make(confinement->uid, error) < 0 ||
        root_build(confinement, &largest_writable, error) < 0)
        return -1;
    return set_limits(confinement, VM_OPEN_FILES_MAX, GREATER(largest_writable, FILE_SIZE_MIN),
                      error);
}

/* It shows only the jail's processes. Without root it takes the host's /proc to be in view. */
static int open_own_proc(void)
{
    AUTO_CLOSE int context = fsopen("proc", FSOPEN_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "subset", "pid", 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC,
                   MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
}

/* Returns only on failure, in either of the two processes. */
static int run_vm(const struct confinement *confinement, struct error *error)
{
    int output[2];
    int vmm_pid;
    int proc = -1;

    if (confinement->request->start.with_proc && (proc = open_own_proc()) < 0)
        return FAIL_ERRNO(error, "cannot make a /proc for the keeper (see `airlock doctor`)");
    if (confine_enter(confinement, error) < 0)
        return -1;
    if (pipe2(output, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot make a pipe");

    /* A pid namespace inside ours: the VMM sees no other process, and dies with the keeper. */
    pid_t vmm = fork_into(CLONE_NEWPID, -1, &vmm_pid);
    if (vmm < 0)
        return FAIL_ERRNO(error, "cannot start the VMM");
    return vmm == 0 ? run_vmm(confinement, output[1], error)
                    : run_keeper(confinement, output[0], vmm_pid, proc, error);
}

/* Like the keeper, each of the two installs its own seccomp filter once it is loaded. */
static int run_gateway_or_dialer(const struct confinement *confinement, struct error *error)
{
    static const char *const environment[] = {"LD_LIBRARY_PATH=" EGRESS_TOOLS, "UV_USE_IO_URING=0",
                                              NULL};
    bool is_gateway = confinement->request->type == LAUNCH_START_GATEWAY;
    const char *name = is_gateway ? "airlock-gateway" : "airlock-dialer";
    int fds[GATEWAY_FD_UDP + 1] = {
        STDIN_FILENO,
        confinement->log,
        confinement->log,
        [EGRESS_FD_LISTENER] = confinement->listener,
        [EGRESS_FD_PEER] = confinement->peer,
    };
    uint64_t largest_writable;

    if (take_identity(confinement, error) < 0 ||
        (is_gateway &&
         tap_divert(confinement->is_root, &fds[GATEWAY_FD_TCP], &fds[GATEWAY_FD_UDP], error) < 0) ||
        root_build(confinement, &largest_writable, error) < 0)
        return -1;
    if (arrange_fds(fds, is_gateway ? GATEWAY_FD_UDP + 1 : EGRESS_FD_PEER + 1) < 0)
        return FAIL_ERRNO(error, "cannot pass descriptors to %s", name);
    if (set_limits(confinement, NETWORK_OPEN_FILES_MAX, LOG_SIZE_MAX, error) < 0 ||
        drop_privilege(confinement, error) < 0)
        return -1;
    execle(EGRESS_TOOLS "/" JAIL_PROGRAM, name, NULL, environment);
    return FAIL_ERRNO(error, "cannot run %s", name);
}

static int confine(const struct confinement *confinement, struct error *error)
{
    sigset_t no_signals;

    umask(022);
    sigemptyset(&no_signals);
    if (dup2(confinement->log, STDERR_FILENO) < 0 || signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
        sigprocmask(SIG_SETMASK, &no_signals, NULL) < 0)
        return FAIL_ERRNO(error, "cannot reset the process");
    if (sethostname(HOSTNAME, strlen(HOSTNAME)) < 0)
        return FAIL_ERRNO(error, "cannot use the jail's namespaces (see `airlock doctor`)");
    return confinement->request->type == LAUNCH_START ? run_vm(confinement, error)
                                                      : run_gateway_or_dialer(confinement, error);
}

void confine_and_run(const struct confinement *confinement)
{
    struct error error;

    confine(confinement, &error);
    fprintf(stderr, "%s\n", error.message);
    _exit(1);
}
