/* What the agent's files share. */
#pragma once

#include "agent/capture.h"
#include "agent/config.h"
#include "agent/control.h"
#include "agent/helpers.h"
#include "agent/job_clock.h"
#include "agent/machines.h"
#include "agent/on_incident.h"
#include "agent/ranks.h"
#include "agent/report_file.h"
#include "agent/signals.h"
#include "agent/stopping.h"
#include "store/store.h"

struct Agent {
    const AgentConfig *config;
    const Launch *launch;
    pid_t guardian;
    Loop *loop;
    Output *output;
    Store *store;
    Cluster *cluster;
    bool agent_store;

    JobClock clock;
    Timer tick;
    Machines machines;
    Signals signals;
    Helpers helpers;
    Ranks ranks;
    Capture capture;
    Stopping stopping;
    ReportFile report;
    OnIncident on_incident;
    Control control;

    int exit_code; /* -1 until the job has ended */
};

/* Brings the next tick forward to now. */
void agent_tick_soon(Agent *agent);

/* Moves the job to the fallback store, if the ranks' torch has shown that it needs it. */
void agent_check_store(Agent *agent);
