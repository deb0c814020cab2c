parts += static_library(
  'profile',
  files(
    'compare.c',
    'flames.c',
    'holdup.c',
    'hotspot.c',
    'lasting.c',
    'profile.c',
    'slowdown.c',
    'stragglers.c',
    'tally.c',
    'time_use.c',
    'tree.c',
    'turns.c',
    'uneven.c',
  ),
  kwargs: part,
)
