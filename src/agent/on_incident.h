/* Runs the --on-incident command, under `heeler _notify`, beside the job. */
#pragma once

#include "base/clock.h"
#include "base/json.h"

#define ON_INCIDENT_TIME_LIMIT (30 * SECOND)
#define ON_INCIDENT_PATIENCE_AT_EXIT (10 * SECOND)

typedef struct Agent Agent;

typedef struct {
    int running;
} OnIncident;

void on_incident_run(Agent *agent, json_t *incident);

static inline bool on_incident_is_busy(const OnIncident *on_incident) {
    return on_incident->running > 0;
}
