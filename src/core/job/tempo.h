/* Finds that a job's steps have become steadily slower than they were. It measures windows of several steps,
 * so that a pause to evaluate or save falls into one window and leaves the others as they were. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"

enum {
    TEMPO_WINDOWS = 24
};

/* Starts zeroed. Lengths are those of one step. */
typedef struct {
    Nanos window_began;
    uint64_t window_steps; /* 0 before the first step */
    uint64_t steps;
    size_t window_count;
    Nanos latest;

    Nanos lengths[TEMPO_WINDOWS]; /* of the last windows that were not part of the slow ones below */
    size_t length_count;
    Nanos usual; /* 0 until it is known */

    Nanos slow[TEMPO_WINDOWS]; /* the last windows, while they are slow */
    size_t slow_count;
    Nanos slow_since;
} Tempo;

void tempo_note(Tempo *tempo, Nanos now, uint64_t steps);

/* The length of a step if the job has become slower, and otherwise 0. */
Nanos tempo_slow_step(const Tempo *tempo);

/* Takes the slow steps as the usual ones from now on. */
void tempo_accept(Tempo *tempo);
