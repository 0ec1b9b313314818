cmocka = dependency('cmocka', required: get_option('unit_tests'), disabler: true)

# Without the rest of the core, for which test_sessions.c stands in.
sessions_alone = declare_dependency(
  sources: files(
    '../../src/core/attachment.c',
    '../../src/core/file_change.c',
    '../../src/core/input.c',
    '../../src/core/port.c',
    '../../src/core/query.c',
    '../../src/core/session.c',
  ),
  dependencies: [libuv, proto, store],
)

relay_rig = declare_dependency(sources: files('relay_rig.c'), dependencies: [gateway_relays, libuv])

# test_NAME.c and what it links.
unit_tests = {
  'address': [policy],
  'api_parsers': [native_parsers],
  'api_routes': [core, native_api],
  'audit': [core],
  'base': [crypto],
  'base_io': [filter],
  'base_share': [core],
  'build_cache': [core],
  'channel': [proto],
  'credentials': [gateway_secrets],
  'decode': [http_decode, dependency('libbrotlienc')],
  'delta': [core],
  'dockerfile': [recipe],
  'dockerignore': [recipe],
  'e2b_control': [e2b_parsers],
  'e2b_network': [e2b_parsers],
  'formats': [core],
  'gateway_audit': [proto, declare_dependency(sources: '../../src/gateway/audit.c')],
  'gateway_filter': [filter, jansson, declare_dependency(sources: '../../src/gateway/filter.c')],
  'gateway_parsers': [gateway_parsers, openssl],
  'guest_parse': [guest_logic],
  'h1_relay': [relay_rig],
  'h2_relay': [relay_rig],
  'http_codec': [http_codec],
  'http_server': [http],
  'idle_rules': [core, native_parsers],
  'jobs': [core],
  'journal': [guest_logic],
  'message': [proto],
  'multipart': [http_codec],
  'passage': [proxy_parsers],
  'policy': [policy],
  'release': [core],
  'request_path': [policy],
  'retention': [store],
  'runtime': [filter, proto, runtime, declare_dependency(sources: '../../src/keeper/filter.c')],
  'scrub': [gateway_secrets],
  'sessions': [sessions_alone],
  'settings': [settings],
  'vault': [core],
}

foreach name, dependencies : unit_tests
  test(
    name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      dependencies: [cmocka, dependencies],
      build_by_default: false,
    ),
    protocol: 'tap',
    workdir: meson.project_source_root(),
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
  )
endforeach
