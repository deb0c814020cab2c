/* Tells a save that runs again on the way back from a file that the script needs as it writes it now. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "page/page.h"
#include "page/stash.h"

/* The way back has legs, from one call of kept.loop to the next. */
typedef enum {
    LEG_SETUP,      /* before the first loop */
    LEG_INSIDE,     /* at the top of the turn that was in flight */
    LEG_AFTER,      /* after a loop that had finished */
    LEG_AFTER_PASS, /* the same, where a plain loop runs it several times */
} Leg;

/* Times are of the wall clock. */
typedef struct {
    Leg leg;
    Nanos copied_at;
    Nanos edited_at; /* the script */
    const PulseSaves *saves;
    const char *home; /* the working folder */
} Situation;

/* `status` is NULL where nothing is at the path. `is_saved` is for a call that writes only checkpoints. */
bool repeats_cover(const Situation *situation, const char *path, const struct stat *status, bool is_saved);

/* Whether what is made at the path, where nothing is, would bear an earlier epoch's name. */
bool repeats_misname(const Situation *situation, const char *path);

/* Whether a call that writes a checkpoint of several files is under way in the path's folder. */
bool repeats_are_joint(const Situation *situation, const char *path);

/* Whether this process is writing a checkpoint beside the calling thread. */
bool repeats_are_under_way(const PulseSaves *saves);
