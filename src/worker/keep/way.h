/* Code on the way back to the kept step runs again, with later weights. Its saves go to their real paths, so
 * that any rank can read them, and the rank puts the earlier files back when all ranks have arrived. All of
 * these need the GIL. */
#pragma once

#include "worker/keep/repeats.h"

/* Also puts right what an earlier attempt of the lineage left, if its agent was lost. */
void way_begin(int64_t lineage, Times times);

/* A loop is reached, which shows that the saves before it were repeats. */
void way_go_on(Leg leg);

/* Lets the files stand that the process is still writing. Returns whether others are to be put back. */
bool way_stop(void);

/* With `is_exit` the last leg's saves are left to the agent, which will know whether the job succeeded. */
void way_end(StashEnding ending, bool is_exit);

/* False in a forked child. */
bool way_is_open(void);

/* The script is about to do these. The paths are resolved. */
void way_write(const char *path, bool is_saved, bool empties);
void way_change(const char *path);               /* to remove it, or make a link there */
void way_move(const char *from, const char *to); /* to NULL, for a folder that goes with all in it */
