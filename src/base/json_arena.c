#include "base/json_arena.h"

#include <jansson.h>
#include <stdalign.h>
#include <stdint.h>
#include <sys/mman.h>

#include "base/alloc.h"

#define SHORTEST_TEXT (1 << 20)
#define HUGE_PAGE (2 << 20)
#define BYTES_FOR_CHARACTER 16

static char *arena;
static size_t capacity, used;

static void *take(size_t size) {
    if (size >= capacity - used)
        return xmalloc(size);
    void *memory = arena + used;
    used += (size + alignof(json_int_t) - 1) / alignof(json_int_t) * alignof(json_int_t);
    return memory;
}

static void give_back(void *memory) {
    if ((uintptr_t)memory - (uintptr_t)arena >= capacity)
        free(memory);
}

void json_arena_begin(size_t text_length) {
    if (text_length < SHORTEST_TEXT || text_length > SIZE_MAX / BYTES_FOR_CHARACTER)
        return;
    size_t size = text_length * BYTES_FOR_CHARACTER;
    void *memory;
    if (posix_memalign(&memory, HUGE_PAGE, size) != 0)
        return;
    madvise(memory, size, MADV_HUGEPAGE);
    arena = memory;
    capacity = size;
    json_set_alloc_funcs(take, give_back);
}
