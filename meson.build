project(
  'airlock',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: [
    'c_std=gnu17',
    'buildtype=debugoptimized',
    'warning_level=2',
    'werror=true',
    'b_pie=true',
    'b_lundef=false',
  ],
)

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DAIRLOCK_VERSION="@0@"'.format(meson.project_version()),
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wvla',
  '-Wwrite-strings',
  # Designated initialisers leave the other members zero on purpose.
  '-Wno-missing-field-initializers',
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

if get_option('fuzz')
  fuzz_flags = ['-fsanitize=fuzzer-no-link,address,undefined', '-fno-sanitize-recover=all']
  add_project_arguments(fuzz_flags, language: 'c')
  add_project_link_arguments(fuzz_flags, language: 'c')
endif

brotli = dependency('libbrotlidec')
cares = dependency('libcares')
jansson = dependency('jansson')
libcurl = dependency('libcurl')
libseccomp = dependency('libseccomp')
libuv = dependency('libuv')
nghttp2 = dependency('libnghttp2')
openssl = dependency('openssl', version: '>= 3.0')
sqlite = dependency('sqlite3')
threads = dependency('threads')
zlib = dependency('zlib')
zstd = dependency('libzstd')

source_root = include_directories('src')

# Each of these uses only those before it.
subdir('src/base')
subdir('src/proto')
subdir('src/http')
subdir('src/store')
subdir('src/recipe')
subdir('src/runtime')
subdir('src/guest')
subdir('src/builder')
subdir('src/launcher')
subdir('src/keeper')
subdir('src/gateway')
subdir('src/dialer')
subdir('src/core')
subdir('src/api/common')
subdir('src/api/proxy')
subdir('src/api/native')
subdir('src/api/e2b')
subdir('src/api/mcp')
subdir('console')
subdir('src/api/console')
subdir('src/api/front')
subdir('src/cli')

# The programs lie side by side, which is how they find each other. So they do when installed.
programs_directory = get_option('libexecdir') / 'airlock'
beside = {'install': true, 'install_dir': programs_directory}

airlock = executable(
  'airlock',
  cli_sources,
  dependencies: [dependency('libarchive'), front, libcurl, recipe, threads],
  kwargs: beside,
)
executable('airlock-launcher', launcher_sources, dependencies: [filter, proto], kwargs: beside)
executable('airlock-keeper', keeper_sources, dependencies: [filter, proto, runtime], kwargs: beside)
executable('airlock-gateway', 'src/gateway/main.c', dependencies: gateway, kwargs: beside)
executable(
  'airlock-dialer',
  dialer_sources,
  dependencies: [cares, filter, libuv, policy, proto],
  kwargs: beside,
)
executable(
  'airlock-builder',
  builder_sources,
  base_libc_sources,
  include_directories: source_root,
  dependencies: builder_libraries,
  c_args: '-fno-sanitize=all',
  link_args: ['-fno-sanitize=all', '-static', '-s', '-Wl,--gc-sections'],
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_pie=false'],
  kwargs: beside,
)
shared_module(
  'airlock-qemu-shim',
  qemu_shim_source,
  name_prefix: '',
  include_directories: source_root,
  c_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
  override_options: ['b_sanitize=none'],
  kwargs: beside,
)
foreach script : ['airlock-prepare', 'airlock-template-base', 'airlock-template-interpreter']
  import('fs').copyfile('templates' / script, kwargs: beside)
endforeach
import('fs').copyfile('scripts/install-firecracker', 'airlock-install-firecracker', kwargs: beside)
# The same sources give the same bytes, since the image is built anew whenever these differ.
interpreter_sources = [
  'airlock_interpreter/__init__.py',
  'airlock_interpreter/__main__.py',
  'airlock_interpreter/context.py',
  'airlock_interpreter/kernels/__init__.py',
  'airlock_interpreter/kernels/__main__.py',
  'airlock_interpreter/kernels/evaluate.js',
  'airlock_interpreter/kernels/foreign.py',
  'airlock_interpreter/kernels/imports.js',
  'airlock_interpreter/kernels/output.py',
  'airlock_interpreter/kernels/python.py',
  'airlock_interpreter/lines.py',
  'airlock_interpreter/warm_up.py',
]
interpreter_files = []
foreach source : interpreter_sources
  interpreter_files += files('templates' / source)
endforeach
custom_target(
  output: 'airlock-interpreter.tar',
  depend_files: interpreter_files,
  command: [
    ['tar', '--create', '--file=@OUTPUT@', '--directory=@SOURCE_ROOT@/templates', '--mtime=@0'],
    ['--owner=0', '--group=0', '--numeric-owner', '--mode=644', interpreter_sources],
  ],
  build_by_default: true,
  kwargs: beside,
)
custom_target(
  input: agent,
  output: 'airlock-agent.cpio',
  command: [pack_initramfs, '@INPUT@', '@OUTPUT@'],
  kwargs: beside,
)

subdir('packaging')
subdir('bench')
subdir('tests/e2e/probe')
subdir('tests/unit')
subdir('tests/fuzz')
