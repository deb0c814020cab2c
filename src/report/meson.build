parts += static_library(
  'report',
  files(
    'exposition.c',
    'saved.c',
    'text.c',
    'trail.c',
  ),
  kwargs: part,
)
