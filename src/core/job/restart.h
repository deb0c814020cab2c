/* Whether another attempt follows a failure. The leader asks, and so does a member that has lost it. */
#pragma once

#include "core/job/config.h"
#include "core/job/record.h"

/* The leader's own goes for the whole job. A member that has not been told it has NULL, which allows none. */
RestartPolicy *restart_policy_new(const JobConfig *config);

/* `is_warned` once the time limit has been announced. */
bool restart_is_allowed(const RestartPolicy *policy, const Record *record, int exit_code, bool is_warned);

/* The same for the loss of a node, before any warning. */
bool restart_follows_loss(const RestartPolicy *policy, const Record *record);

/* One of the reasons why it may not be. */
bool restart_is_declined_by(const RestartPolicy *policy, int exit_code);

/* Known only once the attempt has stopped: no other starts beside processes that will not end. */
bool restart_is_blocked(const Record *record);
