#include "base/alloc.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/exit_code.h"

#define CONSOLE_PATIENCE_MS 1000

static void *or_exit(void *memory) {
    static const char message[] = "heeler: out of memory\n";
    if (memory)
        return memory;
    /* A console that nobody reads must not keep a helpless process alive. */
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, CONSOLE_PATIENCE_MS) != 0)
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_SUPERVISOR);
}

void *xmalloc(size_t size) {
    return or_exit(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size) {
    return or_exit(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *memory, size_t count, size_t size) {
    return or_exit(reallocarray(memory, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text) {
    return or_exit(strdup(text));
}

char *xstrndup(const char *text, size_t length) {
    return or_exit(strndup(text, length));
}

char *xformat(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_exit(length < 0 ? NULL : text);
}

void *xgrow(void *array, size_t *capacity, size_t needed, size_t element_size) {
    if (array && needed <= *capacity)
        return array;
    *capacity = MAX(needed, *capacity * 2 + 8);
    return xreallocarray(array, *capacity, element_size);
}
