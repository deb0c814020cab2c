/* Learns a job's rhythm, and says when a pause calls for a look. */
#pragma once

#include <stddef.h>

#include "core/job/config.h"

enum {
    PACE_GAPS = 32,
    PACE_PLACES = 64
};

typedef enum {
    PACE_FINE,
    PACE_STALL, /* worth a notice */
    PACE_PROOF, /* under `auto`, worth looking for proof that the job can never go on */
    PACE_HANG,  /* past a limit */
} PaceFinding;

/* A place in the code where the job has paused, and the longest that it has survived there. */
typedef struct {
    uint64_t place;
    Nanos length;
    bool in_this_pause;
} KnownPause;

typedef struct {
    const JobConfig *config;
    Nanos last_progress;
    Nanos renewed; /* limits count from the later of these two */
    Nanos held;    /* when output last held the workers up; a stall counts from this too */
    bool stepped;  /* the first step has been reached */
    uint64_t steps;
    uint64_t events;

    Nanos last_beat; /* of the rhythm: a step, or in a script that has none, any event */
    Nanos gaps[PACE_GAPS];
    size_t gap_count;
    Nanos longest_pause;

    Nanos next_notice; /* as a length of pause; 0 for the usual threshold */
    bool noticed;
    Nanos next_proof;
    bool proven_once;
    KnownPause known[PACE_PLACES];
    size_t known_count;
} Pace;

/* Forgets the last attempt's rhythm, and keeps what the job has survived. */
void pace_begin_attempt(Pace *pace, const JobConfig *config, Nanos now);

/* Some rank made progress. `steps` and `events` are the highest counts on its node of steps or beats, and of
 * batches and collectives. Returns the length of the pause if it had been reported, and otherwise 0. */
Nanos pace_progress(Pace *pace, Nanos now, uint64_t steps, uint64_t events);

/* Limits start again from now, as while a section's own limit applies. */
void pace_renew(Pace *pace, Nanos now);

/* The same, and no rank is to blame for the pause so far: their output is not being taken. */
void pace_hold(Pace *pace, Nanos now);

PaceFinding pace_check(const Pace *pace, Nanos now);

/* When a standstill is past its limit, or NEVER. */
Nanos pace_hang_due(const Pace *pace);

/* The gap between steps that nine in ten stay within. It is never finer than the sampling. */
Nanos pace_usual_gap(const Pace *pace);
Nanos pace_stall_threshold(const Pace *pace);

/* After a look for PACE_STALL found the job at `place`: whether to give notice. */
bool pace_judge_stall(Pace *pace, Nanos now, uint64_t place);

/* After a look for PACE_PROOF: whether to stop the job. It takes two proofs in a row. */
bool pace_judge_proof(Pace *pace, Nanos now, bool proven);
