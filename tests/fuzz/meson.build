if not get_option('fuzz')
  subdir_done()
endif

# fuzz_NAME.c and what it links.
fuzz_targets = {
  'session_input': [native_parsers],
  'api_parsers': [native_parsers],
  'backup_path': [core, declare_dependency(sources: '../../src/cli/backup_format.c')],
  'build_log': [base, jansson, libuv, declare_dependency(sources: '../../src/core/build_log.c')],
  'channel': [proto],
  'config_file': [settings],
  'credentials': [gateway_secrets],
  'decode': [http_decode],
  'delta': [proto, zstd, declare_dependency(sources: '../../src/core/delta.c')],
  'connect': [e2b_parsers, proto],
  'console': [runtime],
  'classify': [gateway_parsers],
  'dns_message': [gateway_parsers],
  'dockerfile': [recipe],
  'dockerignore': [recipe],
  'e2b_build': [e2b_parsers],
  'e2b_control': [e2b_parsers],
  'e2b_network': [e2b_parsers],
  'guest_parse': [guest_logic],
  'hello': [gateway_parsers],
  'http_message': [http_codec],
  'http_target': [http_codec],
  'idle_rules': [native_parsers, declare_dependency(sources: '../../src/core/idle_rules.c')],
  'image_index': [proto],
  'maps': [runtime],
  'mcp': [mcp_parsers],
  'message': [proto],
  'multipart': [http_codec],
  'passage': [proxy_parsers],
  'policy': [policy],
  'relays': [relay_rig],
  'scrub': [gateway_secrets],
  'settings': [settings],
  'upload': [e2b_parsers, proto],
  'vmm_reply': [runtime],
  'websocket': [http_codec],
}

fuzzers = []
foreach name, dependencies : fuzz_targets
  fuzzers += executable(
    'fuzz_' + name,
    'fuzz_' + name + '.c',
    dependencies: dependencies,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
alias_target('fuzzers', fuzzers)
