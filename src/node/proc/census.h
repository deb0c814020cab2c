/* This process's descendants, kept up to date without walking the tree.
 *
 * Linux hands out pids in turn, and /proc/loadavg ends with the last one. So only the pids since the last
 * look can be new, and on a quiet host there are none. */
#pragma once

#include "node/proc/tree.h"

typedef struct {
    /* Zombies too, and parents first. Of each, only the group and session are kept current. */
    ProcessList processes;
    uint64_t edition; /* rises when a process may have come, gone or changed its group */
} Census;

/* Call once, in the agent. Without it, the tree is walked. */
void census_open(void);

/* For the agent's loop. The result is borrowed until the next call. */
const Census *census_take(void);

/* Says that processes have been started, for a host that does not tell its last pid. */
void census_expect_more(void);
