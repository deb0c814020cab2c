/* Tells a straggler from a rank that has other work, or is slow only now and then. */
#pragma once

#include "core/profile/holdup.h"

/* Those of the clue's ranks that are stragglers as far as this one tally shows. */
Numbers stragglers_among(const Tally *tally, const Clue *clue, const Usage *typical);
