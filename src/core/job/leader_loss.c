/* Nodes that go, or are sent away. */
#include <signal.h>

#include "base/signal_name.h"
#include "core/job/leader_state.h"
#include "core/job/lost_node.h"
#include "core/job/restart.h"

void attempt_mark_finished(Leader *leader, Node *node) {
    leader->unfinished -= !node->finished;
    leader->limited -= node->limited;
    node->finished = true;
    node->limited = false;
}

void attempt_mark_stopped(Leader *leader, Node *node) {
    leader->unstopped -= !node->stopped;
    node->stopped = true;
}

static void take_from_attempt(Leader *leader, Node *node, const char *reason) {
    bool was_needed = !node->finished;
    leader->ending.owes_word |= node->finished && !node->stopped && !node->leaving;
    attempt_mark_finished(leader, node);
    attempt_mark_stopped(leader, node);
    inquiry_excuse(leader, node);
    survey_excuse(leader, node);
    node->in_attempt = false;
    leader->present--;
    leader->leaving -= node->leaving;
    if (leader->phase != PHASE_RUNNING || !was_needed)
        return;
    bool was_killed = !node->leaving || node->signal == SIGKILL;
    leader->lost_a_tried_node |= node->tried;
    LIST_ADD(leader->lost_nodes, lost_node_describe(node, reason, was_killed ? node->memory : NULL));
    inquiry_begin(leader, LOOK_NODE_LOST);
}

void leader_lose_node(Leader *leader, Node *node, const char *reason, Nanos fence) {
    if (node->in_attempt && !node->stopped && fence > 0)
        fence_raise(leader, node->instance, fence);
    if (node->in_attempt)
        take_from_attempt(leader, node, reason);
    leader->accounted -= node->accounted;
    leader->checks.owed -= node->owes_check;
    mandate_lose_node(leader, node, false);
    keep_forget_suppliers(leader);
    roster_remove(&leader->roster, node);
}

/* The job may go on with no restart left, as when it was just about to grow. */
static Nanos time_to_stop_alone(const Leader *leader, const Node *node) {
    bool expects_end = node->tried && !restart_follows_loss(leader->restart_policy, &leader->record);
    return node->stop_time + (expects_end ? node->last_stop : 0);
}

/* No rank waits for a silent node that has finished, and should it wake, it finds on its link how the job
 * ended. But its vote may be needed, and then the other ranks stand still through no fault of theirs. Returns
 * false once that has gone on for too long. */
static bool bear_with_finished(Leader *leader, Node *node) {
    Mandate *mandate = &leader->mandate;
    inquiry_excuse(leader, node);
    if (mandate_is_held(leader))
        return true;
    pace_hold(&leader->pace, leader->now);
    if (mandate->lapse_told_in != mandate->quorum.tallies[POLL_ECHO].round)
        leader_note(leader,
                    "nodes that had finished are silent, and could start the job again without this one; "
                    "holding the other ranks still until they answer");
    mandate->lapse_told_in = mandate->quorum.tallies[POLL_ECHO].round;
    Nanos patience = leader->config->join_timeout;
    if (!patience || leader->now - node->last_heard < node->timeout + patience)
        return true;
    node->finished = false;
    leader->unfinished++;
    return false;
}

void leader_lose_silent_nodes(Leader *leader) {
    for (size_t i = leader->roster.count; i-- > 0;) {
        Node *node = leader->roster.nodes[i];
        if (node->peer == PEER_LOCAL || !node->timeout || leader->now - node->last_heard < node->timeout)
            continue;
        if (node->in_attempt && node->finished && leader->phase == PHASE_RUNNING &&
            bear_with_finished(leader, node))
            continue;
        MODEL_REPLACE(node->memory, NULL); /* a node that is killed for its memory closes its link */
        AUTO_FREE char *reason = xformat("silent for %s", duration_format(node->timeout).text);
        actions_drop(leader->actions, node->peer);
        /* Its lease was renewed no later than we last heard it, so it has run out. */
        leader_lose_node(leader, node, reason, time_to_stop_alone(leader, node));
    }
}

/* A reset may have reached this end alone, and then the node runs on for as long as its licence lasts. */
void leader_lose_link(Leader *leader, const LinkClosedEvent *closed) {
    Node *node = roster_find(&leader->roster, closed->peer);
    if (!node)
        return;
    AUTO_FREE char *reason = !node->leaving ? xstrdup(closed->reason)
                             : node->signal == SIGKILL
                                 ? xstrdup("heeler was killed there")
                                 : xformat("told to stop by %s", signal_name(node->signal).text);
    Departure departure =
        closed->departure == DEPARTURE_DIED && !node->is_direct ? DEPARTURE_UNKNOWN : closed->departure;
    Nanos licensed_for =
        departure == DEPARTURE_UNKNOWN ? MAX(node->last_heard + node->timeout - leader->now, 0) : 0;
    mandate_lose_node(leader, node, departure >= DEPARTURE_DIED);
    leader_lose_node(leader, node, reason,
                     departure >= DEPARTURE_DIED ? node->stop_time
                                                 : licensed_for + time_to_stop_alone(leader, node));
}

void leader_turn_away(Leader *leader, Node *node, const char *reason, int exit_code) {
    leader_refuse(leader, node->peer, (RefuseMessage){.reason = text_new(reason), .exit_code = exit_code});
    leader_lose_node(leader, node, reason, 0);
}

void leader_turn_away_rival(Leader *leader, const Node *holder) {
    AUTO_FREE char *reason = roster_describe_duplicate(holder);
    leader_turn_away(leader, roster_find(&leader->roster, holder->rival_peer), reason, EXIT_SUPERVISOR);
}
