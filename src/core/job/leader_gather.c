/* Decides when an attempt can start, or should make room for more. */
#include "core/job/leader_state.h"

#define GROWTH_LAST_CALL (5 * SECOND)

static bool is_time_for_note(Leader *leader) {
    Nanos now = leader->now;
    if (now < leader->next_waiting_note)
        return false;
    leader->next_waiting_note = now + 2 * (now - leader->gathering_since);
    return true;
}

static void wait_for_nodes(Leader *leader) {
    Nanos waited = leader->now - leader->gathering_since;
    bool timed_out = leader->config->join_timeout && waited >= leader->config->join_timeout;
    leader->enough_since = NEVER;
    if (!timed_out && !is_time_for_note(leader))
        return;
    AUTO_BUFFER Buffer missing = {0};
    AUTO_BUFFER Buffer present = {0};
    if (rivals_have_job(leader)) {
        buffer_append_text(&missing, "an answer from the node that has taken over as leader");
        buffer_printf(&present, "at %s, port %d", text_or(leader->mandate.rumour.host, "this host"),
                      leader->mandate.rumour.port);
    } else if (mandate_has_quorum(leader)) {
        roster_describe_missing(&leader->roster, &missing);
        roster_describe_present(&leader->roster, roster_nodes_needed(&leader->roster), &present);
    } else {
        buffer_append_text(
            &missing, "a majority of the last attempt's nodes, since the others may go on without these");
        roster_describe_present(&leader->roster, leader->mandate.quorum.charter->voters, &present);
    }
    if (!timed_out) {
        leader_note(leader, "waiting for %s (%s)", missing.data, present.data);
        return;
    }
    leader_note(leader, "gave up after %s of waiting for %s (%s). %s", duration_format(waited).text,
                missing.data, present.data,
                leader->attempt >= 0
                    ? "Nothing took the place of what was lost"
                    : "Check that they were started, with the same address, port and token, and "
                      "that no firewall is between");
    leader_end(leader, JOB_FAILED, EXIT_SUPERVISOR, false);
}

/* After a failure there is no last call: a node that comes late costs no restart. */
static Nanos last_call_until(const Leader *leader) {
    bool has_room = leader->lineup.node_count == 0 && leader->roster.available < leader->config->max_nodes;
    const Quorum *quorum = &leader->mandate.quorum;
    bool is_heir = quorum->charter && !quorum_stands_in(quorum);
    bool is_as_before =
        is_heir || (leader->former_node_count > 0 && leader->roster.available >= leader->former_node_count);
    return has_room && !is_as_before ? leader->enough_since + leader->config->last_call : 0;
}

static void explain_delay(Leader *leader, Nanos fence, Nanos last_call, Nanos proof) {
    Nanos now = leader->now;
    if (MAX(proof, MAX(fence, last_call)) < now + SECOND || !is_time_for_note(leader))
        return;
    if (proof > MAX(fence, last_call)) {
        leader_note(
            leader,
            "waiting %s more, since not every node has proved the secret in ~/.heeler/token; with the same "
            "HEELER_TOKEN on every node there is no wait",
            duration_format(proof - now).text);
        return;
    }
    if (fence > last_call) {
        leader_note(leader, "waiting %s more, until a lost node must have ended its ranks",
                    duration_format(fence - now).text);
        return;
    }
    AUTO_BUFFER Buffer present = {0};
    roster_describe_present(&leader->roster, leader->config->max_nodes, &present);
    leader_note(leader, "waiting up to %s for more nodes (%s)", duration_format(last_call - now).text,
                present.data);
}

static void start_when_ready(Leader *leader) {
    const Node *own = roster_find(&leader->roster, PEER_LOCAL);
    leader->due = NEVER;
    if (!own || own->leaving || checks_hold_back(leader))
        return;
    if (leader->roster.available < roster_nodes_needed(&leader->roster) || !mandate_has_quorum(leader) ||
        rivals_have_job(leader)) {
        wait_for_nodes(leader);
        return;
    }
    leader->enough_since = MIN(leader->enough_since, leader->now);
    Nanos fence = fence_end(leader);
    Nanos proof = leader->enough_since + trust_patience(leader);
    Nanos last_call = MAX(last_call_until(leader), rivals_awaited_until(leader));
    leader->due = MAX(leader->not_before, MAX(proof, MAX(fence, last_call)));
    if (leader->now < leader->due) {
        explain_delay(leader, fence, last_call, proof);
        return;
    }
    leader->due = NEVER;
    if (keep_holds_back(leader) || !mandate_secure(leader))
        return;
    leader->fence_count = 0;
    leader->enough_since = NEVER;
    attempt_start(leader);
}

static void grow_when_ready(Leader *leader) {
    int size = MIN(leader->roster.available, leader->config->max_nodes);
    bool troubled =
        leader->checks.owed || leader->leaving || leader->warning || leader->inquiry.look >= LOOK_HANG;
    if (size <= leader->lineup.node_count || troubled || leader->unfinished < leader->lineup.node_count) {
        leader->enough_since = NEVER;
        return;
    }
    leader->enough_since = MIN(leader->enough_since, leader->now);
    Nanos last_call = size < leader->config->max_nodes ? MIN(leader->config->last_call, GROWTH_LAST_CALL) : 0;
    if (leader->now < MAX(leader->enough_since + last_call, leader->no_growth_before))
        return;
    leader_note(leader, "growing from %d to %d nodes; this uses no restart", leader->lineup.node_count, size);
    attempt_stop(leader, WAY_ASK, JOB_NONE, 0);
}

void gather_check(Leader *leader) {
    if (leader->phase == PHASE_GATHERING)
        start_when_ready(leader);
    else if (leader->phase == PHASE_RUNNING)
        grow_when_ready(leader);
}
