/* Puts the whole stacks of some ranks in one tree, for the views. */
#pragma once

#include "core/profile/tally.h"

/* The findings' ranks get up to half of the places, and the rest are spread over the job. */
Flames *flames_make(const Tally *tally, const HoldupList *findings);
