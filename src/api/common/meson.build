# What reads clients' bytes, apart from the rest so that tests and fuzzers can link it alone.
api_parsers = declare_dependency(
  link_with: static_library(
    'api-parsers',
    'body.c',
    'cursor.c',
    'duration.c',
    'errors.c',
    'fields.c',
    'gathered.c',
    'process_strings.c',
    'route.c',
    'shape_fields.c',
    'timestamp.c',
    dependencies: [http, jansson],
  ),
  dependencies: [http, jansson],
)

api_common = declare_dependency(
  link_with: static_library(
    'api-common',
    'api.c',
    'call.c',
    'call_log.c',
    'call_replay.c',
    'dispatch.c',
    'inquiry.c',
    'reception.c',
    'secrets.c',
    'values.c',
    dependencies: [api_parsers, core],
  ),
  dependencies: [api_parsers, core],
)
