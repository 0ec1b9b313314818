core_sources = files(
  'attachment.c',
  'file_change.c',
  'input.c',
  'query.c',
  'session.c',
  'tenant.c',
)
