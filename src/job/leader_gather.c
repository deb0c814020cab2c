/* Lets nodes in, and decides when an attempt can start or should make room for more. */
#include "base/alloc.h"
#include "base/duration.h"
#include "base/exit_code.h"
#include "base/text.h"
#include "job/leader_state.h"

#define FIRST_WAITING_NOTE (3 * SECOND)
#define FENCE_MARGIN (1 * SECOND)
#define GROWTH_LAST_CALL (5 * SECOND)
#define MAX_HOST_LENGTH 255
#define MAX_SPARES 1024

void gather_begin(Leader *leader, Nanos delay) {
    Nanos now = leader->event->now;
    leader->phase = PHASE_GATHERING;
    leader->gathering_since = now;
    leader->next_waiting_note = now + FIRST_WAITING_NOTE;
    leader->not_before = now + delay;
    leader->enough_since = leader->due = NEVER;
}

void gather_fence(Leader *leader, const Node *node, Nanos until) {
    leader->fences = xgrow(leader->fences, &leader->fence_capacity, leader->fence_count + 1, sizeof(Fence));
    leader->fences[leader->fence_count++] =
        (Fence){.instance = node->instance, .until = until + FENCE_MARGIN};
}

static void refuse(Leader *leader, int peer, const char *reason) {
    json_t *message = message_new("refuse");
    json_set_text(message, "reason", reason);
    actions_send(leader->actions, &peer, 1, message);
    actions_add(leader->actions, ACTION_DROP, peer, NULL);
}

static char *describe_duplicate(const Node *holder) {
    return xformat("node rank %d is a duplicate: %s already has it. Give each node its own --node-rank",
                   holder->node_rank, holder->host);
}

void gather_refuse_rival(Leader *leader, Node *holder) {
    AUTO_FREE char *reason = describe_duplicate(holder);
    refuse(leader, holder->rival_peer, reason);
    roster_remove(&leader->roster, roster_find(&leader->roster, holder->rival_peer));
}

/* Returns why the node cannot be in this job, or NULL. */
static char *find_objection(const Leader *leader, const json_t *hello) {
    const JobConfig *config = leader->config;
    const char *run_id = json_get_text(hello, "run_id", "");
    json_auto_t *own_id = json_text(config->run_id);
    int64_t rank = json_get_integer(hello, "node_rank", -1);
    if (!text_equal(run_id, json_string_value(own_id)))
        return xformat("another job is using that port: its id is '%s', and this one's is '%.200s'. Choose "
                       "another port, or give the same --rdzv-id",
                       config->run_id, run_id);
    if (json_get_integer(hello, "min_nodes", 0) != config->min_nodes ||
        json_get_integer(hello, "max_nodes", 0) != config->max_nodes)
        return xformat("the job on that port has --nnodes %d:%d. All its nodes must say the same; if it is "
                       "another job, choose another port",
                       config->min_nodes, config->max_nodes);
    if (!roster_is_fixed(&leader->roster))
        return leader->roster.count < (size_t)config->max_nodes + MAX_SPARES
                   ? NULL
                   : xformat("the job already has %d spare nodes", MAX_SPARES);
    if (rank < 0 || rank >= config->max_nodes)
        return xformat("the job on that port needs a --node-rank from 0 to %d on each node",
                       config->max_nodes - 1);
    const Node *holder = leader->roster.by_rank[rank];
    return holder && (holder->peer == PEER_LOCAL || holder->rival_peer) ? describe_duplicate(holder) : NULL;
}

/* A node comes back only once its tree is empty. */
static void lift_fence(Leader *leader, int64_t instance) {
    for (size_t i = leader->fence_count; i-- > 0;)
        if (leader->fences[i].instance == instance)
            leader->fences[i] = leader->fences[--leader->fence_count];
}

/* A leader that has come back knows of the job's past only from those who rejoin. */
static void learn_history(Leader *leader, Node *node, const json_t *history) {
    if (!history || leader->lineup.node_count > 0)
        return;
    int attempt = (int)message_integer(history, "attempt", 0, INT32_MAX - 2);
    if (attempt > leader->attempt) {
        leader->attempt = attempt;
        leader->former_node_count = (int)message_integer(history, "node_count", 1, MAX_NODES);
        leader->rejoined = 0;
        record_adopt(&leader->record, json_object_get(history, "report"));
    }
    leader->rejoined += attempt == leader->attempt;
    if (!roster_is_fixed(&leader->roster))
        node->node_rank = (int)message_integer(history, "node_rank", -1, MAX_NODES);
}

