parts += static_library(
  'proc',
  files(
    'activity.c',
    'census.c',
    'deadman.c',
    'details.c',
    'ending.c',
    'spawn.c',
    'sweep.c',
    'traffic.c',
    'tree.c',
  ),
  kwargs: part,
)
