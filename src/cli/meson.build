cli_sources = files(
  'arguments.c',
  'attach.c',
  'audit.c',
  'client.c',
  'copy.c',
  'data_directory.c',
  'dial.c',
  'doctor.c',
  'download.c',
  'env.c',
  'interrupt.c',
  'lease.c',
  'local.c',
  'main.c',
  'manage.c',
  'network.c',
  'print.c',
  'remote.c',
  'run.c',
  'secret.c',
  'serve.c',
  'settings.c',
  'terminal.c',
  'upload.c',
)

# For tests and fuzzers.
settings = declare_dependency(sources: files('settings.c'), dependencies: core)
