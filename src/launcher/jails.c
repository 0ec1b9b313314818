#include "launcher/jails.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "launcher/cgroup.h"
#include "launcher/confine.h"
#include "proto/jail.h"

#define NAMESPACES                                                                                 \
    (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)
#define BACKGROUND_NICENESS 10
#define RECORD_MAX KIB(4)
#define RECORD_VERSION 1
#define STAT_START_TIME_FIELD 22

/*
 * A jail's record, vms/ID/jail, is one line: the keeper's pid, the format's version, the id, when
 * that process started, and the host's boot id. Together they name one process for all time.
 */
static char *describe(const char *id, pid_t pid)
{
    AUTO_FREE char *path = xprintf("/proc/%d/stat", pid);
    AUTO_BUFFER struct buffer status = {0};
    AUTO_BUFFER struct buffer boot = {0};
    struct error ignored;
    struct span field = {0};

    if (file_read(AT_FDCWD, path, RECORD_MAX, &status, &ignored) < 0 ||
        file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", RECORD_MAX, &boot, &ignored) < 0)
        return NULL;

    /* The second field is the command's name, which may hold anything. */
    const char *name_end = strrchr(buffer_text(&status), ')');
    struct span rest = span_of_text(name_end ? name_end : "");
    for (int number = 2; number <= STAT_START_TIME_FIELD; number++) {
        if (!span_take_until(&rest, ' ', &field))
            return NULL;
    }
    return xprintf("%d %d %s %.*s %s", pid, RECORD_VERSION, id, (int)field.length, field.data,
                   buffer_text(&boot));
}

/* The server owns these directories, and could have put links or a FIFO in them. */
static int open_record(const char *id, int flags)
{
    AUTO_FREE char *path = xprintf(VMS_DIRECTORY "/%s/jail", id);
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC | O_NONBLOCK),
                           .mode = flags & O_CREAT ? 0644 : 0,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

static int write_record(const struct jail *jail, struct error *error)
{
    AUTO_FREE char *record = describe(jail->id, jail->pid);
    AUTO_CLOSE int fd = record ? open_record(jail->id, O_WRONLY | O_CREAT | O_EXCL) : -1;

    if (fd < 0 || fd_write_all(fd, span_of_text(record)) < 0)
        return FAIL_ERRNO(error, "cannot record the jail");
    return 0;
}

static struct jail *track(struct jails *jails, const char *id, pid_t pid, int pidfd)
{
    struct jail *jail = NEW(struct jail);

    text_copy(jail->id, sizeof(jail->id), id);
    jail->pid = pid;
    jail->pidfd = pidfd;
    list_append(&jails->all, &jail->node);
    CHECK(epoll_ctl(jails->epoll, EPOLL_CTL_ADD, pidfd,
                    &(struct epoll_event){.events = EPOLLIN, .data.ptr = jail}) == 0);
    return jail;
}

/* Only a record that a launcher wrote counts, or the server could have us kill any process. */
static bool adopt(struct jails *jails, const char *id)
{
    AUTO_CLOSE int fd = open_record(id, O_RDONLY);
    AUTO_BUFFER struct buffer record = {0};
    struct stat status;
    struct span digits;
    uint64_t pid;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) ||
        fd_read_all(fd, RECORD_MAX, &record) < 0)
        return false;

    struct span rest = buffer_span(&record);
    if (!span_take_until(&rest, ' ', &digits) || !text_parse_number(digits, INT32_MAX, &pid))
        return false;

    AUTO_CLOSE int pidfd = pidfd_open((pid_t)pid, 0);
    AUTO_FREE char *now = pidfd >= 0 ? describe(id, (pid_t)pid) : NULL;
    if (!now || !text_equal(now, buffer_text(&record)))
        return false;
    track(jails, id, (pid_t)pid, fd_take(&pidfd));
    return true;
}

int jails_open(struct jails *jails, int epoll, struct error *error)
{
    *jails = (struct jails){.epoll = epoll};
    list_init(&jails->all);
    jails->cgroup = cgroup_open_parent(&jails->cgroup_problem);

    DIR *listing = opendir(VMS_DIRECTORY);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (id_is_valid(entry->d_name, VM_ID_PREFIX) && !adopt(jails, entry->d_name))
            cgroup_remove(jails->cgroup, entry->d_name);
    }
    if (listing)
        closedir(listing);
    return vmm_filter_compile(&jails->vmm_filter, error);
}

struct jail *jails_find(struct jails *jails, const char *id)
{
    LIST_EACH (jail, &jails->all, struct jail, node) {
        if (text_equal(jail->id, id))
            return jail;
    }
    return NULL;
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
    if (write_record(jail, error) < 0 ||
        (background && set_background(jails, jail, true, error) < 0))
        return -1;
    if (fd_write_all(to_child, span_of(&jail->pid, sizeof(jail->pid))) < 0)
        return FAIL_ERRNO(error, "cannot release the jail");
    return 0;
}

int jail_start(struct jails *jails, const struct launch_message *request, int listener, int log,
               struct error *error)
{
    struct confinement confinement = {
        .request = request,
        .vmm_filter = buffer_span(&jails->vmm_filter),
        .is_root = geteuid() == 0,
        .uid = geteuid(),
        .gid = getegid(),
        .listener = listener,
        .log = log,
    };
    AUTO_CLOSE int cgroup = -1;
    int ends[2];
    int pidfd;

    if (jails_find(jails, request->id))
        return FAIL(error, ERROR_CONFLICT, "%s is running already", request->id);
    if (list_count(&jails->all) >= JAILS_MAX)
        return FAIL(error, ERROR_CAPACITY, "this host runs its limit of %d VMs", JAILS_MAX);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot make a pipe");

    AUTO_CLOSE int from_parent = ends[0];
    AUTO_CLOSE int to_child = ends[1];
    if (jails->cgroup >= 0) {
        cgroup = cgroup_create(jails->cgroup, request->id, request->start.vcpu,
                               request->start.memory_mib, error);
        if (cgroup < 0)
            return -1;
    }

    pid_t pid = fork_into(NAMESPACES | (confinement.is_root ? 0 : CLONE_NEWUSER), cgroup, &pidfd);
    if (pid < 0) {
        error_set_errno(error, "cannot make namespaces (see `airlock doctor`)");
        cgroup_remove(jails->cgroup, request->id);
        return -1;
    }
    if (pid == 0) {
        fd_close(&to_child);
        run_child(&confinement, from_parent);
    }
    return release_child(jails, track(jails, request->id, pid, pidfd), request->start.background,
                         to_child, error);
}

void jail_kill(struct jail *jail)
{
    pidfd_send_signal(jail->pidfd, SIGKILL, NULL, 0);
}

void jail_forget(struct jails *jails, struct jail *jail)
{
    siginfo_t ignored;

    /* This fails for an adopted jail, which init reaps. */
    waitid(P_PIDFD, (id_t)jail->pidfd, &ignored, WEXITED | WNOHANG);
    cgroup_remove(jails->cgroup, jail->id);
    /* A child that has yet to exec shares the descriptor, so closing it would not be enough. */
    epoll_ctl(jails->epoll, EPOLL_CTL_DEL, jail->pidfd, NULL);
    fd_close(&jail->pidfd);
    list_remove(&jail->node);
    free(jail);
}
