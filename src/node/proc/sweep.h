/* Ends every descendant of this process, which must be a subreaper. Orphans then become its children, so the
 * tree is empty exactly when it has no child left. */
#pragma once

#include "base/clock.h"
#include "node/proc/tree.h"

/* How long SIGKILL gets to work. Giving back device or pinned memory can take many seconds. */
#define SWEEP_PATIENCE (30 * SECOND)

/* Whether this child, with all below it, is to be left alone. */
typedef bool SweepSpares(void *context, pid_t child);

typedef struct {
    SweepSpares *spares;    /* NULL spares no one */
    SweepSpares *overlooks; /* those that `most_seen` leaves out; may be NULL */
    void *context;
    Nanos kill_at; /* when SIGKILL follows the first signal; may be brought forward */
    bool killing;
    Nanos waited;     /* for SIGKILL to work: the sum of the planned gaps, so a suspension adds nothing */
    Nanos next_round; /* when sweep_step() next has something to do, if no child ends before */
    size_t most_seen; /* the most live processes that one round found */
} Sweep;

typedef enum {
    SWEEP_WAITING,
    SWEEP_DONE,
    SWEEP_GAVE_UP
} SweepState;

/* Lists the processes that the sweep covers, parents first, without zombies. */
int sweep_list(const Sweep *sweep, ProcessList *list);
void sweep_count(Sweep *sweep, const ProcessList *list);
bool sweep_finds_nothing(const Sweep *sweep);

/* Sends `signal` to all of them, and wakes those that are stopped. With no grace it sends nothing. */
void sweep_begin(Sweep *sweep, int signal, Nanos grace);

/* Call after reaping children, and at `next_round`. */
SweepState sweep_step(Sweep *sweep);

/* The whole sweep, reaping included, for a process with no loop. SIGCHLD must be blocked. */
SweepState sweep_run(Sweep *sweep, int signal, Nanos grace);
