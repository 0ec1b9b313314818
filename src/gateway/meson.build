# Injection and scrubbing, which do no I/O.
gateway_secrets = declare_dependency(
  link_with: static_library(
    'gateway-secrets',
    'credentials.c',
    'credentials_inject.c',
    'scrub.c',
    'scrub_needle.c',
    dependencies: [crypto, http_codec, http_decode, policy],
  ),
  dependencies: [crypto, http_codec, http_decode, policy],
)

# What reads a guest's first bytes and its queries, which does no I/O either.
gateway_parsers = declare_dependency(
  link_with: static_library(
    'gateway-parsers',
    'classify.c',
    'dns_message.c',
    'hello.c',
    'names.c',
    dependencies: policy,
  ),
  dependencies: policy,
)

# The HTTP relays, which reach sockets only through flows and endpoints.
gateway_relays = declare_dependency(
  link_with: static_library(
    'gateway-relays',
    'h1_body.c',
    'h1_relay.c',
    'h1_websocket.c',
    'h2_body.c',
    'h2_relay.c',
    'h2_side.c',
    'h2_stream.c',
    'http_grpc.c',
    'http_request.c',
    'http_response.c',
    dependencies: [gateway_secrets, nghttp2],
  ),
  dependencies: [gateway_secrets, nghttp2],
)

gateway_dependencies = [filter, gateway_parsers, gateway_relays, libuv, proto]
gateway = declare_dependency(
  link_with: static_library(
    'gateway',
    'audit.c',
    'connection.c',
    'control.c',
    'destination.c',
    'dial.c',
    'dns.c',
    'endpoint.c',
    'filter.c',
    'flow.c',
    'gateway.c',
    'leaf.c',
    'opening.c',
    'tls.c',
    'udp.c',
    dependencies: gateway_dependencies,
  ),
  dependencies: gateway_dependencies,
)
