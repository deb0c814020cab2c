/* One attempt, from its start to the moment when every node's tree is empty. */
#include "base/signal_name.h"
#include "core/job/injections.h"
#include "core/job/leader_state.h"
#include "core/job/restart.h"

#define MAX_BACKOFF_DOUBLINGS 3
/* A node that has lost its link calls several times within this. */
#define TIME_TO_CALL (2 * SECOND)

static void send_start(Leader *leader, Node *node, const PlannedInjectionList *faults, bool has_new_charter) {
    node->finished = node->stopped = node->limited = node->overdue = false;
    node->progress = 0;
    MODEL_REPLACE(node->roll, NULL);
    const Node *own = roster_find(&leader->roster, PEER_LOCAL);
    StartOrder *order = MODEL_NEW(StartOrder);
    *order = (StartOrder){
        .attempt = leader->attempt,
        .restarts = leader->record.restarts,
        .max_restarts = leader->restart_policy->max_restarts,
        .blames = node->blames,
        .on_trial = !node->tried,
        .node_rank = node->node_rank,
        .node_count = leader->lineup.node_count,
        .first_rank = node->first_rank,
        .world_size = (int)leader->lineup.world_size,
        .store_port = leader->store.port,
        .agent_store = leader->store.is_hosted,
        .leader_host = text_new(own->host),
        .leader_workers = own->workers,
    };
    value_assign(&PlannedInjectionList_type, &order->faults, faults);
    StartMessage start = {.reach = leader->longest_reach,
                          .order = order,
                          .enrolment = has_new_charter ? mandate_enrol(leader, node) : (Enrolment){0},
                          .licence = mandate_license(leader, node->asked, node->timeout)};
    actions_send(leader->actions, node->peer, (Message){MESSAGE_START, .start = start});
}

void attempt_leave_out(Leader *leader, const Node *spare) {
    SpareMessage order = {
        .reach = leader->longest_reach,
        .attempt = leader->attempt,
        .node_count = MAX(MAX(leader->lineup.node_count, leader->former_node_count), 1),
        .blames = spare->blames,
        .on_trial = !spare->tried,
        .enrolment = leader->mandate.quorum.is_author ? mandate_enrol(leader, spare) : (Enrolment){0},
        .last_chance =
            !restart_is_allowed(leader->restart_policy, &leader->record, EXIT_SUPERVISOR, leader->warning),
    };
    actions_send(leader->actions, spare->peer, (Message){MESSAGE_SPARE, .spare = order});
}

void attempt_start(Leader *leader) {
    bool is_first = leader->lineup.node_count == 0;
    leader->lineup = roster_choose(&leader->roster);
    if (leader->lineup.world_size > MAX_RANKS) {
        leader_note(leader, "the job would have %lld ranks, and the limit is %d",
                    (long long)leader->lineup.world_size, MAX_RANKS);
        leader_end(leader, JOB_FAILED, EXIT_SUPERVISOR, false);
        return;
    }
    faults_take_from_nodes(leader);
    if (leader->attempt < 0 && !faults_begin_job(leader)) {
        leader_end(leader, JOB_FAILED, EXIT_USAGE, false);
        return;
    }
    leader->phase = PHASE_RUNNING;
    leader->launched = ++leader->attempt;
    leader->world_size = leader->lineup.world_size;
    launcher_forget(leader);
    leader->present = leader->unfinished = leader->unstopped = leader->lineup.node_count;
    leader->leaving = leader->limited = leader->warning = 0;
    leader->ending = (Ending){0};
    LostNodeList_release(&leader->lost_nodes);
    keep_begin_attempt(leader);
    trust_note_lineup(leader);
    bool has_new_charter = mandate_begin_attempt(leader);
    trial_begin_attempt(leader, is_first);
    checks_note_lineup(leader);
    repeats_begin_attempt(leader);
    record_begin_attempt(&leader->record, leader->attempt, leader->lineup.node_count,
                         leader->lineup.world_size);
    pace_begin_attempt(&leader->pace, leader->config, leader->now);
    leader->vigil = (Vigil){0};
    notices_begin_attempt(leader);

    AUTO(PlannedInjectionList_release)
    PlannedInjectionList faults =
        injections_plan(&leader->record.faults, leader->attempt, leader->lineup.world_size);
    if (leader->has_newcomers && (leader->attempt > 0 || leader->record.faults.count > 0))
        leader_publish(leader, JOB_RUNNING, 0, false);
    actions_add(leader->actions, (JobAction){.type = ACTION_RESET_STORE});
    /* The leader's own node comes last, since starting its ranks keeps it busy. */
    for (size_t i = leader->roster.count; i-- > 0;) {
        Node *node = leader->roster.nodes[i];
        if (node->in_attempt)
            send_start(leader, node, &faults, has_new_charter);
        else if (!node->contender && !node->leaving)
            attempt_leave_out(leader, node);
    }
}

