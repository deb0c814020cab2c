/* Metrics in Prometheus's text format. */
#pragma once

#include "base/json.h"

/* `status` is one node's, as `heeler status --json` prints it, and `report` is the job's latest. */
void exposition_append(Buffer *out, const json_t *status, const json_t *report);
