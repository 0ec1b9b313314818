#include "launcher/root.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "proto/egress.h"
#include "proto/jail.h"

#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* A path in the jail, relative to its root. */
static const char *inside(const char *path)
{
    return path + 1;
}

static int new_tmpfs(const char *mode, unsigned attributes)
{
    AUTO_CLOSE int context = fsopen("tmpfs", FSOPEN_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "size", "64k", 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", "64", 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "mode", mode, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

static int attach(int mount, int root, const char *path, mode_t type)
{
    if ((type == S_IFDIR ? mkdirat(root, inside(path), 0755)
                         : mknodat(root, inside(path), S_IFREG, 0)) < 0)
        return -1;
    return move_mount(mount, "", root, inside(path), MOVE_MOUNT_F_EMPTY_PATH);
}

static int bind_opened(int source, int root, const char *path, mode_t type, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes};
    AUTO_CLOSE int mount =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

    if (mount < 0 || mount_setattr(mount, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0)
        return -1;
    return attach(mount, root, path, type);
}

static int bind_source(const char *source, int root, const char *path, mode_t type,
                       uint64_t attributes, struct stat *status, struct error *error)
{
    AUTO_CLOSE int fd = file_open_beneath(source, O_PATH, 0);

    if (fd < 0 || fstat(fd, status) < 0)
        return FAIL_ERRNO(error, "cannot open %s", source);
    if ((status->st_mode & S_IFMT) != type)
        return FAIL(error, ERROR_INVALID, "%s is the wrong kind of file", source);
    if (bind_opened(fd, root, path, type, INERT | attributes) < 0)
        return FAIL_ERRNO(error, "cannot mount %s on %s", source, path);
    return 0;
}

static int bind_files(struct span list, int root, uint64_t attributes, uint64_t *largest,
                      struct error *error)
{
    const char *path;
    const char *source;
    struct stat status;

    *largest = 0;
    while (span_take_text(&list, &path) && span_take_text(&list, &source)) {
        if (bind_source(source, root, path, S_IFREG, attributes | MOUNT_ATTR_NOEXEC, &status,
                        error) < 0)
            return -1;
        *largest = GREATER(*largest, (uint64_t)status.st_size);
    }
    return 0;
}

/* Root makes a node for the jail's uid; anyone else can only pass on the access that they have. */
static int add_device(const struct confinement *confinement, int root, const char *path,
                      struct error *error)
{
    AUTO_CLOSE int device = open(path, O_PATH | O_CLOEXEC);
    struct stat status;

    if (device < 0 || fstat(device, &status) < 0)
        return FAIL_ERRNO(error, "cannot find %s", path);
    if (confinement->is_root
            ? mknodat(root, inside(path), S_IFCHR | 0600, status.st_rdev) < 0 ||
                  fchownat(root, inside(path), confinement->uid, confinement->gid, 0) < 0
            : bind_opened(device, root, path, S_IFREG, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot provide %s", path);
    return 0;
}

static int furnish_for_vm(const struct confinement *confinement, int root,
                          uint64_t *largest_writable, struct error *error)
{
    const struct launch_message *request = confinement->request;
    AUTO_CLOSE int run = new_tmpfs("0700", INERT | MOUNT_ATTR_NOEXEC);
    struct stat status;
    uint64_t largest;

    /* Programs name their loader in /lib64; the keeper's tools include it. */
    if (run < 0 || fchownat(run, "", confinement->uid, confinement->gid, AT_EMPTY_PATH) < 0 ||
        attach(run, root, JAIL_RUN, S_IFDIR) < 0 || mkdirat(root, "vm", 0755) < 0 ||
        mkdirat(root, "dev", 0755) < 0 || mkdirat(root, "dev/net", 0755) < 0 ||
        symlinkat(JAIL_KEEPER_TOOLS, root, "lib64") < 0)
        return FAIL_ERRNO(error, "cannot lay out the jail");

    if (bind_source(request->start.vmm_tools, root, JAIL_VMM_TOOLS, S_IFDIR, MOUNT_ATTR_RDONLY,
                    &status, error) < 0 ||
        bind_source(request->start.keeper_tools, root, JAIL_KEEPER_TOOLS, S_IFDIR,
                    MOUNT_ATTR_RDONLY, &status, error) < 0 ||
        bind_files(request->start.read_only_files, root, MOUNT_ATTR_RDONLY, &largest, error) < 0 ||
        bind_files(request->start.writable_files, root, 0, largest_writable, error) < 0 ||
        add_device(confinement, root, "/dev/net/tun", error) < 0)
        return -1;
    return request->start.kvm ? add_device(confinement, root, "/dev/kvm", error) : 0;
}

/* The host's own file, wherever its links lead. One that is missing stays so. */
static int add_host_file(int root, const char *path, struct error *error)
{
    AUTO_CLOSE int file = open(path, O_PATH | O_CLOEXEC);

    if (file >= 0 &&
        bind_opened(file, root, path, S_IFREG, INERT | MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot provide %s", path);
    return 0;
}

static int furnish_for_network(const struct launch_message *request, int root, struct error *error)
{
    struct stat status;

    if (bind_source(request->start_network.tools, root, EGRESS_TOOLS, S_IFDIR, MOUNT_ATTR_RDONLY,
                    &status, error) < 0)
        return -1;
    if (symlinkat(EGRESS_TOOLS, root, "lib64") < 0)
        return FAIL_ERRNO(error, "cannot lay out the jail");
    if (request->type == LAUNCH_START_GATEWAY)
        return 0;
    if (mkdirat(root, "etc", 0755) < 0)
        return FAIL_ERRNO(error, "cannot lay out the jail");
    if (add_host_file(root, DIALER_RESOLV_CONF, error) < 0)
        return -1;
    return add_host_file(root, DIALER_HOSTS, error);
}

int root_build(const struct confinement *confinement, uint64_t *largest_writable,
               struct error *error)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    AUTO_CLOSE int root = new_tmpfs("0755", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);

    /* Mounted over "/", it hides nothing from us yet: lookups start below it. */
    if (root < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return FAIL_ERRNO(error, "cannot make the jail's root");
    *largest_writable = 0;
    if ((confinement->request->type == LAUNCH_START
             ? furnish_for_vm(confinement, root, largest_writable, error)
             : furnish_for_network(confinement->request, root, error)) < 0)
        return -1;
    if (mount_setattr(root, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0 ||
        fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return FAIL_ERRNO(error, "cannot enter the jail's root");
    return 0;
}
