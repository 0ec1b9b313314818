dialer_sources = files(
  'control.c',
  'filter.c',
  'lookup.c',
  'main.c',
  'peer.c',
  'request.c',
  'route.c',
  'rules.c',
  'udp.c',
  'watch.c',
)
