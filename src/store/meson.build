store = declare_dependency(
  link_with: static_library(
    'store',
    'idempotency.c',
    'operations.c',
    'sandboxes.c',
    'schema.c',
    'sessions.c',
    'store.c',
    'tenants.c',
    dependencies: [crypto, jansson, sqlite],
  ),
  dependencies: [crypto, jansson, sqlite],
)
