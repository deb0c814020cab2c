/* Gives ranks their processes, as the agent's children: forked standbys, or programs started cold. */
#pragma once

#include "node/agent/attempt/ranks.h"
#include "node/agent/caller.h"
#include "node/agent/launcher/fork_server.h"
#include "node/agent/launcher/program_gate.h"

typedef struct {
    Loop *loop;
    const AgentConfig *config;
    const Launch *launch;
    Caller *caller;
    Output *output;
    Standbys *standbys;
    ForkServer *fork_server;
    ProgramGate *gate;

    bool warned_of_pages;
    bool warned_of_seed;
} Launcher;

/* Call as an attempt begins. */
void launcher_prepare(Launcher *launcher, const StartOrder *order);

/* If it is not, ask again when the gate or the fork server calls back, and at each tick. */
bool launcher_is_ready(Launcher *launcher);

/* Returns 0 or an exit code. */
int launcher_start(Launcher *launcher, Rank *rank, const StartOrder *order, const char *master_address,
                   Error *error);

/* Call once all have started. */
void launcher_note_started(Launcher *launcher, const Ranks *ranks);

/* Call at each sample once the attempt has made a step. */
void launcher_note_stepping(Launcher *launcher);

/* Says so, once in the job, if --seed has not reached this rank. */
void launcher_warn_if_unseeded(Launcher *launcher, const Rank *rank, Nanos started_at);
