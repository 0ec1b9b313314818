/* Writing a saved state's files, and telling whether they are still whole. */
#include <errno.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/checksum.h"
#include "core/delta_file.h"
#include "core/manifest.h"
#include "core/saved.h"
#include "core/vm.h"

/* A VMM writes its devices' state, in tens of KiB. */
#define DEVICES_MAX MIB(16)

static const char *const files[] = {SAVED_DEVICES, SAVED_DELTA, SAVED_DISK};

int saved_capture_disk(const struct saved *saved, const char *vm_directory, bool takes_disk,
                       struct error *error)
{
    AUTO_FREE char *from = xprintf("%s/" VM_DISK, vm_directory);
    AUTO_FREE char *to = xprintf("%s/" SAVED_DISK, saved->directory);

    if (directory_make(saved->directory, 0700, error) < 0)
        return -1;
    return takes_disk ? file_link(from, to, error) : file_copy(from, to, JAIL_READABLE_MODE, error);
}

static int copy_devices(const struct saved *saved, const char *vm_directory, struct error *error)
{
    AUTO_FREE char *from = xprintf("%s/" VM_NEW_STATE, vm_directory);
    AUTO_FREE char *to = xprintf("%s/" SAVED_DEVICES, saved->directory);
    AUTO_BUFFER struct buffer content = {0};

    if (file_read(AT_FDCWD, from, DEVICES_MAX, &content, error) < 0)
        return -1;

    AUTO_CLOSE int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (fd < 0 || fchmod(fd, JAIL_READABLE_MODE) < 0 || fd_write_all(fd, buffer_span(&content)) < 0)
        return FAIL_ERRNO(error, "cannot write %s", to);
    return 0;
}

static bool is_on_btrfs(const struct saved *saved)
{
    struct statfs filesystem;

    return statfs(saved->directory, &filesystem) == 0 && filesystem.f_type == BTRFS_SUPER_MAGIC;
}

static int write_delta(const struct saved *saved, const char *vm_directory, struct error *error)
{
    AUTO_FREE char *origin_path = xprintf("%s/" VM_ORIGIN, vm_directory);
    AUTO_FREE char *changes_path = xprintf("%s/" VM_CHANGES, vm_directory);
    AUTO_FREE char *path = xprintf("%s/" SAVED_DELTA, saved->directory);

    AUTO_CLOSE int origin = open(origin_path, O_RDONLY | O_CLOEXEC);
    if (origin < 0 && errno != ENOENT)
        return FAIL_ERRNO(error, "cannot open %s", origin_path);

    AUTO_CLOSE int changes = open(changes_path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int delta = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (changes < 0 || delta < 0)
        return FAIL_ERRNO(error, "cannot make %s", path);
    /* Each search for a hole there visits every later extent that has not been written out. */
    if (is_on_btrfs(saved) && sync_file_range(changes, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT) < 0)
        return FAIL_ERRNO(error, "cannot write %s", changes_path);
    return delta_file_write(delta, origin, changes,
                            MIB(blueprint_read(saved->blueprint).shape.memory_mib), error);
}

static json_t *describe(const struct saved *saved, const char *name, bool with_checksum,
                        struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/%s", saved->directory, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    json_t *description = fd < 0 ? NULL : checksum_describe(fd, with_checksum);

    if (!description)
        error_set_errno(error, "cannot read %s", path);
    return description;
}

/* btrfs checks its own data, and clones a disk of any size without reading it. */
static bool needs_checksum(const struct saved *saved, const char *name)
{
    return !text_equal(name, SAVED_DISK) || !is_on_btrfs(saved);
}

static int seal(const struct saved *saved, struct error *error)
{
    AUTO_JSON json_t *described = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        json_t *description = describe(saved, files[i], needs_checksum(saved, files[i]), error);

        if (!description)
            return -1;
        json_object_set_new(described, files[i], description);
    }

    AUTO_JSON json_t *manifest = json_pack("{si sO sO}", "format", SAVED_FORMAT, "blueprint",
                                           saved->blueprint, "files", described);
    if (directory_sync(saved->directory, error) < 0)
        return -1;
    return manifest_write(saved->directory, manifest, error);
}

int saved_complete(const struct saved *saved, const char *vm_directory, struct error *error)
{
    if (copy_devices(saved, vm_directory, error) < 0 || write_delta(saved, vm_directory, error) < 0)
        return -1;
    return saved->is_sealed ? seal(saved, error) : 0;
}

static int compare_with_manifest(const struct saved *saved, const char *only, struct error *error)
{
    AUTO_JSON json_t *manifest = manifest_read(saved->directory, SAVED_FORMAT, error);

    for (size_t i = 0; manifest && i < ARRAY_SIZE(files); i++) {
        if (only && !text_equal(files[i], only))
            continue;

        const json_t *expected = json_object_get(json_object_get(manifest, "files"), files[i]);
        AUTO_JSON json_t *found =
            describe(saved, files[i], json_object_get(expected, "crc32"), error);
        if (!found)
            return -1;
        if (!json_equal(found, expected))
            return FAIL(error, ERROR_PRECONDITION, "%s/%s differs from what was written",
                        saved->directory, files[i]);
    }
    return manifest ? 0 : -1;
}

int saved_verify(const struct saved *saved, const char *only, struct error *error)
{
    if (!saved->is_sealed || compare_with_manifest(saved, only, error) == 0)
        return 0;
    error->code = ERROR_PRECONDITION;
    error_add_detail(error, "reason", "state_damaged");
    return FAIL_WRAP(error, "the saved state is damaged");
}

/* A damaged manifest says nothing about the disk, and should not cost the files on it. */
static bool is_disk_described(const struct saved *saved)
{
    struct error ignored;
    AUTO_JSON json_t *manifest = manifest_read(saved->directory, SAVED_FORMAT, &ignored);

    return json_object_get(json_object_get(manifest, "files"), SAVED_DISK);
}

int saved_copy_disk(const struct saved *saved, const char *vm_directory, struct error *error)
{
    AUTO_FREE char *from = xprintf("%s/" SAVED_DISK, saved->directory);
    AUTO_FREE char *to = xprintf("%s/" VM_DISK, vm_directory);

    if ((is_disk_described(saved) || access(from, F_OK) < 0) &&
        saved_verify(saved, SAVED_DISK, error) < 0)
        return -1;
    return file_copy(from, to, JAIL_WRITABLE_MODE, error);
}
