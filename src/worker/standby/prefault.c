#include "worker/standby/prefault.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#define MOST_COPIED (48 << 20)
#define LARGEST_MAPPING (1ULL << 30) /* beyond that it is a reservation */

/* Of an entry in /proc/PID/pagemap. */
#define IS_PRESENT (1ULL << 63)
#define IS_OF_FILE (1ULL << 61)
#define IS_UNSHARED (1ULL << 56)

typedef struct {
    int pagemap;
    size_t page_size;
    size_t copied;
} Follower;

/* 0 for none. */
static int advice_for(uint64_t entry, bool is_writable) {
    if (!(entry & IS_PRESENT))
        return 0;
    if (entry & IS_OF_FILE)
        return MADV_POPULATE_READ;
    return is_writable && entry & IS_UNSHARED ? MADV_POPULATE_WRITE : 0;
}

static void advise(Follower *follower, uintptr_t start, size_t size, int advice) {
    if (advice == MADV_POPULATE_WRITE) {
        size = MIN(size, MOST_COPIED - follower->copied);
        follower->copied += size;
    }
    if (advice && size)
        madvise((void *)start, size, advice); /* NOLINT(performance-no-int-to-ptr) */
}

static void follow_mapping(Follower *follower, uintptr_t at, uintptr_t end, bool is_writable) {
    uint64_t entries[512];
    while (at < end) {
        size_t wanted = MIN((end - at) / follower->page_size, COUNT_OF(entries)) * sizeof *entries;
        ssize_t got =
            pread(follower->pagemap, entries, wanted, (off_t)(at / follower->page_size * sizeof *entries));
        if (got <= 0)
            return;
        size_t count = (size_t)got / sizeof *entries;
        for (size_t first = 0, next = 0; first < count; first = next) {
            int advice = advice_for(entries[first], is_writable);
            while (next < count && advice_for(entries[next], is_writable) == advice)
                next++;
            size_t size = (next - first) * follower->page_size;
            advise(follower, at, size, advice);
            at += size;
        }
    }
}

void prefault_like(pid_t model) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/pagemap", model);
    AUTO_CLOSE int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    FILE *maps =
        pagemap < 0 || madvise(NULL, 0, MADV_POPULATE_READ) < 0 ? NULL : fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    Follower follower = {.pagemap = pagemap, .page_size = (size_t)getpagesize()};
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);
        if (rest[1] == 'r' && rest[4] == 'p' && end - start <= LARGEST_MAPPING && !strstr(rest, " /dev/"))
            follow_mapping(&follower, start, end, rest[2] == 'w');
    }
    (void)fclose(maps);
}
