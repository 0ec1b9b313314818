# Static, since it works under chroot in images of any kind. The linker keeps only the tar format
# and four filters of libarchive, so it needs few of the libraries that pkg-config lists.
builder_libraries = []
foreach name : ['archive', 'acl', 'bz2', 'jansson', 'lzma', 'nettle', 'z', 'zstd']
  builder_libraries += cc.find_library(name, static: true)
endforeach

builder_sources = files(
  'child.c',
  'copy.c',
  'copy_source.c',
  'digest.c',
  'image.c',
  'main.c',
  'overlay.c',
  'run.c',
  'tar.c',
  '../guest/account.c',
  '../guest/parse.c',
)
