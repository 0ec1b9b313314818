# What reads clients' bytes, apart from the rest so that tests and fuzzers can link it alone.
e2b_parsers = declare_dependency(
  link_with: static_library(
    'e2b-parsers',
    'id.c',
    'list_filter.c',
    'members.c',
    'network_fields.c',
    'sandbox_fields.c',
    dependencies: [api_parsers, policy],
  ),
  dependencies: [api_parsers, policy],
)

e2b_api = declare_dependency(
  link_with: static_library(
    'e2b-api',
    'control.c',
    'describe.c',
    'guest.c',
    'list.c',
    'logs.c',
    'metrics.c',
    'network.c',
    'port.c',
    'sandboxes.c',
    'secrets.c',
    'templates.c',
    'timeouts.c',
    dependencies: [api_common, e2b_parsers],
  ),
  dependencies: [api_common, e2b_parsers],
)
