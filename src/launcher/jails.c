#include "launcher/jails.h"

#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "launcher/cgroup.h"
#include "launcher/confine.h"
#include "launcher/vmm_filter.h"
#include "proto/jail.h"

/* Every jail has these of its own. */
#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)
#define BACKGROUND_NICENESS 10

static struct jail *track(struct jails *jails, const char *id, enum role role, pid_t pid, int pidfd)
{
    struct jail *jail = NEW(struct jail);

    text_copy(jail->id, sizeof(jail->id), id);
    jail->role = role;
    jail->pid = pid;
    jail->pidfd = pidfd;
    list_append(&jails->all, &jail->node);
    CHECK(epoll_ctl(jails->epoll, EPOLL_CTL_ADD, pidfd,
                    &(struct epoll_event){.events = EPOLLIN, .data.ptr = jail}) == 0);
    return jail;
}

static bool adopt(struct jails *jails, const char *id, enum role role)
{
    pid_t pid;
    int pidfd = record_find_process(id, role, &pid);

    if (pidfd >= 0)
        track(jails, id, role, pid, pidfd);
    return pidfd >= 0;
}

static void adopt_all_of(struct jails *jails, const char *id)
{
    bool vm_runs = adopt(jails, id, ROLE_VM);

    adopt(jails, id, ROLE_DIALER);
    adopt(jails, id, ROLE_GATEWAY);
    if (!vm_runs && !jails_kill(jails, id, ROLE_VM))
        cgroup_remove(jails->cgroup, id);
}

int jails_open(struct jails *jails, int epoll, struct error *error)
{
    *jails = (struct jails){.epoll = epoll};
    list_init(&jails->all);
    jails->cgroup = cgroup_open_parent(&jails->cgroup_problem);

    DIR *listing = opendir(VMS_DIRECTORY);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (id_is_valid(entry->d_name, VM_ID_PREFIX))
            adopt_all_of(jails, entry->d_name);
    }
    if (listing)
        closedir(listing);
    return vmm_filter_compile(&jails->vmm_filter, error);
}

struct jail *jails_find(struct jails *jails, const char *id, enum role role)
{
    LIST_EACH (jail, &jails->all, struct jail, node) {
        if (jail->role == role && text_equal(jail->id, id))
            return jail;
    }
    return NULL;
}

bool jails_kill(struct jails *jails, const char *id, enum role first)
{
    bool found = false;

    LIST_EACH (jail, &jails->all, struct jail, node) {
        if (jail->role >= first && text_equal(jail->id, id)) {
            pidfd_send_signal(jail->pidfd, SIGKILL, NULL, 0);
            found = true;
        }
    }
    return found;
}

/* Being nice is no use unless it can be undone, which takes root or a raised RLIMIT_NICE. */
static bool can_undo_niceness(void)
{
    struct rlimit limit;

    return geteuid() == 0 || (getrlimit(RLIMIT_NICE, &limit) == 0 &&
                              limit.rlim_cur >= (rlim_t)(20 - getpriority(PRIO_PROCESS, 0)));
}

static int set_background(struct jails *jails, struct jail *jail, bool background,
                          struct error *error)
{
    int niceness = getpriority(PRIO_PROCESS, 0) + (background ? BACKGROUND_NICENESS : 0);

    if (can_undo_niceness() && setpriority(PRIO_PGRP, (id_t)jail->pid, niceness) < 0)
        return FAIL_ERRNO(error, "cannot set the jail's priority");
    return jails->cgroup < 0 ? 0
                             : cgroup_set_background(jails->cgroup, jail->id, background, error);
}

int jail_promote(struct jails *jails, struct jail *jail, struct error *error)
{
    return set_background(jails, jail, false, error);
}

/* The child waits to be told its pid, so that no jail ever runs without a record. */
static _Noreturn void run_child(struct confinement *confinement, int from_parent)
{
    pid_t pid;

    if (read(from_parent, &pid, sizeof(pid)) != sizeof(pid))
        _exit(1);
    if (confinement->is_root) {
        confinement->uid = JAIL_UID_BASE + (uid_t)pid;
        confinement->gid = confinement->uid;
    }
    confine_and_run(confinement);
}

static int release_child(struct jails *jails, struct jail *jail, bool background, int to_child,
                         struct error *error)
{
    if (setpgid(jail->pid, jail->pid) < 0)
        return FAIL_ERRNO(error, "cannot give the jail a process group");
    if (record_write(jail->id, jail->role, jail->pid, error) < 0 ||
        (background && set_background(jails, jail, true, error) < 0))
        return -1;
    if (fd_write_all(to_child, span_of(&jail->pid, sizeof(jail->pid))) < 0)
        return FAIL_ERRNO(error, "cannot release the jail");
    return 0;
}

/*
 * As fork_into, but into the VM's network namespace. Joining its user namespace cannot be undone,
 * so a go-between does that, and makes the new process our child.
 */
