/* What a failure comes down to, and whether a restart can help. */
#pragma once

#include "core/verdict/finding.h"

Ailment ailment_of_rank(const Scene *scene, const Rank *rank);
Ailment ailment_of_finding(const Finding *finding);

/* Sets `cause`, `cause_detail` and `restart_helps`. AILMENT_NONE clears them. */
void ailment_record(Incident *incident, Ailment ailment);
