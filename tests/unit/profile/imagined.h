/* Samples an imagined job, whose ranks meet at the end of each step, and folds that as a real node would. */
#pragma once

#include "core/profile/profile.h"
#include "core/profile/time_use.h"

#define MOST_PHASES 6

/* `stack` is frames from the outermost, as in "train.py:3:main data.py:88:augment". */
typedef struct {
    const char *stack;
    double seconds;
    unsigned signs;
    double denied; /* the part of it in which the rank has no processor */
} Phase;

/* Fills in what the rank does in this step before it waits for the others. */
typedef void Script(int rank, int step, Phase phases[MOST_PHASES]);

typedef struct {
    Script *script;
    int ranks;
    int nodes;      /* 0 for one. They begin at different times */
    double seconds; /* 0 for 10 */
    int rate;       /* 0 for 100 */
    unsigned seed;
    bool confined;
} Imagined;

#define FORWARD "train.py:10:main model.py:5:forward"
#define AUGMENT "train.py:8:main data.py:88:augment"
#define C10D "/site-packages/torch/distributed/distributed_c10d.py"

/* The same for the same arguments, from 0 to 1. */
double imagined_chance(int one, int other);

RecordingList imagined_record(const Imagined *job);
Profile *imagined_profile(const Imagined *job);
