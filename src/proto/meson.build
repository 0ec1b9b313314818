guest_proto_sources = files('channel.c', 'image_index.c', 'link.c', 'message.c', 'wire.c')

proto = declare_dependency(
  link_with: static_library('proto', guest_proto_sources, 'egress.c', 'launch.c', dependencies: base),
  dependencies: base,
)

policy = declare_dependency(
  link_with: static_library(
    'proto-policy',
    'address.c',
    'field_name.c',
    'host.c',
    'policy.c',
    'policy_element.c',
    'policy_headers.c',
    'policy_selector.c',
    'request_path.c',
    'verdict.c',
    dependencies: [base, jansson],
  ),
  dependencies: [base, jansson],
)
