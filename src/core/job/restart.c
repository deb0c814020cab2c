#include "core/job/restart.h"

RestartPolicy *restart_policy_new(const JobConfig *config) {
    RestartPolicy *policy = MODEL_NEW(RestartPolicy);
    policy->max_restarts = config->max_restarts;
    for (size_t code = 0; code < COUNT_OF(config->no_restart_on); code++)
        if (config->no_restart_on[code])
            numbers_add(&policy->final_codes, (int)code);
    return policy;
}

static bool restarts_are_used_up(const RestartPolicy *policy, const Record *record) {
    return record->restarts >= OR_EMPTY(policy)->max_restarts;
}

bool restart_is_declined_by(const RestartPolicy *policy, int exit_code) {
    return numbers_contain(&OR_EMPTY(policy)->final_codes, exit_code);
}

bool restart_is_allowed(const RestartPolicy *policy, const Record *record, int exit_code, bool is_warned) {
    return !restarts_are_used_up(policy, record) && !restart_is_declined_by(policy, exit_code) && !is_warned;
}

bool restart_follows_loss(const RestartPolicy *policy, const Record *record) {
    return restart_is_allowed(policy, record, EXIT_SUPERVISOR, false);
}

bool restart_is_blocked(const Record *record) {
    return record->survivors.count > 0;
}
