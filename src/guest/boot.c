#include "guest/boot.h"

#include <errno.h>
#include <ftw.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "guest/layers.h"
#include "guest/listing.h"

#define DEVICE_WAIT_MS 30000
#define DEVICE_POLL_US 2000
#define MODULES "/modules"
#define MODULES_MAX 256
#define IMAGE_DEVICE "/dev/vda"
#define DISK_DEVICE "/dev/vdb"
#define MODULES_DEVICE "/dev/vdc"
#define WALK_DESCRIPTORS_MAX 16
#define NEW_ROOT "/overlay"
#define NO_PROGRAMS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

struct mount_point {
    const char *source;
    const char *target;
    const char *type;
    unsigned long flags;
    const char *options;
};

static const struct mount_point devices = {"devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755"};

/*
 * The host leaves the inode tables unwritten. Zeroing them would fill every clone's sparse disk.
 * With dioread_nolock, a block whose first write has failed, as on a full host, stays marked as
 * unwritten: later writes to it succeed, and it reads as zeros once it has left the cache.
 */
static const struct mount_point disk = {DISK_DEVICE, "/disk", "ext4", MS_NOATIME,
                                        "noinit_itable,no_prefetch_block_bitmaps,nodioread_nolock"};

static const char *const disk_directories[] = {"/disk/upper", "/disk/work", "/disk/docker"};

static const struct mount_point below_root[] = {
    /* Docker's own overlays cannot have their upper layer on ours. */
    {"/disk/docker", NEW_ROOT "/var/lib/docker", NULL, MS_BIND},
    {"/dev", NEW_ROOT "/dev", NULL, MS_MOVE},
};

static const struct mount_point kernel_views[] = {
    {"proc", "/proc", "proc", NO_PROGRAMS},
    {"sysfs", "/sys", "sysfs", NO_PROGRAMS},
    {"cgroup2", "/sys/fs/cgroup", "cgroup2", NO_PROGRAMS},
    {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"},
    {"mqueue", "/dev/mqueue", "mqueue", NO_PROGRAMS},
};

static const struct mount_point run = {"tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV,
                                       "mode=755,size=20%"};

int boot_await(bool (*exists)(void *context), void *context, const char *what, struct error *error)
{
    int64_t deadline = clock_monotonic_ms() + DEVICE_WAIT_MS;

    while (!exists(context)) {
        if (clock_monotonic_ms() > deadline)
            return FAIL(error, ERROR_INTERNAL, "%s did not appear", what);
        usleep(DEVICE_POLL_US);
    }
    return 0;
}

static int load_module(const char *name, struct error *error)
{
    AUTO_FREE char *path = xprintf(MODULES "/%s", name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    /* ENODEV is a module for hardware that this VM lacks. */
    if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != ENODEV))
        return FAIL_ERRNO(error, "cannot load %s", path);
    /* The initramfs stays in memory for ever. */
    unlink(path);
    return 0;
}

static int load_modules(struct error *error)
{
    AUTO_LISTING struct listing modules = {0};

    if (listing_read(&modules, MODULES, MODULES_MAX) < 0)
        return FAIL_ERRNO(error, "cannot list " MODULES);
    for (size_t i = 0; i < modules.count; i++) {
        if (load_module(modules.names[i], error) < 0)
            return -1;
    }
    return 0;
}

static int mount_all(const struct mount_point *points, size_t count, struct error *error)
{
    for (const struct mount_point *point = points; point < points + count; point++) {
        if (directory_make(point->target, 0755, error) < 0)
            return -1;
        if (mount(point->source, point->target, point->type, point->flags, point->options) < 0)
            return FAIL_ERRNO(error, "cannot mount %s on %s", point->source, point->target);
    }
    return 0;
}

static bool have_disks(UNUSED void *context)
{
    return access(IMAGE_DEVICE, F_OK) == 0 && access(DISK_DEVICE, F_OK) == 0 &&
           access(MODULES_DEVICE, F_OK) == 0;
}

