/* A temporary tree of files, which stands in for "/". */
#pragma once

#include "base/cleanup.h"

/* cmocka's setup and teardown. The state is the root's path. */
int tree_create(void **state);
int tree_remove(void **state);

void tree_write(const char *contents, const char *path_format, ...) PRINTF_LIKE(2, 3);
