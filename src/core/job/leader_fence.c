/* Keeps an attempt from starting while processes of an earlier one may still run on a node that has lost its
 * link. */
#include "core/job/leader_state.h"

#define FENCE_MARGIN (1 * SECOND)

void fence_lift(Leader *leader, int64_t instance) {
    for (size_t i = leader->fence_count; i-- > 0;)
        if (leader->fences[i].instance == instance || leader->fences[i].until < leader->now)
            leader->fences[i] = leader->fences[--leader->fence_count];
}

void fence_raise(Leader *leader, int64_t instance, Nanos time) {
    Nanos until = leader->now + time + FENCE_MARGIN;
    for (size_t i = 0; i < leader->fence_count; i++) {
        if (leader->fences[i].instance == instance) {
            leader->fences[i].until = MAX(leader->fences[i].until, until);
            return;
        }
    }
    leader->fences = xgrow(leader->fences, &leader->fence_capacity, leader->fence_count + 1, sizeof(Fence));
    leader->fences[leader->fence_count++] = (Fence){.instance = instance, .until = until};
}

Nanos fence_end(const Leader *leader) {
    Nanos until = 0;
    for (size_t i = 0; i < leader->fence_count; i++)
        until = MAX(until, leader->fences[i].until);
    if (leader->mandate.quorum.charter)
        return MAX(until, leader->now + mandate_wait(leader) + FENCE_MARGIN);
    if (leader->lineup.node_count > 0 || leader->former_node_count == 0)
        return until;
    /* The lost leader's own ranks get its grace, and a node that is not back may still have its lease. */
    bool all_are_back = leader->accounted >= leader->former_node_count - 1;
    Nanos wait = MAX(leader->former_leaders_grace, all_are_back ? 0 : leader->longest_reach);
    return MAX(until, leader->gathering_since + wait + FENCE_MARGIN);
}

void fence_hear_hold(Leader *leader, int peer, bool is_unproven, const HoldMessage *hold) {
    if (!job_has_id(leader->config, hold->run_id) || (is_unproven && leader->needs_proof) ||
        mandate_is_outdated_by(leader, hold->ballot)) {
        actions_drop(leader->actions, peer);
        return;
    }
    if (hold->stop_time.known)
        fence_raise(leader, hold->instance, hold->stop_time.value);
    mandate_hear_echo(leader, mandate_take_ballot(leader, hold->instance, is_unproven, hold->ballot),
                      hold->echo);
    mandate_check(leader);
    HoldingMessage holding = {.licence = mandate_license(leader, hold->asked, 0),
                              .attempt = leader->lineup.node_count > 0 ? leader->launched : -1,
                              .running = leader->phase == PHASE_RUNNING};
    if (leader->phase == PHASE_STOPPING)
        holding.sequel = leader->ending.sequel;
    actions_send(leader->actions, peer, (Message){MESSAGE_HOLDING, .holding = holding});
}
