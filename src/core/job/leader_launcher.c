/* Ranks that another launcher starts. That launcher decides what follows when one of them fails, so the job
 * is looked at before it can act, and the verdict is kept until it has ended, or started the ranks again. */
#include "core/job/leader_state.h"
#include "core/job/restart.h"

#define SHORTEST_STANDSTILL (2 * SECOND)

static void let_go(Leader *leader) {
    leader_send_to_attempt(leader, (Message){MESSAGE_LOOKED, .looked = {leader->attempt}});
}

void launcher_hear_fall(Leader *leader, bool is_sure) {
    Fall *fall = &leader->fall;
    if (leader->leaving || (fall->verdict && (fall->is_sure || !is_sure))) {
        let_go(leader);
        return;
    }
    MODEL_REPLACE(fall->verdict, NULL);
    fall->is_sure |= is_sure;
    inquiry_begin(leader, LOOK_FALL);
}

void launcher_keep_verdict(Leader *leader, Incident *incident) {
    MODEL_REPLACE(leader->fall.verdict, model_ref(incident));
    leader->fall.at = leader->now;
    let_go(leader);
}

/* Some launchers, such as a shell's `wait`, never end the rest. Only one who asked for restarts wants heeler
 * to. */
void launcher_check(Leader *leader) {
    const Fall *fall = &leader->fall;
    const Pace *pace = &leader->pace;
    Nanos still_since = MAX(fall->at, MAX(pace->last_progress, pace->renewed));
    if (fall->verdict && fall->is_sure &&
        leader->now - still_since >= leader->config->shutdown_timeout + leader->config->grace &&
        restart_is_allowed(leader->restart_policy, &leader->record, fall->verdict->exit_code.value,
                           leader->warning) &&
        standings_show_running(&leader->record.standings))
        inquiry_begin(leader, LOOK_CRASH);
}

/* A watched command's ranks may not need one another, so one that has failed does not end those that move. */
bool launcher_has_ranks_at_work(const Leader *leader) {
    const Pace *pace = &leader->pace;
    return leader->config->watches && leader->world_size > 1 && pace->stepped &&
           leader->now - pace->last_progress < MAX(pace_stall_threshold(pace), SHORTEST_STANDSTILL);
}

void launcher_forget(Leader *leader) {
    model_unref(leader->fall.verdict);
    leader->fall = (Fall){0};
}

void launcher_report_fall(Leader *leader) {
    if (leader->fall.verdict && leader->fall.is_sure)
        leader_report_only(leader, leader->fall.verdict);
    launcher_forget(leader);
}

static void begin_attempt_inside(Leader *leader) {
    AUTO_MODEL Incident *incident = model_copy(leader->fall.verdict);
    incident->action = WAS_RESTARTED;
    record_add_incident(&leader->record, incident);
    repeats_begin_attempt(leader);
    record_begin_attempt(&leader->record, ++leader->attempt, leader->lineup.node_count,
                         leader->lineup.world_size);
    record_resize_attempt(&leader->record, leader->world_size);
    leader_publish(leader, JOB_RUNNING, 0, true);
    leader_notify(leader, incident);
}

void launcher_hear_roll(Leader *leader, Node *node, Roll *roll) {
    bool is_new_round = roll && roll->round != OR_EMPTY(node->roll)->round;
    if (!roll || (is_new_round && leader->inquiry.look >= LOOK_FALL))
        return;
    /* A node whose ranks have yet to come still counts its one command. */
    bool is_resized =
        roll->world_size > leader->world_size ||
        (roll->world_size < leader->world_size && (is_new_round || leader->lineup.node_count == 1));
    MODEL_REPLACE(node->roll, model_ref(roll));
    if (is_new_round) {
        if (leader->fall.verdict && leader->fall.is_sure)
            begin_attempt_inside(leader);
        launcher_forget(leader);
        pace_begin_attempt(&leader->pace, leader->config, leader->now);
        leader->vigil = (Vigil){0};
    }
    if (is_resized) {
        leader->world_size = roll->world_size;
        record_resize_attempt(&leader->record, leader->world_size);
    }
    if (is_resized || is_new_round)
        notices_begin_attempt(leader);
}
