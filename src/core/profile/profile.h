/* Finds what holds a job back, from samples of its ranks' stacks. */
#pragma once

#include "model/profile.h"

Profile *profile_decide(const RecordingList *parts);

/* The findings, true of both profiles of one attempt, by which some ranks steadily keep the others waiting.
 */
HoldupList profile_find_stragglers(const Profile *earlier, const Profile *later);

/* Where the time went that steps have grown by, costliest first. `before` may be NULL. */
HoldupList profile_explain_slowdown(const Profile *before, const Profile *after);