void gather_admit(Leader *leader, const json_t *hello) {
    AUTO_FREE char *objection = find_objection(leader, hello);
    if (objection) {
        refuse(leader, leader->event->peer, objection);
        return;
    }
    Node *node = roster_add(
        &leader->roster,
        &(Node){
            .peer = leader->event->peer,
            .host = xstrndup(json_get_text(hello, "host", "?"), MAX_HOST_LENGTH),
            .instance = json_get_integer(hello, "instance", 0),
            .workers = (int)message_integer(hello, "workers", 1, MAX_WORKERS_PER_NODE),
            .grace = message_integer(hello, "grace", 0, HOUR),
            .node_rank = roster_is_fixed(&leader->roster) ? (int)json_get_integer(hello, "node_rank", 0) : -1,
            .last_heard = leader->event->now,
        });
    lift_fence(leader, node->instance);
    learn_history(leader, node, json_object_get(hello, "history"));

    json_t *welcome = message_new("welcome");
    json_set_integer(welcome, "node_timeout", leader->config->node_timeout);
    json_set_integer(welcome, "pulse_gap", job_pulse_gap(leader->config));
    json_set_flag(welcome, "spare", !node->contender && leader->roster.available > leader->config->max_nodes);
    leader_send(leader, node, welcome);
}

static void wait_for_nodes(Leader *leader) {
    Nanos waited = leader->event->now - leader->gathering_since;
    bool timed_out = leader->config->join_timeout && waited >= leader->config->join_timeout;
    leader->enough_since = NEVER;
    if (!timed_out && leader->event->now < leader->next_waiting_note)
        return;
    AUTO_BUFFER Buffer missing = {0};
    roster_describe_missing(&leader->roster, &missing);
    leader->next_waiting_note = leader->event->now + 2 * waited;
    if (!timed_out) {
        leader_note(leader, "waiting for %s", missing.data);
        return;
    }
    leader_note(leader,
                "gave up after %s of waiting for %s. Check that they were started, with the same address and "
                "port, and that no firewall is between",
                duration_format(waited).text, missing.data);
    leader_end(leader, "failed", EXIT_SUPERVISOR, NULL);
}

static Nanos earliest_start(const Leader *leader) {
    const JobConfig *config = leader->config;
    Nanos start = leader->not_before;
    for (size_t i = 0; i < leader->fence_count; i++)
        start = MAX(start, leader->fences[i].until);
    /* A node of the lost leader that has not come back may be cut off, and running until its lease ends. */
    if (leader->lineup.node_count == 0 && leader->rejoined < leader->former_node_count - 1)
        start = MAX(start, leader->gathering_since + config->node_timeout + config->grace + FENCE_MARGIN);
    /* After a failure there is no last call: a node that comes late costs no restart. */
    if (leader->lineup.node_count == 0 && leader->roster.available < config->max_nodes)
        start = MAX(start, leader->enough_since + config->last_call);
    return start;
}

static void start_when_ready(Leader *leader) {
    const Node *own = roster_find(&leader->roster, PEER_LOCAL);
    leader->due = NEVER;
    if (!own || own->leaving)
        return;
    if (leader->roster.available < roster_nodes_needed(&leader->roster)) {
        wait_for_nodes(leader);
        return;
    }
    bool just_enough = leader->enough_since == NEVER;
    leader->enough_since = MIN(leader->enough_since, leader->event->now);
    leader->due = earliest_start(leader);
    if (leader->event->now >= leader->due) {
        leader->fence_count = 0;
        leader->enough_since = NEVER;
        attempt_start(leader);
    } else if (just_enough && leader->fence_count && leader->due - leader->event->now > FIRST_WAITING_NOTE) {
        leader_note(leader, "waiting %s, until the lost node must have ended its ranks",
                    duration_format(leader->due - leader->event->now).text);
    }
}

static void grow_when_ready(Leader *leader) {
    int size = MIN(leader->roster.available, leader->config->max_nodes);
    bool troubled = leader->leaving || leader->inquiry.look >= LOOK_HANG;
    if (size <= leader->lineup.node_count || troubled || leader->unfinished < leader->lineup.node_count) {
        leader->enough_since = NEVER;
        return;
    }
    leader->enough_since = MIN(leader->enough_since, leader->event->now);
    Nanos last_call = size < leader->config->max_nodes ? MIN(leader->config->last_call, GROWTH_LAST_CALL) : 0;
    if (leader->event->now < leader->enough_since + last_call)
        return;
    leader_note(leader, "growing from %d to %d nodes; this uses no restart", leader->lineup.node_count, size);
    attempt_stop(leader, "ask", NULL, 0);
}

void gather_check(Leader *leader) {
    if (leader->phase == PHASE_GATHERING)
        start_when_ready(leader);
    else if (leader->phase == PHASE_RUNNING)
        grow_when_ready(leader);
}
