cli_sources = files(
  'data_directory.c',
  'doctor.c',
  'lease.c',
  'local.c',
  'main.c',
  'serve.c',
  'settings.c',
)
