# The parts that do no I/O, which tests also link.
guest_logic_sources = files('journal.c', 'parse.c')

guest_logic = declare_dependency(
  link_with: static_library('guest-logic', guest_logic_sources, dependencies: base),
  dependencies: base,
)

# Sanitizers cannot be linked statically. Symbols would take memory in every guest.
agent = executable(
  'airlock-agent',
  'account.c',
  'boot.c',
  'entry.c',
  'exchange.c',
  'file_access.c',
  'file_watch.c',
  'file_write.c',
  'files.c',
  'flush.c',
  'identity.c',
  'layers.c',
  'listing.c',
  'loop.c',
  'main.c',
  'network.c',
  'port.c',
  'process.c',
  'process_io.c',
  'process_list.c',
  'process_requests.c',
  'sentry.c',
  'spawn.c',
  'transport.c',
  'watched_tree.c',
  'watchers.c',
  'worker.c',
  'workload.c',
  base_libc_sources,
  guest_logic_sources,
  guest_proto_sources,
  include_directories: source_root,
  dependencies: threads,
  c_args: '-fno-sanitize=all',
  link_args: ['-fno-sanitize=all', '-static', '-s'],
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_pie=false'],
)

pack_initramfs = find_program('pack-initramfs')
