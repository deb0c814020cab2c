parts += static_library(
  'job',
  files(
    'config.c',
    'leader.c',
    'leader_attempt.c',
    'leader_gather.c',
    'leader_inquiry.c',
    'member.c',
    'pace.c',
    'record.c',
    'roster.c',
    'standing.c',
    'step.c',
    'straggler.c',
    'timeline.c',
  ),
  kwargs: part,
)
