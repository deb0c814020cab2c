/* Finds what holds a job back, from samples of its ranks' stacks. */
#pragma once

#include "model/profile.h"

Profile *profile_decide(const RecordingList *parts);

/* The findings, true of both profiles of one attempt, by which some ranks steadily keep the others waiting.
 */
HoldupList profile_find_stragglers(const Profile *earlier, const Profile *later);

/* A copy of the finding, for those of its ranks alone that it makes stragglers. */
Holdup *profile_keep_steady(const Holdup *finding);

/* Where the time went that steps have grown by, costliest first. `before` may be NULL. */
HoldupList profile_explain_slowdown(const Profile *before, const Profile *after);

/* Whether the job made no step for a good part of a short profile, in which one takes about `step_s`. */
bool profile_has_pause(const Profile *profile, double step_s);
