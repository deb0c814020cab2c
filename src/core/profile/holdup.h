/* A finding, from its figures to its words. */
#pragma once

#include "core/profile/hotspot.h"

#define HOLDUPS_MAX 8

/* What the ranks were compared with. */
typedef enum {
    AGAINST_OTHERS,
    AGAINST_NOTHING, /* most ranks have it */
    AGAINST_OTHERS_IN_TURN,
    AGAINST_EARLIER,
} Against;

typedef struct {
    Against against;
    TimeUse use;     /* USE_OTHER for the lack of a processor */
    Hotspot hotspot; /* borrowed; for USE_COMPUTE alone. With no `covered`, all lines count */
    Numbers members; /* ascending indexes into the tally's ranks */
    double mine;
    double theirs;
    double cost;
} Clue;

void clue_release(Clue *clue);
bool clue_covers(const Clue *clue, const Portion *portion);

Holdup *holdup_new(const Tally *tally, const Clue *clue);

/* Whether they are of one kind and, for code, at one line. */
bool holdups_are_alike(const Holdup *a, const Holdup *b);

/* Takes the holdup, and adds it in place of any like ones, provided that those account for far less. */
void holdups_offer(HoldupList *holdups, Holdup *holdup);

/* Puts the costliest first, and keeps HOLDUPS_MAX. */
void holdups_sort(HoldupList *holdups);

/* A copy that names only these of its ranks. It must have been found against the others. */
Holdup *holdup_narrow(const Holdup *holdup, const Numbers *ranks);
