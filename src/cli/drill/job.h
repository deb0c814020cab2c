/* Runs a drill's jobs as children of this process, and follows them through their reports. On several
 * nodes each has its own drill, and they keep in step because all nodes get the same report. */
#pragma once

#include "cli/drill/shelter.h"
#include "model/drill.h"
#include "model/report.h"
#include "node/agent/config.h"

typedef struct {
    AgentConfig *config;
    StringList plan;
    Shelter shelter;
    char *folder;            /* for the job's output and reports */
    DrillResultList results; /* of the faults that are settled */
    double began;
    int64_t first_step;
    double first_step_at;
    Report *preempted; /* the last job's report, if the next fault to settle has ended it */
    size_t preempted_attempt;
    int signal;    /* that told the drill to stop, or 0 */
    int exit_code; /* of the last job */
} Drill;

#define DRILL_OUTPUT_FILE "output.log"

/* Adds a result for each fault of the plan that the job lets it reach. A job takes as many faults as it lives
 * through, and a new one takes the rest. */
int drill_run(Drill *drill, Error *error);
