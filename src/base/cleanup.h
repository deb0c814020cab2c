/* Scope-bound resources, so that an early return leaks nothing. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_FREE AUTO(free_indirect)
#define AUTO_CLOSE AUTO(fd_close)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

static inline void free_indirect(void *pointer_to_pointer) {
    free(*(void **)pointer_to_pointer);
}

/* Closes *fd if it is open, and marks it closed. */
static inline void fd_close(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Hands over a descriptor that AUTO_CLOSE would otherwise close. */
static inline int fd_take(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}
