/* An owned, NULL-terminated list of strings: an argv or an environment. Start from {0}. */
#pragma once

#include <stddef.h>

#include "base/cleanup.h"

typedef struct {
    char **items;
    size_t count;
    size_t capacity;
} StringList;

void string_list_add(StringList *list, const char *text);
void string_list_add_all(StringList *list, char *const *texts);
void string_list_release(StringList *list);

/* For lists of NAME=VALUE. */
const char *environment_get(const StringList *environment, const char *name);
void environment_set(StringList *environment, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
void environment_unset(StringList *environment, const char *name);
