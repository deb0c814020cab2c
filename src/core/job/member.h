/* One node's part in a job: it carries out the leader's orders, and acts alone when it has no leader. */
#pragma once

#include "core/job/config.h"
#include "core/job/step.h"

typedef struct Member Member;

/* `instance` tells this agent from every other. */
Member *member_new(const JobConfig *config, int64_t instance, Nanos now);
void member_free(Member *member);
void member_step(Member *member, Moment at, const JobEvent *event, JobActions *actions);

/* Past this its ranks must stand still, since another attempt may begin. It is a Moment's `now` and
 * `left_out` together, or NEVER. Obey it before the step's actions. */
Nanos member_deadline(const Member *member);

/* For a node that calls this one. `leader` is where this one's leader is, or NULL. */
Message member_refer(const Member *member, const Seat *leader);

/* That of its last leader, or NULL. */
RestartPolicy *member_restart_policy(const Member *member);
