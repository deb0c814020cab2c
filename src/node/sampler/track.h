/* Follows one rank through a recording. */
#pragma once

#include "node/sampler/lens.h"
#include "node/sampler/page_signs.h"
#include "node/sampler/scheduling.h"

typedef struct {
    int moment;
    int node;
    int supplier; /* a node, or 0 */
    unsigned signs;
    bool is_repeated; /* it has not run since it was seen asleep, though it may be ready to */
    Nanos time;
    Nanos delay; /* that ended since the sample before */
    int64_t steps;
} Sample;

typedef struct {
    int rank;
    pid_t root;
    PulsePage *page; /* may be NULL */
    const ProbeRequest *request;
    Stacks *stacks;

    pid_t pid; /* of the process that trains */
    Lens *lens;
    Scheduling scheduling;
    GroupWatch groups;
    Sample main; /* the last look at its main thread */
    Nanos sought_at;
    int failures; /* in a row */
    bool has_ended;
    bool has_gpu;
    bool has_pools;
    bool is_confined;
    Error problem; /* empty where there is none */

    LIST_OF(Lens *) helpers; /* the processes below it */
    Nanos helpers_sought_at;
    size_t turn;

    LIST_OF(Sample) samples;
} Track;

void track_begin(Track *track, const ProbedRank *rank, const ProbeRequest *request, Stacks *stacks);
void track_sample(Track *track, int moment, Nanos now);
void track_release(Track *track);
