console_api = declare_dependency(
  link_with: static_library('console-api', 'console.c', console_assets, dependencies: api_common),
  dependencies: api_common,
)
