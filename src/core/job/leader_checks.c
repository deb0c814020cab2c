/* Keeps a job from restarting into the same fault: runs --before-restart and then each node's --node-check,
 * and says why a node is left out. A node limits the time of its own commands. */
#include <signal.h>

#include "core/job/leader_state.h"

static void order_check(Leader *leader, Node *node) {
    if (!node->has_check || node->owes_check || node->leaving)
        return;
    node->owes_check = true;
    leader->checks.owed++;
    actions_send(leader->actions, node->peer, (Message){MESSAGE_CHECK, .check = {leader->attempt}});
}

/* One that comes while an attempt runs must pass before that is stopped to make room for it. */
void checks_admit(Leader *leader, Node *node) {
    if (leader->checks.is_ordered)
        order_check(leader, node);
}

/* The leader's own node exits, and the others go on as after any leader's farewell. */
static void send_away(Leader *leader, Node *node, const char *reason) {
    leader_note(leader, "%s takes no part: %s", node->host, reason);
    record_leave_out(&leader->record, node->host, leader->attempt + 1, reason);
    leader_publish(leader, JOB_RUNNING, 0, false);
    if (node->peer != PEER_LOCAL) {
        leader_turn_away(leader, node, reason, EXIT_SUPERVISOR);
    } else if (leader->config->max_nodes == 1) {
        leader_end(leader, JOB_FAILED, EXIT_SUPERVISOR, false);
    } else {
        roster_mark_leaving(&leader->roster, node, SIGTERM);
        RefuseMessage refusal = {.reason = text_new(reason), .exit_code = EXIT_SUPERVISOR};
        actions_send(leader->actions, PEER_LOCAL, (Message){MESSAGE_REFUSE, .refuse = refusal});
    }
}

void checks_hear(Leader *leader, Node *node, const CheckedMessage *checked) {
    if (!node->owes_check)
        return;
    node->owes_check = false;
    leader->checks.owed--;
    if (!checked->problem || node->leaving)
        return;
    AUTO_FREE char *reason = xformat("its --node-check %.200s", checked->problem);
    send_away(leader, node, reason);
}

void checks_hear_prepared(Leader *leader, const char *problem) {
    if (!leader->checks.is_running) /* an earlier leader on this node began it */
        return;
    leader->checks.is_running = false;
    leader->gathering_since = leader->now;
    if (!problem)
        return;
    leader_note(leader, "not starting again, since the --before-restart command %s", problem);
    int exit_code = OR_EMPTY(LIST_LAST(leader->record.incidents))->exit_code.value;
    record_call_off_restart(&leader->record);
    leader_end(leader, JOB_FAILED, exit_code ? exit_code : EXIT_SUPERVISOR, false);
}

/* It goes by the record, so that a leader which has inherited the job runs the command too. */
static void prepare(Leader *leader) {
    Checks *checks = &leader->checks;
    const Incident *last = LIST_LAST(leader->record.incidents);
    if (!leader->config->before_restart || checks->restarts >= leader->record.restarts || !last)
        return;
    checks->restarts = leader->record.restarts;
    checks->is_running = true;
    actions_add(leader->actions, (JobAction){ACTION_PREPARE, .prepare = incident_without_snapshot(last)});
}

static const char *describe_blame(const Node *node) {
    return node->blamed_for == DUE_TO_GPU    ? "its GPU failed"
           : node->blamed_for == DUE_TO_NODE ? "it was lost, or its GPUs' driver failed"
                                             : "its ranks have been to blame for several failures";
}

/* Node 0 leads, so it can give way to a spare only by leaving the job to an heir. A bug in the script would
 * follow rank 0 there, so only a broken node does. */
static bool gives_way_to_heir(Leader *leader) {
    Node *own = roster_find(&leader->roster, PEER_LOCAL);
    if ((own->blamed_for != DUE_TO_GPU && own->blamed_for != DUE_TO_NODE) ||
        leader->roster.available <= leader->lineup.node_count || leader->roster.unproven ||
        !quorum_outlives_leader(&leader->mandate.quorum))
        return false;
    send_away(leader, own, describe_blame(own));
    return true;
}

bool checks_hold_back(Leader *leader) {
    Checks *checks = &leader->checks;
    if (!checks->is_running && !checks->is_ordered && gives_way_to_heir(leader))
        return true;
    /* Without a majority, the job may be running elsewhere. */
    if (!checks->is_running && mandate_has_quorum(leader))
        prepare(leader);
    if (checks->is_running)
        return true;
    if (!checks->is_ordered && mandate_has_quorum(leader)) {
        checks->is_ordered = true;
        for (size_t i = 0; i < leader->roster.count; i++)
            order_check(leader, leader->roster.nodes[i]);
    }
    return checks->owed > 0;
}

void checks_note_lineup(Leader *leader) {
    bool has_news = false;
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        if (node->blamed_for && node->blames >= BLAMES_TO_GIVE_WAY && !node->in_attempt && !node->leaving) {
            leader_note(leader, "%s gives way to a spare, since %s", node->host, describe_blame(node));
            record_leave_out(&leader->record, node->host, leader->attempt, describe_blame(node));
            has_news = true;
        }
        node->blamed_for = DUE_TO_NOTHING;
    }
    if (has_news)
        leader_publish(leader, JOB_RUNNING, 0, false);
}
