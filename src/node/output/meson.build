parts += static_library(
  'output',
  files(
    'complaints.c',
    'console.c',
    'filter.c',
    'logs.c',
    'output.c',
    'prefix.c',
    'relay.c',
    'screen.c',
    'tail.c',
    'terminal.c',
    'writer.c',
  ),
  kwargs: part,
)
