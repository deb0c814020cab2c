parts += static_library(
  'pulse',
  files(
    'page.c',
    'sections_read.c',
    'sections_tally.c',
    'sections_write.c',
  ),
  kwargs: part,
)
