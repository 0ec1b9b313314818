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
