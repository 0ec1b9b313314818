/*
 * A VM's directory. It has its own link to each file that the VM was started from, so a saved state
 * may go while the VM runs on.
 */
#include <errno.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/merged.h"
#include "core/vm.h"

static int link_file(const struct vm *vm, const char *name, const char *from, const char *from_name,
                     struct error *error)
{
    AUTO_FREE char *source = xprintf("%s/%s", from, from_name);
    AUTO_FREE char *path = xprintf("%s/%s", vm->directory, name);

    return file_link(source, path, error);
}

static int copy_file(const char *from, const char *to, const char *name, mode_t mode,
                     struct error *error)
{
    AUTO_FREE char *source = xprintf("%s/%s", from, name);
    AUTO_FREE char *path = xprintf("%s/%s", to, name);

    return file_copy(source, path, mode, error);
}

static int make_empty(const struct vm *vm, const char *name, uint64_t size, mode_t mode,
                      struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/%s", vm->directory, name);

    return file_make_empty(path, size, mode, error);
}

static int copy_tools(const struct vm *vm, const char *shared, struct error *error)
{
    AUTO_FREE char *own = xprintf("%s/" VM_TOOLS, vm->directory);
    AUTO_FREE char *pattern = xprintf("%s/*", shared);
    glob_t found = {0};
    int result = 0;

    if (mkdir(own, 0) < 0 || chmod(own, 0755) < 0)
        return FAIL_ERRNO(error, "cannot create %s", own);
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
        result = copy_file(shared, own, basename(found.gl_pathv[i]), JAIL_PROGRAM_MODE, error);
    globfree(&found);
    return result;
}

static int make_anew(const char *directory, struct error *error)
{
    return tree_remove(directory, error) < 0 ? -1 : directory_make(directory, 0700, error);
}

static bool is_disk(UNUSED void *context, const char *path)
{
    return text_equal(basename(path), VM_DISK);
}

/* Returns whether there is one. */
static bool keep_only_disk(const struct vm *vm)
{
    AUTO_FREE char *pattern = xprintf("%s/*", vm->directory);
    AUTO_FREE char *disk = xprintf("%s/" VM_DISK, vm->directory);

    trees_remove_unless(pattern, is_disk, NULL);
    return access(disk, F_OK) == 0 || errno != ENOENT;
}

/* Memory that began empty has changed wherever it is in use, so its changes are all of it. */
static int link_base_to_build(const struct vm *vm, struct error *error)
{
    const char *base = vm->source.base->directory;

    if (link_file(vm, VM_DISK, base, BASE_DISK, error) < 0 ||
        link_file(vm, VM_CHANGES, base, BASE_MEMORY, error) < 0)
        return -1;
    return link_file(vm, VM_NEW_STATE, base, BASE_STATE, error);
}

static int take_from_base(const struct vm *vm, struct error *error)
{
    const char *base = vm->source.base->directory;

    if (copy_file(base, vm->directory, BASE_DISK, JAIL_WRITABLE_MODE, error) < 0 ||
        link_file(vm, VM_MEMORY, base, BASE_MEMORY, error) < 0)
        return -1;
    return link_file(vm, VM_STATE, base, BASE_STATE, error);
}

/* The disk comes first, so that flushing the directory flushes nothing else. */
static int take_from_saved(const struct vm *vm, struct error *error)
{
    const struct saved *saved = vm->source.saved;
    AUTO_FREE char *memory = xprintf("%s/" VM_MEMORY, vm->directory);

    if (saved_verify(saved, SAVED_DEVICES, error) < 0 ||
        saved_verify(saved, SAVED_DELTA, error) < 0 ||
        saved_copy_disk(saved, vm->directory, error) < 0 ||
        (vm->source.syncs_disk && directory_sync(vm->directory, error) < 0) ||
        merged_link(saved, memory, error) < 0 ||
        link_file(vm, VM_STATE, saved->directory, SAVED_DEVICES, error) < 0)
        return -1;
    return link_file(vm, VM_ORIGIN, saved->directory, SAVED_DELTA, error);
}

static int provide_source(const struct vm *vm, struct error *error)
{
    if (vm->source.start == VM_BOOT)
        return keep_only_disk(vm) ? 0 : FAIL(error, ERROR_PRECONDITION, "the sandbox has no disk");
    if (make_anew(vm->directory, error) < 0)
        return -1;
    if (vm->source.start == VM_BUILD)
        return link_base_to_build(vm, error);
    return vm->source.saved ? take_from_saved(vm, error) : take_from_base(vm, error);
}

int vm_prepare_directory(const struct vm *vm, struct error *error)
{
    struct blueprint blueprint = blueprint_read(vm->source.blueprint);
    uint64_t memory_size = MIB(blueprint.shape.memory_mib);

    if (provide_source(vm, error) < 0)
        return -1;
    if (vm->source.start != VM_RESTORE &&
        make_empty(vm, VM_MEMORY, memory_size, JAIL_READABLE_MODE, error) < 0)
        return -1;
    if (vm->source.start != VM_BUILD &&
        (make_empty(vm, VM_CHANGES, memory_size, JAIL_WRITABLE_MODE, error) < 0 ||
         make_empty(vm, VM_NEW_STATE, 0, JAIL_WRITABLE_MODE, error) < 0))
        return -1;
    if (vm->core->platform.choice.runtime->copies_program)
        return copy_tools(vm, blueprint.vmm, error);
    return 0;
}

int vm_clear_directory(const struct vm *vm, struct error *error)
{
    if (vm->keeps_disk && keep_only_disk(vm))
        return directory_sync(vm->directory, error);
    return tree_remove(vm->directory, error);
}

int vm_unpack_disk(const char *id, const struct saved *saved, struct error *error)
{
    AUTO_FREE char *directory = vm_directory(id);

    if (make_anew(directory, error) < 0 || saved_copy_disk(saved, directory, error) < 0)
        return -1;
    return directory_sync(directory, error);
}
