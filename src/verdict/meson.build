parts += static_library('verdict', files('snapshot.c', 'verdict.c'), kwargs: part)