static pid_t fork_beside(const struct jail *vm, int cgroup, int *pidfd)
{
    int joined = CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER);
    pid_t pid = -1;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;

    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    pid_t go_between = fork_into(0, cgroup, pidfd);
    if (go_between == 0) {
        if (setns(vm->pidfd, joined) == 0)
            pid = fork_into(NAMESPACES | CLONE_PARENT, -1, pidfd);
        if (pid == 0)
            return 0;
        pid = pid < 0 ? -errno : pid;
        _exit(write(writer, &pid, sizeof(pid)) < 0);
    }
    fd_close(pidfd);
    if (go_between < 0 || waitpid(go_between, NULL, 0) < 0 || read(reader, &pid, sizeof(pid)) < 0)
        return -1;
    errno = -pid;
    return pid < 0 || (*pidfd = pidfd_open(pid, 0)) < 0 ? -1 : pid;
}

/* The dialer alone stays in the host's network namespace. */
static pid_t fork_jail(enum role role, const struct jail *vm, int cgroup, int *pidfd)
{
    uint64_t user = geteuid() == 0 ? 0 : CLONE_NEWUSER;

    if (role == ROLE_GATEWAY)
        return fork_beside(vm, cgroup, pidfd);
    return fork_into(NAMESPACES | user | (role == ROLE_VM ? CLONE_NEWNET : 0), cgroup, pidfd);
}

/* A VM's gateway and dialer count against its limits. */
static int open_cgroup(struct jails *jails, const struct launch_message *request,
                       struct error *error)
{
    if (request->type == LAUNCH_START)
        return cgroup_create(jails->cgroup, request->id, request->start.vcpu,
                             request->start.memory_mib, error);

    int cgroup = openat(jails->cgroup, request->id, O_DIRECTORY | O_CLOEXEC);
    return cgroup < 0 ? FAIL_ERRNO(error, "cannot open the VM's cgroup") : cgroup;
}

int jail_start(struct jails *jails, const struct launch_message *request, const int *fds,
               struct error *error)
{
    enum role role = request->type == LAUNCH_START          ? ROLE_VM
                     : request->type == LAUNCH_START_DIALER ? ROLE_DIALER
                                                            : ROLE_GATEWAY;
    const struct jail *vm = jails_find(jails, request->id, ROLE_VM);
    struct confinement confinement = {
        .request = request,
        .vmm_filter = buffer_span(&jails->vmm_filter),
        .is_root = geteuid() == 0,
        .uid = geteuid(),
        .gid = getegid(),
        .listener = fds[0],
        .log = fds[1],
        .peer = fds[2],
    };
    AUTO_CLOSE int cgroup = -1;
    int ends[2];
    int pidfd;

    if (fds[role == ROLE_VM ? 1 : 2] < 0)
        return FAIL(error, ERROR_INVALID, "the request lacks its descriptors");
    if (jails_find(jails, request->id, role))
        return FAIL(error, ERROR_CONFLICT, "%s is running already", request->id);
    if (role != ROLE_VM && !vm)
        return FAIL(error, ERROR_NOT_FOUND, "the VM has ended");
    if (list_count(&jails->all) >= JAILS_MAX)
        return FAIL(error, ERROR_CAPACITY, "this host runs its limit of %d jails", JAILS_MAX);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot make a pipe");

    AUTO_CLOSE int from_parent = ends[0];
    AUTO_CLOSE int to_child = ends[1];
    if (jails->cgroup >= 0 && (cgroup = open_cgroup(jails, request, error)) < 0)
        return -1;

    pid_t pid = fork_jail(role, vm, cgroup, &pidfd);
    if (pid < 0) {
        error_set_errno(error, "cannot make namespaces (see `airlock doctor`)");
        if (role == ROLE_VM)
            cgroup_remove(jails->cgroup, request->id);
        return -1;
    }
    if (pid == 0) {
        fd_close(&to_child);
        run_child(&confinement, from_parent);
    }
    return release_child(jails, track(jails, request->id, role, pid, pidfd),
                         role == ROLE_VM && request->start.background, to_child, error);
}

void jail_forget(struct jails *jails, struct jail *jail)
{
    siginfo_t ignored;

    /* This fails for an adopted jail, which init reaps. */
    waitid(P_PIDFD, (id_t)jail->pidfd, &ignored, WEXITED | WNOHANG);
    /* A child that has yet to exec shares the descriptor, so closing it would not be enough. */
    epoll_ctl(jails->epoll, EPOLL_CTL_DEL, jail->pidfd, NULL);
    fd_close(&jail->pidfd);
    list_remove(&jail->node);
    /* A gateway and a dialer do not outlive their VM. */
    if (!jails_find(jails, jail->id, ROLE_VM) && !jails_kill(jails, jail->id, ROLE_VM))
        cgroup_remove(jails->cgroup, jail->id);
    free(jail);
}
