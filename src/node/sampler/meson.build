parts += static_library(
  'sampler',
  files('fold.c', 'lens.c', 'page_signs.c', 'sampler.c', 'scheduling.c', 'stacks.c', 'track.c'),
  kwargs: part,
)
