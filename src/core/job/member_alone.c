/* A member that has lost the leader. It ends its ranks, and then rejoins or exits.
 *
 * Until then it keeps calling with "hold". Each answer from a leader with a mandate shows that no other
 * attempt starts for one more grace, so a save that is under way can finish. Where its ranks had all
 * succeeded, the answers also tell it how the job ended. */
#include "core/job/hearing.h"
#include "core/job/lost_node.h"
#include "core/job/member_state.h"
#include "core/job/restart.h"

static const Sequel ANOTHER_ATTEMPT = {JOB_NONE, 0};
static const Sequel END_BY_LOSS = {JOB_FAILED, EXIT_SUPERVISOR};

static void decide(Member *member, Sequel sequel) {
    member->is_decided = true;
    member->way = WAY_KILL;
    member->sequel = sequel;
}

/* Takes the reference to `lost`. With no rank's stacks in it, this verdict is quick. */
static Incident *incident_of_loss(const Member *member, LostNode *lost) {
    AUTO_MODEL Snapshot *job = MODEL_NEW(Snapshot);
    job->trigger = TRIGGER_NODE_LOST;
    SET_KNOWN(job->world_size, member->start->world_size);
    LIST_ADD(job->lost_nodes, lost);
    return hearing_decide(
        &(Hearing){.attempt = member->attempt, .time = member->record.timeline.at.wall, .job = job});
}

static LostNode *describe_lost_leader(const Member *member, const char *reason) {
    Node leader = {.host = member->start->leader_host, .workers = member->start->leader_workers};
    return lost_node_describe(&leader, reason, member->leader_was_silent ? NULL : member->leaders_memory);
}

/* Takes the decision that the leader would have sent, and the reference to `lost`. */
static void decide_alone(Member *member, LostNode *lost) {
    bool restart =
        restart_is_allowed(member->restart_policy, &member->record, END_BY_LOSS.exit_code, member->warning);
    AUTO_MODEL Incident *incident = incident_of_loss(member, lost);
    incident->action = restart ? WAS_RESTARTED : WAS_STOPPED;
    if (member->leader_was_silent)
        incident->confidence = CONFIDENCE_UNSURE;
    record_add_incident(&member->record, incident);
    member_write_report(member, JOB_RUNNING, 0);
    /* With the leader gone, the next node speaks for the job. */
    if (member->start->node_rank == 1)
        member_act(member, (JobAction){ACTION_NOTIFY, .notify = incident_without_snapshot(incident)});
    member->orphaned = member->unshown = true;
    decide(member, restart ? ANOTHER_ATTEMPT : END_BY_LOSS);
}

void alone_go_on(Member *member) {
    if (member->undecided_loss && !member->signal)
        return;
    JobOutcome outcome = member->sequel.outcome;
    member->holding = false;
    if (member->record.cut_short && outcome == JOB_SUCCEEDED) {
        member_exit_alone(member, JOB_FAILED, EXIT_HANG);
    } else if (outcome != JOB_NONE) {
        member_exit_alone(member, outcome, member->sequel.exit_code);
    } else if (restart_is_blocked(&member->record) || (member->is_spare && member->standby.last_chance) ||
               (member->signal && !vote_delays_leaving(member))) {
        member_exit_alone(member, JOB_FAILED, EXIT_SUPERVISOR);
    } else if (member->signal) {
        search_dial(member);
    } else {
        member_show_alone(member, true);
        /* A leader that hangs up without a welcome must not keep this node waiting for ever. */
        if (member->welcomed)
            member_begin_waiting(member);
        search_dial(member);
    }
}

/* Ends the wait to hear how the job ended. `sequel` is NULL where the leader must be taken as lost. */
static void settle(Member *member, const Sequel *sequel) {
    AUTO_MODEL LostNode *lost = member->undecided_loss;
    member->undecided_loss = NULL;
    if (sequel)
        decide(member, *sequel);
    else
        decide_alone(member, model_ref(lost));
    if (!sequel && !member->holding)
        search_begin(member);
    if (member->tree == TREE_EMPTY)
        alone_go_on(member);
    else if (member->sequel.outcome == JOB_NONE)
        tree_kill(member);
}

