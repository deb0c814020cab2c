/* Takes this node's part of a profile, through `heeler _record`. */
#pragma once

#include "core/secret/secrets.h"
#include "node/agent/attempt/probe_run.h"

/* One of the last two is NULL. */
typedef void SamplingCallback(void *context, int id, const Recording *recording, const char *problem);

typedef struct {
    const char *host;
    Secrets *secrets;
    const Ranks *ranks;
    ProbeRun run;
    SamplingCallback *recorded;
    void *context;

    int id;
} Sampling;

/* Replaces a recording that is under way. The answer may take `room` bytes. */
void sampling_obey(Sampling *sampling, const RecordOrder *order, size_t room);
