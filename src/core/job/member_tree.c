/* This node's processes: started and stopped on the leader's orders, or on a signal. */
#include <signal.h>

#include "base/signal_name.h"
#include "core/job/member_state.h"

/* A scheduler signals every process of every node, but not at one instant. */
#define SIGNAL_SPREAD_IN_NODE (250 * MILLISECOND)
#define SIGNAL_SPREAD_IN_JOB (2 * SECOND)

static void stop_tree(Member *member, TreeState state, JobAction how) {
    if (member->tree == TREE_EMPTY || member->tree >= state)
        return;
    member->tree = state;
    member->report_failure_at = NEVER;
    actions_add(licence_has_lapsed(member) ? &member->withheld : member->actions, how);
}

static void ask_to_stop(Member *member, int signal) {
    stop_tree(member, TREE_LEAVING, (JobAction){ACTION_ASK_TO_STOP, .ask_to_stop = signal});
}

void tree_kill(Member *member) {
    KillAction kill = {member->config->stop_signal, member->sequel.exit_code == EXIT_HANG};
    stop_tree(member, TREE_KILLED, (JobAction){ACTION_KILL, .kill = kill});
}

void tree_kill_now(Member *member) {
    member->tree = TREE_KILLED;
    JobActions_release(&member->withheld);
    member_act(member, (JobAction){.type = ACTION_KILL_NOW});
}

/* Ranks whose licence has lapsed stand still. Where the whole job was suspended, it is renewed in a moment.
 */
void tree_heed_licence(Member *member) {
    if (!licence_has_lapsed(member)) {
        FOR_EACH (action, member->withheld)
            member_act(member, action);
        member->withheld.count = 0;
        return;
    }
    bool may_be_renewed =
        member->linked && (member->tree == TREE_RUNNING ||
                           (member->woke_at && member->now - member->woke_at < member->node_timeout));
    if (may_be_renewed || member->was_cut_short)
        return;
    member->was_cut_short = true;
    tree_kill_now(member);
}

void tree_obey_start(Member *member, StartOrder *start) {
    if (member->tree != TREE_EMPTY)
        return;
    MODEL_REPLACE(member->start, model_ref(start));
    member->attempt = start->attempt;
    member->record.restarts = start->restarts;
    member->is_decided = member->is_spare = member->orphaned = member->unshown = member->failed = false;
    member->way = WAY_KILL;
    member->sequel = (Sequel){0};
    member->warning = 0;
    member->was_cut_short = false;
    if (member->signal) {
        member_tell(member, (Message){MESSAGE_STOPPED, .stopped = {member->attempt, MODEL_NEW(Stopped)}});
        return;
    }
    member->tree = TREE_RUNNING;
    record_begin_attempt(&member->record, member->attempt, start->node_count, start->world_size);
    member->running_ranks = member->config->workers;
    member_act(member, (JobAction){ACTION_START, .start = model_ref(start)});
}

void tree_obey_stop(Member *member, StopWay way, Sequel sequel) {
    member->is_decided = true;
    member->way = way;
    member->sequel = sequel;
    if (way == WAY_TOGETHER)
        member->leave_at = NEVER;
    /* Ranks that are already ending on a signal keep the time that they were given. */
    if (member->tree != TREE_RUNNING)
        return;
    switch (way) {
    case WAY_LINGER:
        stop_tree(member, TREE_LEAVING, (JobAction){.type = ACTION_LINGER});
        break;
    case WAY_ASK:
        ask_to_stop(member, member->config->stop_signal);
        break;
    case WAY_WAIT:
        ask_to_stop(member, 0);
        break;
    case WAY_KILL:
    case WAY_TOGETHER:
        tree_kill(member);
        break;
    }
}

void tree_obey_signal(Member *member, int signal, bool at_once) {
    if (!member->signal) {
        bool may_be_for_all = member->linked && member->tree != TREE_EMPTY && signal != SIGKILL;
        member->signal = signal;
        member->leave_at = member->now + (may_be_for_all ? SIGNAL_SPREAD_IN_JOB : 0);
        member_tell(member, (Message){MESSAGE_LEAVING, .leaving = {signal}});
    }
    if (at_once || signal == SIGKILL)
        member->takes_leave_until = member->now;
    if (at_once) {
        member->leave_at = member->now;
        if (member->tree != TREE_EMPTY)
            tree_kill_now(member);
    } else if (job_handles_signal(member->config, signal)) {
        if (member->tree == TREE_LEAVING && member->way == WAY_WAIT)
            member_act(member, (JobAction){ACTION_SIGNAL_RANKS, .signal_ranks = signal});
        ask_to_stop(member, signal);
    } else if (member->tree == TREE_RUNNING) {
        tree_kill(member);
    }
}

void tree_heed_warning(Member *member, int signal) {
    Nanos now = member->now;
    if (!job_is_warned_by(member->config, signal)) {
        actions_say(member->actions, "ignoring %s, which is not in --signals-to-handle",
                    signal_name(signal).text);
        return;
    }
    /* The guardian passes on its own copy of a signal that went to every process. */
    bool is_echo = member->warning == signal && now - member->warned_at < SIGNAL_SPREAD_IN_NODE;
    if (member->tree != TREE_RUNNING || is_echo)
        return;
    member->warning = signal;
    member->warned_at = now;
    member_tell(member, (Message){MESSAGE_WARNED, .warned = {member->attempt, signal}});
    member_act(member, (JobAction){ACTION_SIGNAL_RANKS, .signal_ranks = signal});
}

void tree_note_rank_ended(Member *member, const RankEndedEvent *ended) {
    int signal = ended->signal;
    if (member->tree != TREE_RUNNING)
        return;
    if (ended->badly && !member->failed) {
        bool may_be_for_all =
            job_handles_signal(member->config, signal) || job_is_warned_by(member->config, signal);
        member->report_failure_at = member->now + (may_be_for_all ? SIGNAL_SPREAD_IN_NODE : 0);
        member->failure = *ended;
        member->failed = true;
    }
    if (--member->running_ranks == 0 && !member->failed)
        member_tell(member, (Message){MESSAGE_FINISHED, .finished = {member->attempt}});
}

void tree_report_failure(Member *member) {
    bool died_of_warning = member->warning && member->failure.signal == member->warning;
    if (member->report_failure_at == NEVER || (member->now < member->report_failure_at && !died_of_warning))
        return;
    member->report_failure_at = NEVER;
    member_tell(member, (Message){MESSAGE_FAILED, .failed = {member->attempt, died_of_warning,
                                                             member->failure.launchers_code}});
}

void tree_note_stopped(Member *member, Stopped *stopped) {
    member->tree = TREE_EMPTY;
    JobActions_release(&member->withheld);
    record_add_stop(&member->record, stopped);
    member_tell(member, (Message){MESSAGE_STOPPED, .stopped = {member->attempt, model_ref(stopped)}});
}
