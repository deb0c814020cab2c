parts += static_library('fault', files('draw.c', 'names.c', 'spec.c', 'strike.c'), kwargs: part)
