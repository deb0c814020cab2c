/* Lets nodes in or refuses them, and learns from those that have been in the job before. */
#include <string.h>

#include "core/job/leader_state.h"

#define MAX_HOST_LENGTH 255
#define MAX_SPARES 1024
#define UNKNOWN_INSTANCE 0
/* A node pulses at the rate of its own options, which need not be the leader's. */
#define FEWEST_PULSES_MISSED 4
/* What a dead node had queued behind a broken link arrives within this, once the link is mended. */
#define BACKLOG_TIME (500 * MILLISECOND)

/* A newcomer is a duplicate, and no replacement, once the holder of its rank has proved to be alive. */
void admit_check_rival(Leader *leader, Node *holder) {
    if (!holder->rival_peer || holder->leaving)
        return;
    if (!holder->refuse_rival_at)
        holder->refuse_rival_at = leader->now + BACKLOG_TIME;
    else if (leader->now >= holder->refuse_rival_at)
        leader_turn_away_rival(leader, holder);
}

/* Whether the job could have too many ranks to start again, were it to grow by this node. */
static bool would_overfill(const Leader *leader, const HelloMessage *hello) {
    if (leader->lineup.node_count == 0 ||
        (int64_t)leader->config->max_nodes * MAX_WORKERS_PER_NODE <= MAX_RANKS)
        return false;
    int64_t ranks = hello->workers;
    for (size_t i = 0; i < leader->roster.count; i++)
        ranks += leader->roster.nodes[i]->workers;
    return ranks > MAX_RANKS && leader->roster.available < leader->config->max_nodes;
}

/* Returns why the node cannot be in this job, or NULL. */
static char *find_objection(const Leader *leader, const HelloMessage *hello) {
    const JobConfig *config = leader->config;
    int rank = hello->node_rank;
    if (!job_has_id(config, hello->run_id))
        return xformat("another job is using that port: its id is '%s', and this one's is '%.200s'. Choose "
                       "another port, or give the same --rdzv-id",
                       config->run_id, hello->run_id);
    if (hello->min_nodes != config->min_nodes || hello->max_nodes != config->max_nodes)
        return xformat("the job on that port has --nnodes %d:%d. All its nodes must say the same; if it is "
                       "another job, choose another port",
                       config->min_nodes, config->max_nodes);
    if (would_overfill(leader, hello))
        return xformat("with this node the job would have more than %d ranks", MAX_RANKS);
    if (!roster_is_fixed(&leader->roster))
        return leader->roster.count < (size_t)config->max_nodes + MAX_SPARES
                   ? NULL
                   : xformat("the job already has %d spare nodes", MAX_SPARES);
    if (rank < 0 || rank >= config->max_nodes)
        return xformat("the job on that port needs a --node-rank from 0 to %d on each node",
                       config->max_nodes - 1);
    const Node *holder = leader->roster.by_rank[rank];
    return holder && (holder->peer == PEER_LOCAL || holder->refuse_rival_at)
               ? roster_describe_duplicate(holder)
               : NULL;
}

/* Whether another node already waits for this one's rank, whose holder has been silent since. Both may be
 * dead. */
static bool is_rank_in_dispute(const Leader *leader, const HelloMessage *hello) {
    if (!roster_is_fixed(&leader->roster))
        return false;
    const Node *holder = leader->roster.by_rank[hello->node_rank];
    return holder && holder->rival_peer;
}

/* A node may give a link up before the leader does, and what it sent there may come late. Returns whether
 * this link is its latest. */
static bool supersede_link(Leader *leader, int peer, const HelloMessage *hello) {
    Node *twin =
        roster_find_instance(&leader->roster, hello->instance, hello->again ? PEER_LOCAL + 1 : peer + 1);
    if (!twin)
        return true;
    bool is_latest = twin->peer < peer;
    actions_drop(leader->actions, is_latest ? twin->peer : peer);
    if (is_latest)
        leader_lose_node(leader, twin, "it lost its link to the leader", 0);
    return is_latest;
}

static void forget_older_history(Leader *leader) {
    leader->accounted = 0;
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        node->accounted = false;
        if (!roster_is_fixed(&leader->roster))
            node->node_rank = -1;
    }
}

/* For a leader that has come back. The node that has seen the most is believed. */
static void inherit_job(Leader *leader, Node *node, const NodeHistory *history) {
    int attempt = history->attempt;
    leader->longest_reach = MAX(leader->longest_reach, history->reach);
    leader->former_leaders_grace = MAX(leader->former_leaders_grace, history->leaders_grace);
    int restarts = history->report->restarts;
    if (restarts > leader->record.restarts ||
        (restarts == leader->record.restarts && attempt > leader->attempt))
        record_adopt(&leader->record, history->report);
    if (attempt > leader->attempt) {
        forget_older_history(leader);
        leader->attempt = attempt;
        leader->former_node_count = history->node_count;
    }
    /* After an order to stop, the lost leader may have started other nodes that this one knows nothing of. */
    node->accounted = attempt == leader->attempt && (history->orphaned || roster_is_fixed(&leader->roster));
    leader->accounted += node->accounted;
}

