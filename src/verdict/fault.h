/* Finds what first went wrong inside each rank, among all that it recorded. */
#pragma once

#include "verdict/scene.h"

/* Sets each rank's `fault`. Needs `focus`. */
void fault_find_all(Scene *scene);

/* The signal that ended the rank or is ending it, or 0. */
int rank_signal(const Rank *rank);

/* Whether it has ended, is ending, or has given up its groups. */
bool rank_has_left(const Rank *rank);
