/* Follows the memory of this node's ranks once they make steps, and foresees that it will run out. */
#pragma once

#include "core/job/growth.h"
#include "node/agent/attempt/ranks.h"

/* What a forked process had of its parent's memory when it was first seen. */
typedef struct {
    pid_t pid;
    int64_t bytes;
} Inheritance;

typedef LIST_OF(Inheritance) InheritanceList;

typedef struct {
    const Rank *rank;
    Growth growth;
    InheritanceList inheritances;
    int64_t mapped; /* shared memory, as of the last reading */
    int64_t made;   /* the part of that which was new to the host */
} RankMemory;

typedef struct {
    LIST_OF(RankMemory *) list;
    Nanos began; /* 0 until the first reading */
    Nanos next_reading;
    int64_t shared_on_host;
    Leak *leak; /* as of the last reading, or NULL */
} Leaks;

void leaks_add_rank(Leaks *leaks, const Rank *rank);
void leaks_remove_rank(Leaks *leaks, const Rank *rank);
void leaks_release(Leaks *leaks);

/* Takes a reading if one is due. The result is borrowed, and NULL where all is well. */
Leak *leaks_follow(Leaks *leaks, Nanos now);