static void learn_history(Leader *leader, Node *node, const NodeHistory *history) {
    node->blames = history->blames;
    node->tried = !history->on_trial;
    if (leader->lineup.node_count == 0)
        inherit_job(leader, node, history);
    else if (history->orphaned)
        node_blame(node, DUE_TO_NODE);
    if (history->attempt == leader->attempt && !roster_is_fixed(&leader->roster))
        node->node_rank = history->node_rank;
}

static Node *add_node(Leader *leader, int peer, bool is_unproven, const HelloMessage *hello) {
    Nanos timeout = leader->config->node_timeout;
    Node node = {
        .peer = peer,
        .host = text_new_sized(hello->host, strnlen(hello->host, MAX_HOST_LENGTH)),
        .instance = hello->instance,
        .workers = hello->workers,
        .timeout = timeout ? MAX(timeout, FEWEST_PULSES_MISSED * hello->pulse_gap) : 0,
        .stop_time = job_calm_gap(leader->config) + hello->pulse_gap + hello->grace,
        .node_rank = roster_is_fixed(&leader->roster) ? hello->node_rank : -1,
        .unproven = is_unproven,
        .has_check = hello->has_check,
        .tried = peer == PEER_LOCAL,
        .last_heard = leader->now,
        .asked = hello->asked,
        .last_stop = hello->last_stop,
        .seat = seat_copy(&hello->seat),
    };
    value_assign(&NameList_type, &node.faults, &hello->faults);
    return roster_add(&leader->roster, &node);
}

/* A node that is taking leave may have come to a job that was run again, and a new node to an heir that is.
 */
static bool is_of_another_run(const Leader *leader, int peer, const HelloMessage *hello) {
    return peer != PEER_LOCAL &&
           (hello->ballot ? hello->signal && !leader->mandate.quorum.charter : mandate_takes_leave(leader));
}

void admit_node(Leader *leader, const MessageEvent *received) {
    int peer = received->peer;
    const HelloMessage *hello = &received->message->hello;
    if (!supersede_link(leader, peer, hello))
        return;
    AUTO_FREE char *objection = find_objection(leader, hello);
    if (objection) {
        bool is_other_job = !job_is_named(leader->config, hello->run_id, hello->min_nodes, hello->max_nodes);
        leader_refuse(leader, peer, (RefuseMessage){text_new(objection), EXIT_SUPERVISOR, is_other_job});
        return;
    }
    if (is_rank_in_dispute(leader, hello) || mandate_is_outdated_by(leader, hello->ballot) ||
        is_of_another_run(leader, peer, hello)) {
        actions_drop(leader->actions, peer); /* it calls again */
        return;
    }
    Node *node = add_node(leader, peer, received->is_unproven, hello);
    keep_note_stashes(leader, node, hello->has_stashes);
    node->is_direct = hello->calls_from == received->origin_port;
    if (hello->signal)
        roster_mark_leaving(&leader->roster, node, hello->signal);
    trust_review(leader, node);
    if (!roster_find(&leader->roster, peer))
        return;
    leader->has_newcomers = true;
    leader->longest_reach = MAX(leader->longest_reach, node->timeout + node->stop_time);
    /* A node comes back only once its tree is empty. */
    fence_lift(leader, node->instance);
    mandate_admit(leader, node, hello);
    if (hello->history)
        learn_history(leader, node, hello->history);
    else if (leader->lineup.node_count == 0 && hello->reach.known)
        fence_raise(leader, UNKNOWN_INSTANCE, hello->reach.value);

    WelcomeMessage welcome = {
        .reach = leader->longest_reach,
        .restarts = model_ref(leader->restart_policy),
        .node_timeout = node->timeout,
        .pulse_gap = job_pulse_gap(leader->config),
        .calm_gap = job_calm_gap(leader->config),
        .grace = leader->config->grace,
        .limits = job_describe_limits(leader->config),
        .under_way = leader->attempt >= 0,
        .instance = leader->mandate.quorum.instance,
        .is_direct = node->is_direct,
        .enrolment = mandate_enrol(leader, node),
        .licence = mandate_license(leader, node->asked, node->timeout),
    };
    actions_send(leader->actions, peer, (Message){MESSAGE_WELCOME, .welcome = welcome});
    mandate_follow_welcome(leader, node);
    checks_admit(leader, node);
    if (!node->contender && leader->roster.available > leader->config->max_nodes)
        attempt_leave_out(leader, node);
}
