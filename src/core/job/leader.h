/* The one place where a job's decisions are made: who takes part, when to look, stop, restart and end. */
#pragma once

#include "core/job/config.h"
#include "core/job/step.h"

typedef struct Leader Leader;

Leader *leader_new(const JobConfig *config, Nanos now);
void leader_free(Leader *leader);

/* For a job whose leader can be succeeded, before the first step. `reign` differs with each call. `policy` is
 * that of the node's last leader, or NULL. */
void leader_take_seat(Leader *leader, int64_t instance, int64_t reign, bool is_at_endpoint,
                      RestartPolicy *policy);

void leader_step(Leader *leader, Moment at, const JobEvent *event, JobActions *actions);

/* The moment at which it needs a tick, beside the regular ones; NEVER if there is none. */
Nanos leader_next_due(const Leader *leader);

TimeSpent *leader_describe_time(const Leader *leader);
