# Free of I/O.
http_codec = declare_dependency(
  link_with: static_library(
    'http_codec',
    'body.c',
    'field_list.c',
    'frame.c',
    'head.c',
    'multipart.c',
    'range.c',
    'target.c',
    dependencies: [crypto, policy],
  ),
  dependencies: [crypto, policy],
)

http_decode = declare_dependency(
  link_with: static_library('http_decode', 'decode.c', dependencies: [base, brotli, zlib, zstd]),
  dependencies: [base, brotli, zlib, zstd],
)

http = declare_dependency(
  link_with: static_library(
    'http',
    'connection.c',
    'exchange.c',
    'listener.c',
    'reply.c',
    'server.c',
    'share.c',
    'sse.c',
    'transport.c',
    'tunnel.c',
    'websocket.c',
    dependencies: [http_codec, libuv],
  ),
  dependencies: [http_codec, libuv],
)
