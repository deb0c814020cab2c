/* The waits of the script's thread. Each lets go of the GIL and runs signal handlers, and returns -1 if one
 * of those raised. Waiting for the agent counts as progress, since it is no hang of the script's. */
#pragma once

#include "worker/keep/copier.h"

/* An exception gives the copy up. */
int waiting_for_copy(Stage goal);
int waiting_for_restore(void);
int waiting_while_parked(void);

/* For those that this process writes in the background. */
int waiting_for_saves(void);

/* Until all of the job's ranks are back at the kept step. */
int waiting_for_peers(void);

/* For time that keeping costs the rank, which is no hang. */
void waiting_count_progress(void);
