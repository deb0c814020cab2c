parts += static_library('drill', files('plan.c', 'result.c', 'table.c'), kwargs: part)
