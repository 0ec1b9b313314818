# What reads clients' bytes, apart from the rest so that tests and fuzzers can link it alone.
e2b_parsers = declare_dependency(
  link_with: static_library(
    'e2b-parsers',
    'connect_frame.c',
    'id.c',
    'list_filter.c',
    'members.c',
    'network_fields.c',
    'process_fields.c',
    'sandbox_fields.c',
    dependencies: [api_parsers, policy],
  ),
  dependencies: [api_parsers, policy],
)

e2b_api = declare_dependency(
  link_with: static_library(
    'e2b-api',
    'connect.c',
    'control.c',
    'describe.c',
    'envd.c',
    'guest.c',
    'list.c',
    'logs.c',
    'metrics.c',
    'network.c',
    'port.c',
    'process.c',
    'process_input.c',
    'process_stream.c',
    'sandboxes.c',
    'secrets.c',
    'templates.c',
    'timeouts.c',
    dependencies: [api_proxy, e2b_parsers],
  ),
  dependencies: [api_proxy, e2b_parsers],
)
