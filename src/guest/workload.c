#include "guest/workload.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/journal.h"
#include "guest/parse.h"
#include "guest/sentry.h"

#define CGROUPS "/sys/fs/cgroup"
#define WORKLOAD CGROUPS "/workload"
/* For journals, descriptions, the channel's buffers, file workers and the kernel's own needs. */
#define MEMORY_RESERVE (JOURNALS_SIZE_MAX + MIB(32))
/* What one tree must leave to the others, so that commands still start beside a fork bomb. */
#define PIDS_RESERVE 128
#define COUNTER_FILE_MAX KIB(16)
#define NUMBER_SIZE sizeof("18446744073709551615")

struct abandoned_tree {
    struct list node;
    uint64_t number;
};

/* Held open, so that no mount of the workload's hides them. */
static int proc = -1;
static int sys = -1;
static int workload = -1;

static uint64_t pids_max;
static uint64_t last_tree;
static struct list abandoned = {&abandoned, &abandoned};

static int read_counter(int directory, const char *path, const char *label, uint64_t *value,
                        struct error *error)
{
    AUTO_BUFFER struct buffer content = {0};

    if (file_read(directory, path, COUNTER_FILE_MAX, &content, error) < 0)
        return -1;
    if (!parse_counter(buffer_span(&content), label, value))
        return FAIL(error, ERROR_INTERNAL, "cannot understand %s", path);
    return 0;
}

static int write_number(int directory, const char *path, uint64_t value, struct error *error)
{
    char text[NUMBER_SIZE];

    text_format(text, sizeof(text), "%" PRIu64, value);
    return file_write(directory, path, text, error);
}

static int open_directory(int parent, const char *path)
{
    return openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int set_limits(struct error *error)
{
    uint64_t available_kib;
    uint64_t threads;
    uint64_t pids;

    if (read_counter(proc, "meminfo", "MemAvailable:", &available_kib, error) < 0 ||
        read_counter(proc, "sys/kernel/threads-max", "", &threads, error) < 0 ||
        read_counter(proc, "sys/kernel/pid_max", "", &pids, error) < 0)
        return -1;
    /* About two for each MiB, so that a fork bomb runs out of pids before it takes all memory. */
    pids_max = LESSER(threads / 4, pids / 2);
    if (KIB(available_kib) < 2 * MEMORY_RESERVE || pids_max <= PIDS_RESERVE)
        return FAIL(error, ERROR_INVALID, "the VM has too little memory");
    if (write_number(workload, "memory.max", KIB(available_kib) - MEMORY_RESERVE, error) < 0)
        return -1;
    return write_number(workload, "pids.max", pids_max, error);
}

int workload_init(struct error *error)
{
    /* With the cpu controller, the whole workload weighs as much as one ordinary process. */
    if (file_write(AT_FDCWD, CGROUPS "/cgroup.subtree_control", "+cpu +memory +pids", error) < 0)
        return -1;
    if (mkdir(WORKLOAD, 0755) < 0 || (workload = open_directory(AT_FDCWD, WORKLOAD)) < 0 ||
        (proc = open_directory(AT_FDCWD, "/proc")) < 0 ||
        (sys = open_directory(AT_FDCWD, "/sys")) < 0)
        return FAIL_ERRNO(error, "cannot create " WORKLOAD);
    /* And each tree gets an equal share of it, however many processes it has. */
    if (file_write(workload, "cgroup.subtree_control", "+cpu +pids", error) < 0 ||
        set_limits(error) < 0)
        return -1;
    return sentry_start(proc, workload, error);
}

/* Starting inside the cgroup spares a migration, which waits for an RCU grace period. */
static pid_t fork_into(int cgroup)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)cgroup};

    return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

pid_t tree_fork(uint64_t *tree, struct error *error)
{
    AUTO_FREE char *name = xprintf("%" PRIu64, *tree = ++last_tree);
    AUTO_CLOSE int cgroup = mkdirat(workload, name, 0755) < 0 ? -1 : open_directory(workload, name);
    pid_t pid = -1;

    if (cgroup >= 0 && write_number(cgroup, "pids.max", pids_max - PIDS_RESERVE, error) == 0)
        pid = fork_into(cgroup);
    if (pid >= 0)
        return pid;

    if (errno == EAGAIN || errno == ENOMEM)
        error_set(error, ERROR_BUSY, "the sandbox has no room for another process");
    else
        error_set_errno(error, "cannot start a process");
    unlinkat(workload, name, AT_REMOVEDIR);
    return -1;
}

void tree_kill(uint64_t tree)
{
    AUTO_FREE char *path = xprintf("%" PRIu64 "/cgroup.kill", tree);
    struct error ignored;

    file_write(workload, path, "1", &ignored);
}

static bool try_remove(uint64_t tree)
{
    AUTO_FREE char *name = xprintf("%" PRIu64, tree);

    return unlinkat(workload, name, AT_REMOVEDIR) == 0 || errno != EBUSY;
}

void tree_abandon(uint64_t tree)
{
    if (try_remove(tree))
        return;

    struct abandoned_tree *entry = NEW(struct abandoned_tree);
    entry->number = tree;
    list_append(&abandoned, &entry->node);
}

void trees_collect(void)
{
    LIST_EACH (entry, &abandoned, struct abandoned_tree, node) {
        if (try_remove(entry->number)) {
            list_remove(&entry->node);
            free(entry);
        }
    }
}

/* Root may have renamed the interface or moved it away; the rest is still worth reporting. */
static uint64_t read_traffic(const char *path)
{
    struct error ignored;
    uint64_t bytes;

    return read_counter(sys, path, "", &bytes, &ignored) < 0 ? 0 : bytes;
}

enum progress handle_get_usage(struct stream *stream, UNUSED const struct message *request,
                               struct error *error)
{
    struct message reply = {MESSAGE_USAGE, .usage = {.pids_max = pids_max}};
    uint64_t available_kib;
    uint64_t cached_kib;
    uint64_t total_kib;
    struct statfs disk;

    if (statfs("/", &disk) < 0)
        return FAIL_ERRNO(error, "cannot measure the disk");
    if (read_counter(proc, "meminfo", "MemTotal:", &total_kib, error) < 0 ||
        read_counter(proc, "meminfo", "MemAvailable:", &available_kib, error) < 0 ||
        read_counter(proc, "meminfo", "Cached:", &cached_kib, error) < 0 ||
        read_counter(workload, "pids.current", "", &reply.usage.pids_used, error) < 0 ||
        read_counter(workload, "../cpu.stat", "usage_usec", &reply.usage.cpu_us, error) < 0)
        return PROGRESS_FAILED;
    reply.usage.memory_total = KIB(total_kib);
    reply.usage.memory_used = KIB(total_kib - LESSER(available_kib, total_kib));
    reply.usage.memory_cached = KIB(cached_kib);
    reply.usage.disk_total = disk.f_blocks * (uint64_t)disk.f_frsize;
    reply.usage.disk_used = (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_frsize;
    reply.usage.network_sent = read_traffic("class/net/eth0/statistics/tx_bytes");
    reply.usage.network_received = read_traffic("class/net/eth0/statistics/rx_bytes");
    return reply_with(stream, &reply);
}
