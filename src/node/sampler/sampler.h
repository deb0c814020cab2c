/* Samples the stacks of one node's ranks. Like the probe it may block, so it runs outside the agent. */
#pragma once

#include "model/probe_request.h"

/* A recording is over at most this long after its time. */
#define SAMPLER_OVERTIME (3 * SECOND)

#define SAMPLER_USUAL_RATE 100

/* It ends early once all ranks have. Returns NULL if a read is stuck in the kernel, on a thread that exit()
 * might then wait for. */
Recording *sampler_record(const ProbeRequest *request);
