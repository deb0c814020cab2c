parts += static_library('proc', files('spawn.c', 'sweep.c', 'tree.c'), kwargs: part)
