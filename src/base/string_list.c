#include "base/string_list.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"

void string_list_add(StringList *list, const char *text) {
    list->items = xgrow(list->items, &list->capacity, list->count + 2, sizeof *list->items);
    list->items[list->count++] = xstrdup(text);
    list->items[list->count] = NULL;
}

void string_list_add_all(StringList *list, char *const *texts) {
    for (; texts && *texts; texts++)
        string_list_add(list, *texts);
}

void string_list_release(StringList *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (StringList){0};
}

static size_t find_variable(const StringList *environment, const char *name) {
    size_t length = strlen(name);
    size_t i = 0;
    while (i < environment->count &&
           (strncmp(environment->items[i], name, length) != 0 || environment->items[i][length] != '='))
        i++;
    return i;
}

const char *environment_get(const StringList *environment, const char *name) {
    size_t i = find_variable(environment, name);
    return i < environment->count ? environment->items[i] + strlen(name) + 1 : NULL;
}

void environment_set(StringList *environment, const char *name, const char *format, ...) {
    AUTO_BUFFER Buffer entry = {0};
    buffer_printf(&entry, "%s=", name);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&entry, format, arguments);
    va_end(arguments);
    environment_unset(environment, name);
    string_list_add(environment, buffer_text(&entry));
}

void environment_unset(StringList *environment, const char *name) {
    for (size_t i; (i = find_variable(environment, name)) < environment->count; environment->count--) {
        free(environment->items[i]);
        memmove(&environment->items[i], &environment->items[i + 1],
                (environment->count - i) * sizeof(char *));
    }
}
