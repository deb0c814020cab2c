/* Tells a save that runs again on the way back from a file that the script needs as it writes it now. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "page/page.h"
#include "page/stash.h"

/* The way back has legs, from one call of kept.loop to the next. */
typedef enum {
    LEG_SETUP,  /* before the first loop */
    LEG_INSIDE, /* at the top of the turn that was in flight */
    LEG_AFTER,  /* after a loop that had finished */
} Leg;

/* Of the wall clock. Files are dated by a coarse one, so the first two may be in either order. */
typedef struct {
    Nanos copied_at;  /* the coarse time of the kept step */
    Nanos entered_at; /* when the latest loop before that began */
    Nanos edited_at;  /* the script, or how it is run */
} Times;

typedef struct {
    Leg leg;
    Times times;
    const PulseSaves *saves;
    const char *home; /* the working folder */
} Situation;

typedef enum {
    BY_ANY_CALL,
    BY_A_SAVE,         /* a call that is mostly for checkpoints */
    WITH_A_CHECKPOINT, /* it is a part of one, whatever its name */
} Manner;

/* For a path that is about to change. `status` is NULL where nothing is there. */
Stashed repeats_judge(const Situation *situation, const char *path, const struct stat *status, Manner manner);

/* Whether this process is writing a checkpoint beside the calling thread. */
bool repeats_are_under_way(const PulseSaves *saves);
