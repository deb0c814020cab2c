/* Allocation for heeler's own processes. Out of memory, they exit with 125 and their partner (guardian or
 * agent) ends the tree. Code that runs inside a user's process must not use these. */
#pragma once

#include <stddef.h>

#include "base/cleanup.h"

#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *memory, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL char *xformat(const char *format, ...) PRINTF_LIKE(1, 2);

/* Makes room for `needed` elements, growing geometrically. Returns the array, which may have moved. */
NEVER_NULL void *xgrow(void *array, size_t *capacity, size_t needed, size_t element_size);