/* The other ranks may have succeeded too, so losing the leader is not yet a failure. */
static void wait_for_outcome(Member *member, const char *reason) {
    actions_say(
        member->actions,
        "lost the leader (%s) after this node's ranks had succeeded; waiting to hear how the job ended",
        reason);
    member->undecided_loss = describe_lost_leader(member, reason);
    member_begin_waiting(member);
    member->welcomed = false;
    tree_obey_stop(member, WAY_LINGER, ANOTHER_ATTEMPT);
}

void alone_begin(Member *member, const char *reason, bool was_silent) {
    bool is_undecided = member->start && !member->is_decided && !member->signal;
    bool has_succeeded = member->tree == TREE_RUNNING && member->running_ranks == 0 && !member->failed;
    member->linked = false;
    member->leader_was_silent = was_silent;
    member->leader_has_gone &= !was_silent;
    member_act(member, (JobAction){ACTION_ANSWER,
                                   .answer = {EVERY_QUESTION,
                                              answer_of_error("this node has lost the job's leader")}});
    if (is_undecided && has_succeeded)
        wait_for_outcome(member, reason);
    else if (is_undecided)
        decide_alone(member, describe_lost_leader(member, reason));
    else if (member->welcomed && !member->signal)
        actions_say(member->actions, "lost the leader: %s", reason);
    if (member->welcomed && !member->leads)
        search_begin(member);
    member->leads = false;

    if (member->tree == TREE_EMPTY) {
        alone_go_on(member);
        return;
    }
    if (!member->node_timeout)
        member->licensed_until = member->real_now;
    search_dial(member);
    if (member->tree == TREE_RUNNING)
        tree_kill(member);
}

bool alone_is_holding_back(const Member *member) {
    return !member->linked && (member->tree != TREE_EMPTY || member->undecided_loss);
}

static void send_hold(Member *member) {
    HoldMessage hold = {.run_id = text_new(member->config->run_id),
                        .instance = member->instance,
                        .asked = member->real_now,
                        .echo = member->vote.round,
                        .ballot = vote_describe(member)};
    if (member->tree != TREE_EMPTY)
        SET_KNOWN(hold.stop_time, member->config->grace + job_pulse_gap(member->config));
    actions_send(member->actions, PEER_LOCAL, (Message){MESSAGE_HOLD, .hold = hold});
}

void alone_link_changed(Member *member, bool is_up) {
    member->holding = is_up;
    member->vote.round = 0;
    if (is_up)
        send_hold(member);
    else
        search_dial(member);
}

void alone_hear(Member *member, const HoldingMessage *answer) {
    licence_take(member, &answer->licence);
    search_linger(member);
    if (!member->undecided_loss)
        return;
    JobOutcome outcome = answer->sequel.outcome;
    if (answer->attempt < member->attempt || outcome == JOB_INTERRUPTED) {
        settle(member, NULL);
    } else if (outcome != JOB_NONE) {
        actions_say(member->actions, "the leader says that the job has %s",
                    ENUM_WORD_OF(JobOutcome, outcome));
        settle(member, &answer->sequel);
    } else if (answer->attempt == member->attempt && answer->running) {
        member_begin_waiting(member);
    } else {
        settle(member, &ANOTHER_ATTEMPT);
    }
}

void alone_bear_problem(Member *member, bool nobody_listens, bool is_hopeless) {
    /* A firewall can refuse a call too, so that counts only of a leader that was seen to go, and had no heir.
     */
    if (nobody_listens && member->leader_has_gone && OR_EMPTY(member->vote.charter)->heirs.count == 0)
        member->licensed_until = MAX(member->licensed_until, member->real_now);
    if (member->undecided_loss && (nobody_listens || is_hopeless || member->leader_has_gone))
        settle(member, NULL);
}

void alone_tick(Member *member) {
    if (member->holding)
        send_hold(member);
}

/* The others get no word of it, as when a machine dies. */
void alone_vanish(Member *member) {
    if (member->tree != TREE_RUNNING)
        return;
    AUTO_FREE char *host = xstrdup(member->config->host);
    Node own = {.host = host,
                .node_rank = member->start->node_rank,
                .first_rank = member->start->first_rank,
                .workers = member->config->workers};
    AUTO_MODEL Incident *incident =
        incident_of_loss(member, lost_node_describe(&own, "an injected fault", NULL));
    incident->action = WAS_STOPPED;
    record_add_incident(&member->record, incident);
    if (member->linked && !member->leads)
        member_act(member, (JobAction){.type = ACTION_DROP});
    member->linked = false;
    member->unshown = true;
    decide(member, END_BY_LOSS);
    tree_kill_now(member);
}
