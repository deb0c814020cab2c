/* Findings from the ranks' totals: what some spend more on than the others, and what most lose time to. */
#pragma once

#include "core/profile/holdup.h"

void uneven_find(const Tally *tally, HoldupList *holdups);
