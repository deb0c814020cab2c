/* Runs the --on-incident command, under `heeler _shell`, beside the job. */
#pragma once

#include "node/agent/helpers.h"
#include "node/agent/report_file.h"
#include "node/proc/activity.h"

#define ON_INCIDENT_TIME_LIMIT (10 * MINUTE)
/* For a command that is idle. */
#define ON_INCIDENT_PATIENCE (30 * SECOND)
#define ON_INCIDENT_PATIENCE_AT_EXIT (10 * SECOND)
#define ON_INCIDENT_LOOK_GAP (500 * MILLISECOND)

typedef struct {
    const char *command; /* NULL for none */
    Helpers *helpers;
    ReportFile *report;

    int running;
} OnIncident;

/* A copy for a command to read, with the path of the report. */
Incident *on_incident_input(const OnIncident *on_incident, const Incident *incident);

void on_incident_run(OnIncident *on_incident, const Incident *incident);

/* Starts zeroed. */
typedef struct {
    Activity activity;
    Nanos worked_at;
} CommandWatch;

/* When to give up on this process's descendants, which may be uploading something. Call every look gap. */
Nanos on_incident_deadline(CommandWatch *watch, Nanos start, Nanos patience);
void command_watch_release(CommandWatch *watch);

static inline bool on_incident_is_busy(const OnIncident *on_incident) {
    return on_incident->running > 0;
}
