/* The verdict on a job that runs on: it puts into words the symptoms that the leader has found. */
#pragma once

#include "core/verdict/finding.h"

void notice_explain(Finding *finding, Buffer *summary);

/* Gives each culprit the line at which a profile found it, if there is one. */
void notice_place_culprits(Incident *incident, const Snapshot *snapshot);
