# What reads clients' bytes, apart from the rest so that tests and fuzzers can link it alone.
native_parsers = declare_dependency(
  link_with: static_library(
    'native-parsers',
    'client_frame.c',
    'command_fields.c',
    'prefer.c',
    dependencies: api_parsers,
  ),
  dependencies: api_parsers,
)

openapi_source = custom_target(
  input: [
    'openapi/embed.py',
    'openapi/common.json',
    'openapi/files.json',
    'openapi/lifecycle.json',
    'openapi/network.json',
    'openapi/ports.json',
    'openapi/processes.json',
    'openapi/sandboxes.json',
    'openapi/secrets.json',
    'openapi/sessions.json',
    'openapi/templates.json',
    'openapi/tenants.json',
  ],
  output: 'openapi.c',
  command: [find_program('python3'), '@INPUT@', meson.project_version()],
  capture: true,
)

native_api = declare_dependency(
  link_with: static_library(
    'native-api',
    'actions.c',
    'audit.c',
    'discovery.c',
    'file_changes.c',
    'file_fields.c',
    'files.c',
    'keys.c',
    'native.c',
    'network_policy.c',
    'operations.c',
    'page.c',
    'port_socket.c',
    'ports.c',
    'processes.c',
    'relay.c',
    'routes.c',
    'sandboxes.c',
    'secrets.c',
    'session_socket.c',
    'sessions.c',
    'snapshots.c',
    'streams.c',
    'templates.c',
    'tenants.c',
    openapi_source,
    dependencies: [api_proxy, native_parsers],
  ),
  dependencies: [api_proxy, native_parsers],
)
