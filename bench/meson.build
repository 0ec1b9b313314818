executable(
  'bare-restore',
  'bare_restore.c',
  confine_sources,
  dependencies: [filter, proto, runtime],
  build_by_default: false,
)
