/*
 * The guest agent: PID 1 of every sandbox. It trusts its keeper, and expects anything of the
 * workload. All is served from one event loop; whatever could block runs in a child or a
 * thread.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/file.h"
#include "guest/boot.h"
#include "guest/files.h"
#include "guest/flush.h"
#include "guest/identity.h"
#include "guest/port.h"
#include "guest/process.h"
#include "guest/process_list.h"
#include "guest/process_requests.h"
#include "guest/sentry.h"
#include "guest/transport.h"
#include "guest/watchers.h"
#include "guest/worker.h"
#include "guest/workload.h"

#define AGENT_NICENESS (-15)
#define OPEN_FILES_SOFT 65536
#define OPEN_FILES_HARD 1048576
/* So that a fork bomb's orphans cannot keep the loop from its other work. */
#define REAPS_PER_TURN 256

static enum progress handle_ping(struct stream *stream, UNUSED const struct message *request,
                                 UNUSED struct error *error)
{
    return reply_ok(stream);
}

// clang-format off
static request_handler *const handlers[UINT8_MAX + 1] = {
    [MESSAGE_PING] = handle_ping,
    [MESSAGE_QUIESCE] = handle_quiesce,
    [MESSAGE_IDENTIFY] = handle_identify,
    [MESSAGE_SET_CLOCK] = handle_set_clock,
    [MESSAGE_GET_USAGE] = handle_get_usage,
    [MESSAGE_SPAWN] = handle_spawn,
    [MESSAGE_ATTACH] = handle_attach,
    [MESSAGE_STDIN] = handle_stdin,
    [MESSAGE_INPUT] = handle_input,
    [MESSAGE_SIGNAL] = handle_signal,
    [MESSAGE_RESIZE] = handle_resize,
    [MESSAGE_GET_PROCESS] = handle_get_process,
    [MESSAGE_PROCESSES] = handle_processes,
    [MESSAGE_CONNECT] = handle_connect,
    [MESSAGE_FILE_STAT] = handle_file,
    [MESSAGE_FILE_LIST] = handle_file,
    [MESSAGE_FILE_READ] = handle_file,
    [MESSAGE_FILE_WRITE] = handle_file,
    [MESSAGE_FILE_MKDIR] = handle_file,
    [MESSAGE_FILE_REMOVE] = handle_file,
    [MESSAGE_FILE_RENAME] = handle_file,
    [MESSAGE_FILE_SYMLINK] = handle_file,
    [MESSAGE_FILE_BATCH] = handle_file,
    [MESSAGE_FILE_SET_TIME] = handle_file,
    [MESSAGE_FILE_WATCH] = handle_watch,
    [MESSAGE_WATCHER_CREATE] = handle_watch,
    [MESSAGE_WATCHER_POLL] = handle_watcher_poll,
    [MESSAGE_WATCHER_REMOVE] = handle_watcher_remove,
};
// clang-format on

static void reap_children(struct watch *watch)
{
    struct signalfd_siginfo ignored;
    bool saw_orphan = false;
    size_t count = 0;
    int status;

    if (read(watch->fd, &ignored, sizeof(ignored)) < 0)
        return;
    for (pid_t pid; count < REAPS_PER_TURN && (pid = waitpid(-1, &status, WNOHANG)) > 0; count++)
        saw_orphan |= !processes_on_exit(pid, status) && !workers_on_exit(pid);
    if (count == REAPS_PER_TURN)
        raise(SIGCHLD);
    if (saw_orphan)
        trees_collect();
}

/* The kernel drops every signal for which PID 1 has no handler, so SIGPIPE needs no care. */
static int watch_children(struct error *error)
{
    static struct watch children = {.on_ready = reap_children};
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    if (sigprocmask(SIG_BLOCK, &set, NULL) < 0 ||
        (children.fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)) < 0)
        return FAIL_ERRNO(error, "cannot watch for children");
    watch_set(&children, EPOLLIN);
    return 0;
}

/*
 * Children inherit the limit on open files, but neither the priority nor the locks. The OOM killer
 * never picks PID 1, so there is no score to lower here and to raise again in each child.
 */
static int protect_self(struct error *error)
{
    if (sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0}) < 0 ||
        setpriority(PRIO_PROCESS, 0, AGENT_NICENESS) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES_SOFT, OPEN_FILES_HARD}) < 0 ||
        mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) < 0)
        return FAIL_ERRNO(error, "cannot reserve resources for the agent");
    return 0;
}

/* None of these is essential, and a kernel may be built without some. */
static void tune_kernel(void)
{
    static const char *const settings[][2] = {
        /* These wake an idle guest. */
        {"/proc/sys/kernel/watchdog", "0"},
        {"/proc/sys/vm/compaction_proactiveness", "0"},
        /* A line for every process, on a slow serial console. */
        {"/proc/sys/vm/oom_dump_tasks", "0"},
        {"/proc/sys/net/ipv4/ping_group_range", "0 2147483647"},
        /* By default a small guest cannot watch one large source tree. */
        {"/proc/sys/fs/inotify/max_user_watches", "131072"},
        {"/proc/sys/fs/inotify/max_user_instances", "1024"},
    };
    struct error ignored;

    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        file_write(AT_FDCWD, settings[i][0], settings[i][1], &ignored);
}

static int start(struct channel *channel, struct error *error)
{
    if (getpid() != 1)
        return FAIL(error, ERROR_INVALID, "this program runs only as PID 1 of a sandbox");
    umask(022);
    processes_init();
    channel_init(channel, LINK_GUEST, 0);
    /* The loop comes first and so takes descriptor 3, which children need free of other uses. */
    if (loop_init(error) < 0 || watch_children(error) < 0 || boot_file_systems(error) < 0 ||
        boot_network(error) < 0 || identity_init(error) < 0 || workload_init(error) < 0 ||
        workers_init(error) < 0 || flush_init(error) < 0 || protect_self(error) < 0)
        return -1;
    tune_kernel();
    /* The kernel passes on the parameters that it does not know as variables. */
    return transport_open(getenv("airlock_channel"), channel, error);
}

int main(void)
{
    static struct channel channel;
    struct error error;

    if (start(&channel, &error) < 0) {
        fprintf(stderr, "airlock-agent: %s\n", error.message);
        /* The kernel panics when PID 1 exits, and would cut the line short. */
        tcdrain(STDERR_FILENO);
        return EXIT_FAILURE;
    }
    for (;;) {
        loop_run_once();
        exchanges_advance(&channel, handlers);
        transport_flush();
        sentry_dismiss();
    }
}
