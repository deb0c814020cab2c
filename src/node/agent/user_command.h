/* Runs a user's shell command beside the job, under `heeler _shell`, which ends all that it starts. */
#pragma once

#include "base/loop.h"
#include "model/incident.h"
#include "node/agent/helpers.h"

/* `input` may be NULL. With no `limit`, it has the time of an --on-incident command. Returns the pid, or a
 * negative errno. */
pid_t user_command_spawn(Helpers *helpers, const char *command, const Incident *input, Nanos limit,
                         HelperEnded *ended, void *context);

/* One that the job waits for. */
typedef struct {
    Loop *loop;
    Helpers *helpers;
    const char *option;
    const char *command;
    Nanos limit;
    void (*ended)(void *context, const char *problem); /* such as "exited with 3", or NULL */
    void *context;

    Nanos began; /* 0 while it does not run */
    Timer note;
} AwaitedCommand;

/* Does nothing if it is running already. */
void awaited_command_run(AwaitedCommand *awaited, const Incident *input);
