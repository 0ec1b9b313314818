http = declare_dependency(
  link_with: static_library(
    'http',
    'body.c',
    'connection.c',
    'exchange.c',
    'frame.c',
    'head.c',
    'listener.c',
    'reply.c',
    'server.c',
    'sse.c',
    'target.c',
    'transport.c',
    'websocket.c',
    dependencies: [crypto, libuv],
  ),
  dependencies: [crypto, libuv],
)
