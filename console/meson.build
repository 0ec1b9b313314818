# The distributions' xterm.js will not do: Debian 12's is from 2018, and its browser build is broken.
npm = find_program('npm', required: get_option('terminal'))
xterm = []
if npm.found()
  xterm = custom_target(
    input: ['tools/get_xterm.py', 'package.json', 'package-lock.json'],
    output: ['xterm.mjs', 'xterm.css', 'addon-fit.mjs'],
    command: [find_program('python3'), '@INPUT0@', npm, '@CURRENT_SOURCE_DIR@', '@OUTDIR@'],
  )
else
  warning('Without npm the web console gets no terminal.')
endif

# The depfile names each directory too, so a new file in app/ needs no line here.
console_assets = custom_target(
  input: ['tools/embed_assets.py', xterm],
  output: 'assets.c',
  depfile: 'assets.d',
  command: [find_program('python3'), '@INPUT@', '--from', meson.current_source_dir() / 'app', '--to', '@OUTPUT@', '--depfile', '@DEPFILE@'],
)
