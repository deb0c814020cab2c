parts += static_library(
  'model',
  files(
    'decode.c',
    'encode.c',
    'map.c',
    'memo.c',
    'merge.c',
    'model.c',
    'numbers.c',
    'outline.c',
    'refusal.c',
    'scanner.c',
    'schema.c',
    'status.c',
    'types.c',
  ),
  kwargs: part,
)