static int mount_root(struct error *error)
{
    AUTO_BUFFER struct buffer options = {0};

    buffer_printf(&options, "upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on,lowerdir=");
    if (layers_mount(IMAGE_DEVICE, &options, error) < 0 || mount_all(&disk, 1, error) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(disk_directories); i++) {
        if (directory_make(disk_directories[i], 0755, error) < 0)
            return -1;
    }

    const struct mount_point root = {"overlay", NEW_ROOT, "overlay", MS_NOATIME,
                                     buffer_text(&options)};
    return mount_all(&root, 1, error);
}

static int switch_root(struct error *error)
{
    if (mount_all(below_root, ARRAY_SIZE(below_root), error) < 0)
        return -1;
    if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return FAIL_ERRNO(error, "cannot switch to the new root");
    return 0;
}

static int mirror_in_run(const char *path, const struct stat *status, int type, struct FTW *place)
{
    AUTO_FREE char *target = xprintf("/run/%s", path);

    if (type != FTW_D || place->level == 0)
        return 0;
    if (mkdir(target, 0) < 0 || chown(target, status->st_uid, status->st_gid) < 0)
        return -1;
    return chmod(target, status->st_mode);
}

/* It starts empty, but for the image's directories: servers count on those, as on /run/nginx. */
static int mount_run(struct error *error)
{
    if (directory_make(run.target, 0755, error) < 0)
        return -1;
    if (chdir(run.target) < 0)
        return FAIL_ERRNO(error, "cannot enter %s", run.target);
    if (mount_all(&run, 1, error) < 0)
        return -1;
    if (nftw(".", mirror_in_run, WALK_DESCRIPTORS_MAX, FTW_PHYS) < 0 || chdir("/") < 0)
        return FAIL_ERRNO(error, "cannot copy the image's directories into %s", run.target);
    return 0;
}

static int make_standard_paths(struct error *error)
{
    static const char *const shared[] = {"/tmp", "/run/lock"};
    static const char *const links[][2] = {
        {"/dev/fd", "/proc/self/fd"},
        {"/dev/stdin", "/proc/self/fd/0"},
        {"/dev/stdout", "/proc/self/fd/1"},
        {"/dev/stderr", "/proc/self/fd/2"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(shared); i++) {
        if ((mkdir(shared[i], 0) < 0 && errno != EEXIST) || chmod(shared[i], 01777) < 0)
            return FAIL_ERRNO(error, "cannot create %s", shared[i]);
    }
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        if (symlink(links[i][1], links[i][0]) < 0)
            return FAIL_ERRNO(error, "cannot create %s", links[i][0]);
    }
    return 0;
}

/*
 * The kernel runs the drive's own modprobe when it misses a module, and until then nothing of the
 * drive is read. An image that has a file in the way boots without them.
 */
static void offer_other_modules(void)
{
    struct utsname kernel;
    struct error ignored;

    CHECK(uname(&kernel) == 0);

    AUTO_FREE char *directory = xprintf("/lib/modules/%s", kernel.release);
    AUTO_FREE char *loader = xprintf("%s/modprobe", directory);
    const struct mount_point modules = {MODULES_DEVICE, directory, "erofs", MS_RDONLY};
    if (mount_all(&modules, 1, &ignored) == 0)
        file_write(AT_FDCWD, "/proc/sys/kernel/modprobe", loader, &ignored);
}

int boot_file_systems(struct error *error)
{
    if (mount_all(&devices, 1, error) < 0 || load_modules(error) < 0 ||
        boot_await(have_disks, NULL, "a drive", error) < 0 || mount_root(error) < 0 ||
        switch_root(error) < 0 || mount_all(kernel_views, ARRAY_SIZE(kernel_views), error) < 0 ||
        mount_run(error) < 0)
        return -1;
    offer_other_modules();
    return make_standard_paths(error);
}
