/* Runs one of the probes that read the ranks' memory. They may block or crash, and the agent does neither. */
#pragma once

#include "model/probe_request.h"
#include "node/agent/children.h"

typedef struct {
    const char *command;
    const Type *answer; /* the record that it prints */
    size_t room;        /* in bytes, for that */
    /* Called once, perhaps from inside the start, unless the run is cancelled. `answer` is borrowed, and may
     * be NULL or a part where there is a problem. */
    void (*ended)(void *context, void *answer, const char *problem);
    void *context;
} ProbeTask;

typedef struct {
    Loop *loop;
    Helpers *helpers;
    Children *children;

    ProbeTask task;
    pid_t pid; /* 0 while none runs */
    int result_fd;
    Timer timer;
} ProbeRun;

void probe_request_add(ProbeRequest *request, const Rank *rank);

/* Replaces a run that is under way. */
void probe_run_start(ProbeRun *run, ProbeTask task, ProbeRequest *request);
void probe_run_cancel(ProbeRun *run);
