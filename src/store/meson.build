parts += static_library(
  'store',
  files('protocol.c', 'reply.c', 'session.c', 'store.c', 'table.c', 'value.c'),
  kwargs: part,
)
