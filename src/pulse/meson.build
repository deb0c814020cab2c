parts += static_library('pulse', files('page.c'), kwargs: part)
