executable(
  'jail-probe',
  'jail_probe.c',
  c_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
  override_options: ['b_sanitize=none'],
)
