#include "node/proc/own_process.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define LARGEST_SMAPS ((size_t)1 << 20)
#define MOST_MAPPINGS 32

typedef struct {
    uintptr_t start;
    uintptr_t end;
} Mapping;

void own_process_rename(const char *name) {
    prctl(PR_SET_NAME, name);
    /* This is argv[0] itself, which the kernel reads for /proc/PID/cmdline. */
    strncpy(program_invocation_name, name, strlen(program_invocation_name));
}

/* A mapping with an anonymous page has been written to, by the loader or a debugger, and must stay. */
void own_process_shed_code(void) {
    AUTO_BUFFER Buffer smaps = {0};
    if (file_read("/proc/self/smaps", LARGEST_SMAPS, &smaps) < 0)
        return;
    Mapping clean[MOST_MAPPINGS];
    size_t count = 0;
    Mapping mapping = {0};
    for (char *rest = smaps.data, *line; count < COUNT_OF(clean) && (line = strsep(&rest, "\n"));) {
        char *at;
        uintptr_t start = strtoul(line, &at, 16);
        if (*at == '-') {
            uintptr_t end = strtoul(at + 1, &at, 16);
            mapping = (Mapping){start, text_starts_with(at, " r-") && strchr(at, '/') ? end : 0};
        } else if (mapping.end && text_starts_with(line, "Anonymous:") && text_ends_with(line, " 0 kB")) {
            clean[count++] = mapping;
        }
    }
    buffer_release(&smaps);
    for (size_t i = 0; i < count; i++) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        madvise((void *)clean[i].start, clean[i].end - clean[i].start, MADV_DONTNEED);
}
