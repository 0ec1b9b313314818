#include "launcher/cgroup.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define HIERARCHY "/sys/fs/cgroup"
#define LEAF "airlock.launcher"
#define CONTROLLERS "+cpu +memory +pids"
#define CPU_PERIOD_US 100000
/* Beyond the guest's own: device threads and the keeper; page tables and translated code. */
#define CPU_OVERHEAD_US (CPU_PERIOD_US / 2)
#define MEMORY_OVERHEAD_MIB 256
#define LISTING_MAX KIB(64)

static int set(int parent, const char *id, const char *file, uint64_t value, struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/%s", id, file);
    AUTO_FREE char *text = xprintf("%llu", (unsigned long long)value);

    return file_write(parent, path, text, error);
}

/* Whoever starts us again may be in the leaf that the last launcher moved it to. */
static int open_own(void)
{
    AUTO_BUFFER struct buffer listing = {0};
    struct error ignored;
    struct span line;

    if (file_read(AT_FDCWD, "/proc/self/cgroup", LISTING_MAX, &listing, &ignored) < 0)
        return -1;
    for (struct span rest = buffer_span(&listing); span_take_until(&rest, '\n', &line);) {
        AUTO_FREE char *text = xstrndup((const char *)line.data, line.length);
        const char *name = text_after(text, "0::");
        if (name) {
            AUTO_FREE char *path =
                xprintf(HIERARCHY "%s%s", name, text_equal(basename(name), LEAF) ? "/.." : "");
            return open(path, O_DIRECTORY | O_CLOEXEC);
        }
    }
    return -1;
}

static bool holds_only_us(int cgroup, bool *holds_parent)
{
    AUTO_BUFFER struct buffer listing = {0};
    struct error ignored;
    struct span line;
    uint64_t pid;

    if (file_read(cgroup, "cgroup.procs", LISTING_MAX, &listing, &ignored) < 0)
        return false;
    for (struct span rest = buffer_span(&listing); span_take_until(&rest, '\n', &line);) {
        if (!text_parse_number(line, INT32_MAX, &pid) ||
            ((pid_t)pid != getpid() && (pid_t)pid != getppid()))
            return false;
        *holds_parent = *holds_parent || (pid_t)pid == getppid();
    }
    return true;
}

/* A cgroup with controllers for its children can hold no process itself. */
static int move_us_to_leaf(int cgroup, bool with_parent, struct error *error)
{
    if (mkdirat(cgroup, LEAF, 0755) < 0 && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot make a cgroup");
    if (set(cgroup, LEAF, "cgroup.procs", (uint64_t)getpid(), error) < 0)
        return -1;
    return with_parent ? set(cgroup, LEAF, "cgroup.procs", (uint64_t)getppid(), error) : 0;
}

static int open_at_top(struct error *error)
{
    if (file_write(AT_FDCWD, HIERARCHY "/cgroup.subtree_control", CONTROLLERS, error) < 0)
        return -1;
    if (mkdir(HIERARCHY "/airlock", 0755) < 0 && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot make " HIERARCHY "/airlock");

    int cgroup = open(HIERARCHY "/airlock", O_DIRECTORY | O_CLOEXEC);
    return cgroup < 0 ? FAIL_ERRNO(error, "cannot open " HIERARCHY "/airlock") : cgroup;
}

int cgroup_open_parent(struct error *error)
{
    struct statfs filesystem;
    bool holds_parent = false;

    if (statfs(HIERARCHY, &filesystem) < 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC)
        return FAIL(error, ERROR_PRECONDITION, HIERARCHY " is not a cgroup v2 hierarchy");

    AUTO_CLOSE int cgroup = open_own();
    if (cgroup >= 0 && faccessat(cgroup, "cgroup.subtree_control", W_OK, 0) == 0 &&
        holds_only_us(cgroup, &holds_parent)) {
        if (move_us_to_leaf(cgroup, holds_parent, error) < 0)
            return -1;
    } else if (geteuid() == 0) {
        fd_close(&cgroup);
        cgroup = open_at_top(error);
    } else {
        return FAIL(error, ERROR_PRECONDITION,
                    "no cgroup is delegated to the server; start it with "
                    "`systemd-run --user --scope -p Delegate=yes airlock serve`");
    }
    if (cgroup < 0 || file_write(cgroup, "cgroup.subtree_control", CONTROLLERS, error) < 0)
        return FAIL_WRAP(error, "cannot enable the cpu, memory and pids controllers");
    return fd_take(&cgroup);
}

int cgroup_set_cpu(int parent, const char *id, uint32_t vcpu, struct error *error)
{
    return set(parent, id, "cpu.max", (uint64_t)vcpu * CPU_PERIOD_US + CPU_OVERHEAD_US, error);
}

int cgroup_set_background(int parent, const char *id, bool background, struct error *error)
{
    return set(parent, id, "cpu.weight", background ? 10 : 100, error);
}

static int set_limits(int parent, const char *id, uint32_t vcpu, uint32_t memory_mib,
                      struct error *error)
{
    if (cgroup_set_cpu(parent, id, vcpu, error) < 0 ||
        set(parent, id, "memory.max", MIB(memory_mib + MEMORY_OVERHEAD_MIB), error) < 0 ||
        set(parent, id, "pids.max", JAIL_TASKS_MAX, error) < 0)
        return -1;
    /* Guest memory must not linger in swap. A kernel without swap has no such file. */
    return set(parent, id, "memory.swap.max", 0, error) < 0 && errno != ENOENT ? -1 : 0;
}

int cgroup_create(int parent, const char *id, uint32_t vcpu, uint32_t memory_mib,
                  struct error *error)
{
    if (mkdirat(parent, id, 0755) < 0)
        return FAIL_ERRNO(error, "cannot make a cgroup");

    AUTO_CLOSE int cgroup = openat(parent, id, O_DIRECTORY | O_CLOEXEC);
    if (cgroup < 0)
        error_set_errno(error, "cannot open a new cgroup");
    else if (set_limits(parent, id, vcpu, memory_mib, error) == 0)
        return fd_take(&cgroup);
    cgroup_remove(parent, id);
    return -1;
}

void cgroup_remove(int parent, const char *id)
{
    if (parent >= 0)
        unlinkat(parent, id, AT_REMOVEDIR);
}
