# Injection, scrubbing and decoding, which do no I/O.
gateway_secrets = declare_dependency(
  link_with: static_library(
    'gateway-secrets',
    'credentials.c',
    'credentials_inject.c',
    'decode.c',
    'scrub.c',
    'scrub_needle.c',
    dependencies: [brotli, crypto, http_codec, policy, zlib, zstd],
  ),
  dependencies: [brotli, crypto, http_codec, policy, zlib, zstd],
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

gateway_dependencies = [filter, gateway_parsers, gateway_secrets, libuv, proto]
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
