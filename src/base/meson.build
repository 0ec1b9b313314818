# The agent compiles these again, statically and without sanitizers.
base_libc_sources = files(
  'buffer.c',
  'clock.c',
  'error.c',
  'file.c',
  'id.c',
  'log.c',
  'memory.c',
  'span.c',
  'string_list.c',
  'text.c',
)

base = declare_dependency(
  link_with: static_library(
    'base',
    base_libc_sources,
    'program.c',
    'socket.c',
    include_directories: source_root,
  ),
  include_directories: source_root,
)

crypto = declare_dependency(
  link_with: static_library('base-crypto', 'crypto.c', dependencies: [base, openssl]),
  dependencies: [base, openssl],
)

filter = declare_dependency(
  link_with: static_library('base-filter', 'filter.c', dependencies: [base, libseccomp]),
  dependencies: [base, libseccomp],
)
