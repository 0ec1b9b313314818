#include <glob.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/string_list.h"
#include "core/template.h"
#include "core/vm.h"

#define OWN_TOOLS "vmm"

static int copy_file(const char *from, const char *to, const char *name, mode_t mode,
                     struct error *error)
{
    AUTO_FREE char *source = xprintf("%s/%s", from, name);
    AUTO_FREE char *target = xprintf("%s/%s", to, name);
    AUTO_CLOSE int fd = open(source, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return FAIL_ERRNO(error, "cannot open %s", source);
    return file_clone(fd, AT_FDCWD, target, mode, error);
}

static int copy_tools(const struct vm *vm, struct error *error)
{
    const char *shared = vm->core->platform.vmm.directory;
    AUTO_FREE char *own = xprintf("%s/" OWN_TOOLS, vm->directory);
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

int vm_prepare_directory(const struct vm *vm, struct error *error)
{
    if (mkdir(vm->directory, 0700) < 0)
        return FAIL_ERRNO(error, "cannot create %s", vm->directory);
    if (vm->core->platform.choice.runtime->copies_program && copy_tools(vm, error) < 0)
        return -1;
    if (vm->start == VM_BOOT)
        return 0;
    return copy_file(vm->base->directory, vm->directory, BASE_DISK, JAIL_WRITABLE_MODE, error);
}

static void add_file(struct buffer *files, const char *inside, const char *directory,
                     const char *name)
{
    STRINGS_ADD(files, inside);
    strings_add(files, "%s/%s", directory, name);
}

static void list_files(const struct vm *vm, struct buffer *read_only, struct buffer *writable)
{
    const char *boot = vm->core->platform.boot.directory;
    const char *base = vm->base->directory;
    bool boots = vm->start == VM_BOOT;

    add_file(read_only, JAIL_IMAGE, vm->base->template->files.directory, TEMPLATE_IMAGE_FILE);
    add_file(writable, JAIL_DISK, boots ? base : vm->directory, BASE_DISK);
    add_file(boots ? writable : read_only, JAIL_MEMORY, base, BASE_MEMORY);
    add_file(boots ? writable : read_only, JAIL_STATE, base, BASE_STATE);
    if (boots) {
        add_file(read_only, JAIL_KERNEL, boot, KERNEL_FILE);
        add_file(read_only, JAIL_INITRAMFS, boot, INITRAMFS_FILE);
    }
}

int vm_launch(struct vm *vm, launcher_callback *on_launched, struct error *error)
{
    const struct platform *platform = &vm->core->platform;
    const struct runtime *runtime = platform->choice.runtime;
    struct machine machine = {vm->base->shape, vm->core->config.rates, platform->choice.kvm,
                              .restore = vm->start != VM_BOOT};
    AUTO_BUFFER struct buffer arguments = {0};
    AUTO_BUFFER struct buffer environment = {0};
    AUTO_BUFFER struct buffer keeper_arguments = {0};
    AUTO_BUFFER struct buffer read_only = {0};
    AUTO_BUFFER struct buffer writable = {0};
    AUTO_FREE char *own_tools = xprintf("%s/" OWN_TOOLS, vm->directory);
    AUTO_FREE char *log_path = xprintf("%s/" VM_LOG, vm->directory);

    AUTO_CLOSE int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    AUTO_CLOSE int listener = log < 0 ? -1 : unix_listen(vm->socket_path, SOCK_SEQPACKET);
    if (listener < 0)
        return FAIL_ERRNO(error, "cannot set up %s", vm->directory);

    runtime->command(&machine, &arguments, &environment);
    STRINGS_ADD(&environment, "LD_LIBRARY_PATH=" JAIL_VMM_TOOLS);
    STRINGS_ADD(&keeper_arguments, "airlock-keeper", runtime->name);
    machine_to_arguments(&machine, &keeper_arguments);
    list_files(vm, &read_only, &writable);

    struct launch_message request = {
        LAUNCH_START,
        .id = vm->id,
        .start = {.vmm_tools = runtime->copies_program ? own_tools : platform->vmm.directory,
                  .keeper_tools = platform->keeper.directory,
                  .vmm_arguments = buffer_span(&arguments),
                  .vmm_environment = buffer_span(&environment),
                  .keeper_arguments = buffer_span(&keeper_arguments),
                  .read_only_files = buffer_span(&read_only),
                  .writable_files = buffer_span(&writable),
                  .vcpu = machine.shape.vcpu,
                  .memory_mib = machine.shape.memory_mib,
                  .kvm = machine.kvm,
                  .background = vm->start == VM_RESTORE_IN_BACKGROUND},
    };
    int fds[] = {fd_take(&listener), fd_take(&log)};
    launcher_call(vm->core->launcher, request, fds, ARRAY_SIZE(fds), on_launched, vm);
    return 0;
}
