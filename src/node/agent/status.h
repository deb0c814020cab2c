/* What this node can say of its job at once, without disturbing the ranks. */
#pragma once

#include "model/status.h"
#include "node/agent/attempt/progress.h"
#include "node/agent/machines.h"
#include "node/agent/report_file.h"

typedef struct StatusSource {
    const AgentConfig *config;
    pid_t guardian;
    ReportFile *report;
    Progress *progress;
    const Machines *machines;
} StatusSource;

JobStatus *status_describe(const StatusSource *source);
