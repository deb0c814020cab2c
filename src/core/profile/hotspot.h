/* Finds the piece of the user's code at which one usage has more computing than another. */
#pragma once

#include "core/profile/tally.h"

#define NEIGHBOURHOOD 3 /* lines of a function that are this close may be one piece */

typedef struct {
    bool *covered;  /* for each line */
    int line;       /* the one to name */
    bool is_spread; /* that line has only a part of it */
} Hotspot;

/* The piece with the most excess, among the lines that are not yet `taken`, to which its own are then added.
 * `covered` is NULL where there is none. */
Hotspot hotspot_find(const StackTree *lines, const Usage *mine, const Usage *theirs, bool *taken);
void hotspot_release(Hotspot *hotspot);
