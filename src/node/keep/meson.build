parts += static_library(
  'keep',
  files(
    'channel.c',
    'crew.c',
    'disk.c',
    'errand.c',
    'fetch.c',
    'folder.c',
    'folder_write.c',
    'keep.c',
    'manifest.c',
    'serve.c',
    'slots.c',
    'stashes.c',
  ),
  kwargs: part,
)
