# What reads guests' bytes, apart from the rest so that tests and fuzzers can link it alone.
proxy_parsers = declare_dependency(
  link_with: static_library(
    'proxy-parsers',
    'location.c',
    'passage.c',
    dependencies: [http, policy],
  ),
  dependencies: [http, policy],
)

api_proxy = declare_dependency(
  link_with: static_library('api-proxy', 'proxy.c', dependencies: [api_common, proxy_parsers]),
  dependencies: [api_common, proxy_parsers],
)
