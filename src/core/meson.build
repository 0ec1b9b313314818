core_sources = files(
  'tenant.c',
)
