/* The ways of ending an attempt on this node. Each finishes with a sweep, and then EVENT_STOPPED. */
#pragma once

#include "base/loop.h"
#include "proc/sweep.h"

typedef struct Agent Agent;

typedef enum {
    STOP_NONE,
    STOP_ASKING,
    STOP_LINGERING,
    STOP_SWEEPING
} StopStage;

typedef struct {
    StopStage stage;
    Timer timer;
    Nanos deadline;           /* of asking or lingering, on the job's clock */
    Nanos next_note;          /* when to say what heeler is waiting for */
    ProcessList asked;        /* those that have the shutdown timeout to save their work */
    ProcessList left_running; /* by ranks that succeeded, and past the shutdown timeout */
    Sweep sweep;
    int ranks; /* that were running when the stop began */
    bool left_survivors;
} Stopping;

/* Lists the attempt's processes: all the agent's descendants but its own helpers. */
void stopping_list_job(Agent *agent, ProcessList *list);

/* Signals the whole tree, and kills it after `grace`. */
void stopping_kill(Agent *agent, int signal, Nanos grace);

/* Signals the ranks alone, and gives them the shutdown timeout. */
void stopping_ask(Agent *agent, int signal);

/* Gives what successful ranks left behind the shutdown timeout. */
void stopping_linger(Agent *agent);

/* Cuts a long wait down to the grace. */
void stopping_hurry(Agent *agent);

/* Call when children have been reaped. */
void stopping_check(Agent *agent);

static inline bool stopping_is_under_way(const Stopping *stopping) {
    return stopping->stage != STOP_NONE;
}

/* Kills the agent's own helpers before it exits. Blocks. */
void stopping_end_helpers(Agent *agent);
