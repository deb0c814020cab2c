parts += static_library(
  'report',
  files(
    'saved.c',
    'text.c',
    'trail.c',
  ),
  kwargs: part,
)
