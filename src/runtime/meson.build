runtime = declare_dependency(
  link_with: static_library(
    'runtime',
    'choose.c',
    'console.c',
    'firecracker.c',
    'machine.c',
    'maps.c',
    'qemu.c',
    'qemu_command.c',
    'qemu_memory.c',
    'reply.c',
    'runtime.c',
    'vmm.c',
    dependencies: [base, jansson],
  ),
  dependencies: [base, jansson],
)

qemu_shim_source = files('qemu_shim.c')
