# What `meson install` adds to the programs. docs/install.md lists it.
datadir = get_option('datadir')

# A relative link lets the tree run wherever it is unpacked.
prefix_from_bindir = ''
foreach level : get_option('bindir').split('/')
  prefix_from_bindir += '../'
endforeach
if get_option('bindir').startswith('/')
  prefix_from_bindir = get_option('prefix')
endif
install_symlink(
  'airlock',
  pointing_to: prefix_from_bindir / programs_directory / 'airlock',
  install_dir: get_option('bindir'),
)

custom_target(
  'manual',
  input: airlock,
  output: ['airlock.1', 'airlock', '_airlock', 'airlock.fish'],
  command: [find_program('python3'), '-B', files('manual/generate.py'), '@INPUT@', '@OUTPUT@'],
  depend_files: files(
    'manual/airlock.1.in',
    'manual/airlock.bash.in',
    'manual/airlock.fish.in',
    'manual/airlock.zsh.in',
    'manual/cli_help.py',
    'manual/completions.py',
    'manual/man_page.py',
  ),
  install: true,
  install_dir: [
    get_option('mandir') / 'man1',
    datadir / 'bash-completion/completions',
    datadir / 'zsh' / (get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'),
    datadir / 'fish/vendor_completions.d',
  ],
)

paths = {
  'programs': get_option('prefix') / programs_directory,
  'data': get_option('prefix') / datadir / 'airlock',
}
foreach unit : [
  'airlock.service',
  'airlock-launcher.service',
  'airlock-prepare.service',
]
  configure_file(
    input: 'systemd' / unit + '.in',
    output: unit,
    configuration: paths,
    install_dir: 'lib/systemd/system',
  )
endforeach
configure_file(
  input: 'systemd/tmpfiles.conf.in',
  output: 'airlock.conf',
  configuration: paths,
  install_dir: 'lib/tmpfiles.d',
)
install_data('systemd/airlock-launcher.socket', install_dir: 'lib/systemd/system')
install_data('systemd/sysusers.conf', rename: 'airlock.conf', install_dir: 'lib/sysusers.d')
install_data('systemd/airlock-launcher-loop', install_dir: programs_directory)
install_data('airlock.conf', install_dir: datadir / 'airlock')

install_data('../README.md', '../LICENSE', install_dir: datadir / 'doc/airlock')
foreach folder : ['../docs', '../examples']
  install_subdir(folder, install_dir: datadir / 'doc/airlock')
endforeach
