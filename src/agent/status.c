#include "agent/status.h"

#include "agent/state.h"

json_t *status_describe(Agent *agent) {
    json_t *status = json_object();
    json_set_integer(status, "pid", agent->guardian);
    json_set_text(status, "run_id", agent->config->job.run_id);
    json_set_text(status, "program", agent->config->launch.arguments.items[0]);
    return status;
}