/* It doubles while attempts keep failing before their first step, or at the same one. */
static Nanos restart_delay(const Leader *leader) {
    return leader->config->restart_backoff
           << MIN(MAX(leader->failures_without_headway - 1, 0), MAX_BACKOFF_DOUBLINGS);
}

static void complete_incident(Leader *leader) {
    bool restarts = leader->ending.sequel.outcome == JOB_NONE;
    Incident *incident = record_close_incident(&leader->record, restarts);
    if (!restarts)
        return;
    MODEL_REPLACE(incident->restart, MODEL_NEW(RestartCount));
    *incident->restart = (RestartCount){.number = leader->record.restarts,
                                        .limit = leader->restart_policy->max_restarts,
                                        .delay_s = {true, nanos_to_seconds(restart_delay(leader))}};
}

/* A node that was not told to stop must not report the signal. Where the attempt had lost nodes, the signal
 * may have been for this one alone, and they go on as after any loss of the leader. */
static void release_unsignalled(Leader *leader) {
    AUTO_FREE char *reason =
        xformat("the job's nodes were told to stop by %s", signal_name(leader->stop_signal).text);
    for (size_t i = leader->roster.count; i-- > 0;) {
        Node *node = leader->roster.nodes[i];
        if (node->leaving)
            continue;
        if (leader->present == leader->lineup.node_count) {
            leader_turn_away(leader, node, reason, EXIT_SUPERVISOR);
        } else {
            actions_drop(leader->actions, node->peer);
            leader_lose_node(leader, node, reason, 0);
        }
    }
}

static void conclude(Leader *leader) {
    Ending *ending = &leader->ending;
    if (ending->sequel.outcome == JOB_NONE && restart_is_blocked(&leader->record)) {
        leader_note(leader, "not starting again, since processes of the last attempt will not end");
        ending->sequel.outcome = JOB_FAILED;
        ending->sequel.exit_code = ending->has_incident ? ending->sequel.exit_code : EXIT_SUPERVISOR;
    }
    if (ending->has_incident)
        complete_incident(leader);
    for (size_t i = 0; i < leader->roster.count; i++)
        leader->roster.nodes[i]->in_attempt = false;
    if (leader->leaving == leader->present)
        release_unsignalled(leader);
    if (ending->sequel.outcome != JOB_NONE) {
        leader_end(leader, ending->sequel.outcome, ending->sequel.exit_code, ending->has_incident);
        return;
    }
    if (ending->has_incident)
        leader_publish(leader, JOB_RUNNING, 0, true);
    trial_send_away(leader);
    leader_begin_gathering(leader, ending->has_incident ? restart_delay(leader) : 0);
}

static void check_pace(Leader *leader) {
    Nanos now = leader->now;
    static const Look LOOKS[] = {
        [PACE_STALL] = LOOK_STALL, [PACE_PROOF] = LOOK_PROOF, [PACE_HANG] = LOOK_HANG};
    if (leader->limited)
        pace_renew(&leader->pace, now);
    launcher_check(leader);
    inquiry_begin(leader, LOOKS[pace_check(&leader->pace, now)]);
    notices_check(leader);
}

static bool has_waited_for_callers(Leader *leader) {
    Ending *ending = &leader->ending;
    if (ending->sequel.outcome == JOB_NONE || !ending->owes_word)
        return true;
    if (!ending->word_until)
        ending->word_until = leader->now + TIME_TO_CALL;
    return leader->now >= ending->word_until;
}

void attempt_check(Leader *leader, bool is_tick) {
    bool under_way = leader->phase == PHASE_RUNNING || leader->phase == PHASE_STOPPING;
    if (under_way && leader->leaving == leader->present && leader->ending.sequel.outcome != JOB_INTERRUPTED)
        attempt_stop(leader, WAY_TOGETHER, JOB_INTERRUPTED, EXIT_SIGNAL_BASE + leader->stop_signal);
    if (leader->phase == PHASE_RUNNING && leader->unfinished == 0 && leader->lost_nodes.count == 0 &&
        leader->inquiry.look != LOOK_FALL && !leader->notices.due[LOOK_NONFINITE] &&
        !survey_delays_end(leader)) {
        launcher_report_fall(leader);
        attempt_stop(leader, WAY_LINGER, JOB_SUCCEEDED, 0);
    }
    if (leader->phase == PHASE_RUNNING && is_tick && !leader->leaving)
        check_pace(leader);
    if (leader->phase == PHASE_STOPPING && leader->unstopped == 0 && has_waited_for_callers(leader))
        conclude(leader);
}
