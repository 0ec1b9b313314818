# What reads clients' bytes, apart from the rest so that tests and fuzzers can link it alone.
e2b_parsers = declare_dependency(
  link_with: static_library(
    'e2b-parsers',
    'id.c',
    'list_filter.c',
    dependencies: api_parsers,
  ),
  dependencies: api_parsers,
)

e2b_api = declare_dependency(
  link_with: static_library(
    'e2b-api',
    'control.c',
    'guest.c',
    'logs.c',
    'port.c',
    'sandboxes.c',
    dependencies: [api_common, e2b_parsers],
  ),
  dependencies: [api_common, e2b_parsers],
)
