front = declare_dependency(
  link_with: static_library('front', 'front.c', dependencies: [console_api, e2b_api, mcp_api, native_api]),
  dependencies: [console_api, e2b_api, mcp_api, native_api],
)
