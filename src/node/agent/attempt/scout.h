/* Finds the ranks that cannot announce themselves, such as C programs under mpirun, by their variables. */
#pragma once

#include "node/agent/attempt/ranks.h"

typedef struct Search Search;

typedef struct {
    Loop *loop;
    const Ranks *ranks;
    void (*found)(void *context, const Announcement *announcement);
    void *context;

    Search *search; /* NULL unless one is under way */
    uint64_t pids;  /* a hash of those that it last saw */
    Nanos changed_at;
    Nanos looked_at;
    Nanos commands_time; /* on a CPU, just before that; 0 unless the command was found to have no children */
} Scout;

/* Call at each sample. */
void scout_look(Scout *scout);
void scout_cancel(Scout *scout);
