/* Finds ranks that are steadily slower than their peers. All ranks of a synchronous job step at one pace, so
 * the measure is the share of its time that each spends outside collectives: the others wait for the slow
 * one. */
#pragma once

#include "base/cleanup.h"
#include "base/clock.h"
#include "model/model.h"
#include "model/snapshot.h"

typedef struct {
    Nanos waiting; /* total time in collectives as of `at`, on its node's clock; negative if unknown */
    Nanos at;
    Nanos window_waiting; /* the same when the window began */
    Nanos window_at;
    int slow_windows; /* in a row */
    bool reported;
    bool is_doubted; /* a profile did not bear the counters out */
} RankTimes;

typedef struct {
    RankTimes *ranks;
    size_t count;
    Nanos window_start;
    uint64_t window_steps;
} Stragglers;

void stragglers_begin_attempt(Stragglers *stragglers, size_t world_size, Nanos now);
void stragglers_release(Stragglers *stragglers);
void stragglers_note(Stragglers *stragglers, size_t rank, Nanos at, Nanos waiting);

/* Whether the rank has yet to be reported, which it then counts as. */
bool stragglers_claim(Stragglers *stragglers, int rank);

/* The counters are sampled, and so noisy. Takes back a finding that a profile has not borne out, unless they
 * have shown it for long. Returns whether it did. */
bool stragglers_doubt(Stragglers *stragglers, int rank);

/* Returns a snapshot's "stragglers" for ranks that have not been reported yet. */
StragglerList stragglers_check(Stragglers *stragglers, Nanos now, uint64_t steps);
