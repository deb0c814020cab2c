/* Follows this node's ranks from sample to sample: their counts, their pace and their time since progress. */
#pragma once

#include "core/secret/secrets.h"
#include "node/agent/attempt/ranks.h"

typedef struct RankProgress RankProgress;

typedef struct {
    const Ranks *ranks;
    Secrets *secrets;
    PulsePage *outer_page; /* may be NULL */

    LIST_OF(RankProgress *) list; /* by rank */
    uint64_t total;               /* at the last sample */
    bool stepped;
    MaybeInteger origin; /* these four are as in a sample, and outlast the ranks that they came from */
    bool has_new_optimizer;
    Nanos saved_for;
    Numbers nonfinite;
} Progress;

void progress_add_rank(Progress *progress, const Rank *rank);
void progress_remove_rank(Progress *progress, const Rank *rank);
void progress_release(Progress *progress);

/* Looks at the pages, and gives a row for each rank. */
StandingList progress_standings(Progress *progress);

/* Fills in what the pages show, the standings too. */
void progress_sample(Progress *progress, Sample *sample);
