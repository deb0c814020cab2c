/* A node that comes late is on trial until it has shown that it can run the job. If the attempt fails before
 * then, and the job can go on without it, it is sent away and no restart is used. */
#include "core/job/leader_state.h"
#include "core/job/restart.h"

/* For a program that has never shown a step. */
#define TRIAL_WITHOUT_STEPS (1 * MINUTE)
/* A broken node that is started again and again must not keep the job from working. */
#define GROWTH_BACKOFF (5 * SECOND)
#define MAX_BACKOFF_DOUBLINGS 9

void trial_begin_attempt(Leader *leader, bool is_first) {
    leader->attempt_began = leader->now;
    leader->lost_a_tried_node = false;
    for (size_t i = 0; is_first && i < leader->roster.count; i++)
        leader->roster.nodes[i]->tried |= leader->roster.nodes[i]->in_attempt;
}

void trial_hear_sample(Leader *leader, Node *node, const Sample *sample) {
    const Pace *pace = &leader->pace;
    leader->has_ever_stepped |= pace->stepped;
    node->tried |= sample->steps > 0 || (pace->stepped && !pace->steps) ||
                   (!leader->has_ever_stepped && leader->now - leader->attempt_began >= TRIAL_WITHOUT_STEPS);
}

static bool can_spare(const Leader *leader, int count) {
    return leader->roster.available - count >= roster_nodes_needed(&leader->roster) && !leader->warning;
}

static void go_on_without(Leader *leader) {
    leader->failed_trials++;
    int doublings = MIN(leader->failed_trials, MAX_BACKOFF_DOUBLINGS);
    leader->no_growth_before = leader->now + GROWTH_BACKOFF * ((1 << doublings) - 2);
    attempt_stop(leader, WAY_KILL, JOB_NONE, 0);
}

static void dismiss(Leader *leader, Node *node, int exit_code) {
    node->dismissal = exit_code;
    leader_note(leader, "going on without node %d (%s); this uses no restart", node->node_rank, node->host);
}

bool trial_dismiss_unable(Leader *leader, Node *node, int exit_code) {
    if (node->peer == PEER_LOCAL || !can_spare(leader, 1))
        return false;
    dismiss(leader, node, exit_code);
    go_on_without(leader);
    return true;
}

static bool is_on_trial(const Node *node) {
    return node->in_attempt && !node->tried;
}

bool trial_dismiss_newcomers(Leader *leader, int exit_code) {
    int count = 0;
    for (size_t i = 0; i < leader->roster.count; i++)
        count += is_on_trial(leader->roster.nodes[i]);
    if (count == 0 || !can_spare(leader, count))
        return false;
    for (size_t i = 0; i < leader->roster.count; i++)
        if (is_on_trial(leader->roster.nodes[i]))
            dismiss(leader, leader->roster.nodes[i], exit_code);
    go_on_without(leader);
    return true;
}

static bool holds_culprit(const Node *node, const Incident *incident) {
    FOR_EACH (culprit, incident->culprits)
        if (node_holds(node, culprit->rank))
            return true;
    return false;
}

/* Those on trial that the verdict blames. Failing that, all on trial, if the verdict is in doubt or would end
 * the job: a change of size can break a rank on any node. */
static int find_suspects(const Leader *leader, const Incident *incident, bool is_fatal, Node **suspects) {
    const Roster *roster = &leader->roster;
    bool is_in_doubt = incident->confidence == CONFIDENCE_UNSURE;
    int count = 0;
    for (size_t i = 0; i < roster->count && !is_in_doubt; i++)
        if (is_on_trial(roster->nodes[i]) && holds_culprit(roster->nodes[i], incident))
            suspects[count++] = roster->nodes[i];
    if (count > 0 || !(is_in_doubt || is_fatal))
        return count;
    for (size_t i = 0; i < roster->count; i++)
        if (is_on_trial(roster->nodes[i]))
            suspects[count++] = roster->nodes[i];
    return count;
}

bool trial_absorb_failure(Leader *leader, Incident *incident, int exit_code, bool is_fatal) {
    bool is_loss = leader->lost_nodes.count > 0;
    AUTO_FREE Node **suspects = xcalloc(leader->roster.count, sizeof(Node *));
    bool is_meant_to_end = restart_is_declined_by(leader->restart_policy, exit_code);
    int count = is_loss ? 0 : find_suspects(leader, incident, is_fatal && !is_meant_to_end, suspects);
    /* Restarts are there for lost nodes, so a loss is let off only when none is left. */
    bool is_trials_doing = is_loss ? is_fatal && !leader->lost_a_tried_node : count > 0;
    if (!is_trials_doing || !can_spare(leader, count))
        return false;
    leader_report_only(leader, incident);
    if (is_loss)
        leader_note(leader, "going on without the node that had just joined; this uses no restart");
    for (int i = 0; i < count; i++)
        dismiss(leader, suspects[i], exit_code);
    go_on_without(leader);
    return true;
}

void trial_send_away(Leader *leader) {
    for (size_t i = leader->roster.count; i-- > 0;) {
        Node *node = leader->roster.nodes[i];
        if (!node->dismissal)
            continue;
        /* The link is left open for its farewell, after which no quorum needs its vote. */
        RefuseMessage refusal = {text_new("the job failed with this node in it, and goes on without it"),
                                 node->dismissal, false};
        actions_send(leader->actions, node->peer, (Message){MESSAGE_REFUSE, .refuse = refusal});
        roster_mark_leaving(&leader->roster, node, node->signal);
        node->dismissal = 0;
    }
}
