/* Follows the memory of this node's ranks once they make steps, and foresees that it will run out.
 *
 * A process's resident size is cheap to read, but stays level while a fork copies the pages that it shares.
 * So ranks with forks are also weighed, if those could fill what is left and the total is growing. */
#pragma once

#include "core/job/growth.h"
#include "node/agent/attempt/ranks.h"
#include "node/probe/weighing.h"

/* In bytes, as of the last reading. */
typedef struct {
    pid_t pid;
    int64_t inherited; /* what a fork had of its parent's memory when it was first seen */
    int64_t backed;    /* by files or by shared memory */
    int64_t shared;
} ProcessMemory;

typedef LIST_OF(ProcessMemory) ProcessMemoryList;

typedef struct {
    const Rank *rank;
    Growth resident;
    Growth weighed;
    ProcessMemoryList processes;
    int64_t inherited; /* by all of them */
    int64_t mapped;    /* shared memory, as of the last reading */
    int64_t made;      /* the part of that which was new to the host */
} RankMemory;

typedef struct {
    Weighing *under_way;
    Nanos began;   /* the last one */
    int64_t room;  /* that was left then */
    bool can_fill; /* the pages that are yet to be copied would take all of that */
    Nanos not_before;
    int64_t mark; /* the total from which growth is counted */
    Nanos marked_at;
} Scales;

typedef struct {
    LIST_OF(RankMemory *) list;
    Nanos began; /* 0 until the first reading */
    Nanos next_reading;
    int64_t shared_on_host;
    Scales scales;
    Leak *leak; /* as of the last reading, or NULL */
} Leaks;

void leaks_add_rank(Leaks *leaks, const Rank *rank);
void leaks_remove_rank(Leaks *leaks, const Rank *rank);
void leaks_release(Leaks *leaks);

/* Takes a reading if one is due. The result is borrowed, and NULL where all is well. */
Leak *leaks_follow(Leaks *leaks, Nanos now);
