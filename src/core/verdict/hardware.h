/* Errors of a GPU or of a network link. Native code reports most of them, in its output and not as
 * exceptions. */
#pragma once

#include "core/verdict/scene.h"

/* Completes the rank's fault from what its native code has lately complained of, and from its driver. */
void hardware_amend_fault(Scene *scene, Rank *rank);

/* The C++ exception that ended a rank which gave no other reason, or NULL. */
const char *hardware_reason_for_abort(const Scene *scene, const Rank *rank);

/* Adds sentences on the device or the link, and on what native code last said. */
void hardware_add_evidence(TextList *sentences, const Scene *scene, const Rank *rank);

/* What to do about the first culprit's GPU error, or NULL. */
const char *hardware_advice(const Rank *rank);
