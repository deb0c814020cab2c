/* Preloaded, fails allocation number $FAIL_ALLOCATION of all processes named heeler, counting from 1. They
 * count together, in the eight bytes of the file "allocations". */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__libc_realloc");

static _Atomic int64_t *counter;
static int64_t chosen;

__attribute__((constructor)) static void set_up(void) {
    const char *number = getenv("FAIL_ALLOCATION");
    if (!number || strcmp(program_invocation_short_name, "heeler") != 0)
        return;
    int fd = open("allocations", O_RDWR);
    counter = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    chosen = strtoll(number, NULL, 10);
    close(fd);
}

static bool fails(void) {
    if (!counter || ++*counter != chosen)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size) {
    return fails() ? NULL : real_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    return fails() ? NULL : real_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    return fails() ? NULL : real_realloc(ptr, size);
}
