parts += static_library('report', files('text.c'), kwargs: part)
