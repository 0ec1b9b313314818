#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/string_list.h"
#include "core/template.h"
#include "core/vm.h"

int vm_prepare_directory(const struct vm *vm, struct error *error)
{
    AUTO_FREE char *source = xprintf("%s/" BASE_DISK, vm->base->directory);
    AUTO_FREE char *target = xprintf("%s/" BASE_DISK, vm->directory);

    if (mkdir(vm->directory, 0700) < 0)
        return FAIL_ERRNO(error, "cannot create %s", vm->directory);
    if (vm->start == VM_BOOT)
        return 0;

    AUTO_CLOSE int disk = open(source, O_RDONLY | O_CLOEXEC);
    if (disk < 0)
        return FAIL_ERRNO(error, "cannot open %s", source);
    return file_clone(disk, AT_FDCWD, target, JAIL_WRITABLE_MODE, error);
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
        .start = {.vmm_tools = platform->vmm.directory,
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
