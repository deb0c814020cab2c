/* The ways out of a running attempt: to stopping, to gathering and to the end. */
#include <assert.h>

#include "core/job/leader_state.h"

#define FIRST_WAITING_NOTE (3 * SECOND)

void attempt_stop(Leader *leader, StopWay way, JobOutcome outcome, int exit_code) {
    assert(leader->phase == PHASE_RUNNING || (leader->phase == PHASE_STOPPING && way == WAY_TOGETHER));
    bool is_for_incident = leader->phase == PHASE_RUNNING && leader->ending.has_incident;
    inquiry_abandon(leader);
    survey_abandon(leader, "its ranks failed or were stopped before the profile was over");
    leader->phase = PHASE_STOPPING;
    record_stop_attempt(&leader->record, outcome);
    leader->ending.sequel = (Sequel){outcome, exit_code};
    leader_send_stop(leader, way, is_for_incident);
}

void leader_begin_gathering(Leader *leader, Nanos delay) {
    leader->phase = PHASE_GATHERING;
    leader->gathering_since = leader->now;
    leader->checks.is_ordered = false;
    leader->next_waiting_note = leader->now + FIRST_WAITING_NOTE;
    leader->not_before = leader->now + delay;
    leader->enough_since = leader->due = NEVER;
}

void leader_end(Leader *leader, JobOutcome outcome, int exit_code, bool show) {
    assert(leader->phase == PHASE_GATHERING || (leader->phase == PHASE_STOPPING && leader->unstopped == 0));
    leader->phase = PHASE_ENDED;
    for (size_t i = 0; i < leader->roster.count;) {
        const Node *node = leader->roster.nodes[i];
        if (node->contender)
            leader_turn_away_rival(leader, leader->roster.by_rank[node->node_rank]);
        else
            i++;
    }
    faults_note_unfired(leader);
    keep_end_job(leader, outcome);
    leader_publish(leader, outcome, exit_code, show);
}
