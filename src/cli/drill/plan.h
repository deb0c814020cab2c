/* A drill's faults, one for each attempt, and the job that carries them. Makes no system call. */
#pragma once

#include "base/error.h"
#include "core/job/config.h"

/* A report keeps the firings of 20 attempts. */
#define DRILL_MOST_FAULTS 16
#define DRILL_HANG_TIMEOUT (15 * SECOND)

/* Pauses of no length, whose firings give the time and number of each attempt's first steps. A script gives
 * its number after the optimizer's step, so that is often known only at the second. */
#define DRILL_FIRST_STEP "slow:step=+1,by=0,count=1,attempt=all"
#define DRILL_SECOND_STEP "slow:step=+2,by=0,count=1,attempt=all"

/* A pause of no length that says that a fault has waited long enough for a save, to free. NULL for others. */
char *drill_patience_for(const char *spec);

/* Whether the fault ends the job, so that the next one is what recovers from it. */
bool drill_ends_job(const char *spec);

/* Such a fault is its job's last, since the node's return may add an attempt. */
bool drill_loses_node(const char *spec);

/* Adds a fault of this kind, on the node or else the rank after the last one's. */
int drill_plan_add_kind(StringList *plan, const char *kind, int steps, const JobConfig *job, Error *error);

/* Adds one that the user wrote. */
int drill_plan_add_spec(StringList *plan, const char *spec, Error *error);

/* The name that a fault of the plan has in the job's report, to free. */
char *drill_spec_in_attempt(const char *spec, size_t attempt);

/* Gives the job the faults from `first` on, up to one that ends it or loses a node, and the restarts and the
 * limit that they need. */
void drill_plan_apply(const StringList *plan, size_t first, JobConfig *job);

/* Whether the job would outlast the plan's hangs without a limit of the drill's own. */
bool drill_plan_needs_hang_timeout(const StringList *plan, const JobConfig *job);
