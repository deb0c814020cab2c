/* Decides who is to blame. A pure function: it makes no system call, so a saved snapshot replays. */
#pragma once

#include "model/incident.h"

/* Returns a new incident, with its `kind`, `summary`, `confidence`, `culprits` and `groups`, and:
 *   cause       for a failure, with `cause_detail` and `restart_helps` where they are known
 *   exit_code   what the job exits with if this incident ends it
 *   proven      true where the job can never go on, however long it is given
 *   debugger    true where a rank is at a debugger's prompt
 *   patience_s  where a rank lives on after its script has failed: how long it may idle and yet be at work
 * Any snapshot gives one, if only an unsure one, and it need not be merged. It is only read, so another
 * thread may share it. */
Incident *verdict_decide(const Snapshot *snapshot);

/* Sets `action`, which may turn a notice into a failure, with a cause. */
void verdict_note_action(Incident *incident, IncidentAction action);
