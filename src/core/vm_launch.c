/* What goes into a VM's jail. */
#include <sys/socket.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/string_list.h"
#include "core/blueprint.h"
#include "core/image.h"
#include "core/vm.h"

static void add_file(struct buffer *files, const char *inside, const char *directory,
                     const char *name)
{
    STRINGS_ADD(files, inside);
    strings_add(files, "%s/%s", directory, name);
}

static void list_files(const struct vm *vm, const struct blueprint *blueprint,
                       struct buffer *read_only, struct buffer *writable)
{
    add_file(writable, JAIL_DISK, vm->directory, VM_DISK);
    add_file(writable, JAIL_CHANGES, vm->directory, VM_CHANGES);
    add_file(writable, JAIL_NEW_STATE, vm->directory, VM_NEW_STATE);
    add_file(read_only, JAIL_IMAGE, blueprint->image, IMAGE_FILE);
    add_file(read_only, JAIL_MODULES, blueprint->boot, MODULES_FILE);
    add_file(read_only, JAIL_MEMORY, vm->directory, VM_MEMORY);
    if (vm->source.start == VM_RESTORE) {
        add_file(read_only, JAIL_STATE, vm->directory, VM_STATE);
    } else {
        add_file(read_only, JAIL_KERNEL, blueprint->boot, KERNEL_FILE);
        add_file(read_only, JAIL_INITRAMFS, blueprint->boot, INITRAMFS_FILE);
    }
}

int vm_launch(struct vm *vm, launcher_callback *on_launched, struct error *error)
{
    const struct platform *platform = &vm->core->platform;
    const struct runtime *runtime = platform->choice.runtime;
    struct blueprint blueprint = blueprint_read(vm->source.blueprint);
    struct machine machine = {blueprint.shape, blueprint.rates, platform->choice.kvm,
                              .restore = vm->source.start == VM_RESTORE};
    AUTO_BUFFER struct buffer arguments = {0};
    AUTO_BUFFER struct buffer environment = {0};
    AUTO_BUFFER struct buffer keeper_arguments = {0};
    AUTO_BUFFER struct buffer read_only = {0};
    AUTO_BUFFER struct buffer writable = {0};
    AUTO_FREE char *own_tools = xprintf("%s/" VM_TOOLS, vm->directory);
    AUTO_FREE char *log_path = xprintf("%s/" VM_LOG, vm->directory);

    AUTO_CLOSE int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    AUTO_CLOSE int listener = log < 0 ? -1 : unix_listen(vm->socket_path, SOCK_SEQPACKET);
    if (listener < 0)
        return FAIL_ERRNO(error, "cannot set up %s", vm->directory);

    runtime->command(&machine, &arguments, &environment);
    STRINGS_ADD(&environment, "LD_LIBRARY_PATH=" JAIL_VMM_TOOLS);
    STRINGS_ADD(&keeper_arguments, "airlock-keeper", runtime->name);
    machine_to_arguments(&machine, &keeper_arguments);
    list_files(vm, &blueprint, &read_only, &writable);

    struct launch_message request = {
        LAUNCH_START,
        .id = vm->id,
        .start = {.vmm_tools = runtime->copies_program ? own_tools : blueprint.vmm,
                  .keeper_tools = platform->keeper.directory,
                  .vmm_arguments = buffer_span(&arguments),
                  .vmm_environment = buffer_span(&environment),
                  .keeper_arguments = buffer_span(&keeper_arguments),
                  .read_only_files = buffer_span(&read_only),
                  .writable_files = buffer_span(&writable),
                  .vcpu = machine.shape.vcpu,
                  .memory_mib = machine.shape.memory_mib,
                  .kvm = machine.kvm,
                  .with_proc = runtime->needs_proc,
                  .background = vm->source.in_background},
    };
    int fds[] = {fd_take(&listener), fd_take(&log)};
    launcher_call(vm->core->launcher, request, fds, ARRAY_SIZE(fds), on_launched, vm);
    return 0;
}
