/* Learns that a rank has been killed while the kernel is still giving back its memory, which for a trainer
 * takes from tens of milliseconds to seconds. SIGCHLD comes only after that, but all its threads except one
 * end at once. Before Linux 6.9 it learns nothing. */
#pragma once

#include "node/agent/attempt/ranks.h"

typedef struct Tripwire Tripwire;

typedef struct {
    Loop *loop;
    const Ranks *ranks;
    void (*killed)(void *context, Rank *rank); /* it will never run again, and is yet to be reaped */
    void *context;

    LIST_OF(Tripwire *) wires; /* by local rank */
    Timer timer;
} Tripwires;

/* Call once the workers have started. */
void tripwires_begin(Tripwires *tripwires);

/* Call at each sample: threads come and go. */
void tripwires_lay(Tripwires *tripwires);

void tripwires_release(Tripwires *tripwires);
