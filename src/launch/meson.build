parts += static_library(
  'launch',
  files(
    'devices.c',
    'environment.c',
    'hooks_folder.c',
    'launch.c',
    'macros.c',
    'program.c',
  ),
  kwargs: part,
)
