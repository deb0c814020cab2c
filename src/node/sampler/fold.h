/* Turns a node's samples into a recording, within the limits in model/profile.h. */
#pragma once

#include "node/sampler/track.h"

/* `period` is the time from one moment to the next, and `moments` how many there were. */
Recording *fold_tracks(const Track *tracks, size_t count, Stacks *stacks, Nanos period, int moments);
