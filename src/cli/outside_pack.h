/* The ranks on this host of a job that heeler did not start. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "model/snapshot.h"

typedef struct {
    Numbers pids; /* the topmost process of each rank */
    bool imposed; /* their order gives their numbers */
} Pack;

/* `pid` is any process of the job. */
int pack_find(pid_t pid, Pack *pack, Error *error);
void pack_release(Pack *pack);

/* NULL where the processes have become those of several jobs. */
Snapshot *pack_look(const Pack *pack);
