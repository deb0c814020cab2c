/* The agent's signals, its children's ends, and its line to the guardian. */
#pragma once

#include "base/loop.h"
#include "proc/tree.h"

typedef struct Agent Agent;

typedef struct {
    Watch signal_watch;
    Watch lifeline_watch;
    ProcessList suspended; /* those that Ctrl-Z stopped, as against those that already were */
    bool told_to_stop;
    bool out_of_patience; /* told again, or after the job's end: wait for nothing more */
    bool guardian_gone;
} Signals;

int signals_open(Agent *agent, int lifeline);

/* Collects the children that have ended, without waiting for SIGCHLD to be read. */
void signals_reap(Agent *agent);
