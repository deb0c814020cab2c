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

    size_t learnt;                /* the windows that were not part of the slow ones below */
    Nanos history[TEMPO_WINDOWS]; /* some of them, spread evenly over the time since the last slowdown */
    size_t history_count;
    int thinnings; /* each has doubled the gap between those */
    Nanos usual;   /* 0 until it is known */
    Nanos marked;  /* 0 until tempo_mark() */

    Nanos slow[TEMPO_WINDOWS]; /* the last windows, while they are slow */
    size_t slow_count;
    Nanos slow_since;

    size_t pauses;        /* seen in a row by closer looks */
    size_t resumes_after; /* the count of windows at which the last one is over */
} Tempo;

void tempo_note(Tempo *tempo, Nanos now, uint64_t steps);

/* The length of a step if the job has become slower, and otherwise 0. */
Nanos tempo_slow_step(const Tempo *tempo);

/* Takes the slow steps as the usual ones from now on. */
void tempo_accept(Tempo *tempo);

/* Notes the pace at which a look was taken that later ones will be compared with. */
void tempo_mark(Tempo *tempo);

/* Whether steps have become much quicker since then, as after compiling or once a cache is warm. */
bool tempo_has_quickened(const Tempo *tempo);

/* Whether a look shows what steps are like. One that fell into a pause does not, unless all of them do. */
bool tempo_weigh_look(Tempo *tempo, bool has_pause);

/* Whether the pause that the last look fell into may still last. */
bool tempo_is_paused(const Tempo *tempo);
