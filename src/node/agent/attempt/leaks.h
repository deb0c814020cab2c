/* Follows the memory of this node's ranks once they make steps, and foresees that it will run out. */
#pragma once

#include "core/job/growth.h"
#include "node/agent/attempt/ranks.h"

typedef struct {
    const Rank *rank;
    Growth growth;
} RankMemory;

typedef struct {
    LIST_OF(RankMemory *) list;
    Nanos began; /* 0 until the first reading */
    Nanos next_reading;
    Leak *leak; /* as of the last reading, or NULL */
} Leaks;

void leaks_add_rank(Leaks *leaks, const Rank *rank);
void leaks_remove_rank(Leaks *leaks, const Rank *rank);
void leaks_release(Leaks *leaks);

/* Takes a reading if one is due. The result is borrowed, and NULL where all is well. */
Leak *leaks_follow(Leaks *leaks, Nanos now);
