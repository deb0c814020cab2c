/* The text before each line of a rank under --tee. */
#pragma once

/* Fills in $role_name, $local_rank and $rank, with or without braces, and $$. Anything else stays as it is. A
 * template that is NULL or empty gives torchrun's "[default0]:". */
char *prefix_format(const char *template, const char *role, int local_rank, int rank);
