/* What a failure comes down to, and whether a restart can help. */
#pragma once

#include "core/verdict/finding.h"

Ailment ailment_of_finding(const Finding *finding);

/* What to do about the first culprit's GPU, or NULL. */
const char *ailment_advice(const Scene *scene, const Rank *rank);

/* Sets `cause`, `cause_detail` and `restart_helps`. AILMENT_NONE clears them. */
void ailment_record(Incident *incident, Ailment ailment);
