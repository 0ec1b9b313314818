store = declare_dependency(
  link_with: static_library(
    'store',
    'audit.c',
    'exposures.c',
    'idempotency.c',
    'operations.c',
    'sandboxes.c',
    'schema.c',
    'secrets.c',
    'sessions.c',
    'snapshots.c',
    'store.c',
    'tenants.c',
    'terms.c',
    dependencies: [crypto, jansson, sqlite],
  ),
  dependencies: [crypto, jansson, sqlite],
)
