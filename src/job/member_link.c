/* The member's tie to the leader: joining, the lease that lets its ranks run, and what it does without one.
 */
#include <signal.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/exit_code.h"
#include "job/member_state.h"
#include "job/wire_report.h"

#define FIRST_WAITING_NOTE (3 * SECOND)
/* Well within the limit on a link's first message. */
#define HISTORY_LIMIT ((size_t)256 << 10)

void uplink_begin_waiting(Member *member) {
    member->unlinked_since = member->event->now;
    member->next_waiting_note = member->event->now + FIRST_WAITING_NOTE;
}

/* A leader that has come back knows of the job's past only from those who rejoin. */
static json_t *describe_history(const Member *member) {
    json_auto_t *report = record_to_report(&member->record, "running", 0);
    json_t *history = json_copy(member->standby ? member->standby : member->start);
    json_set_flag(history, "orphaned", member->orphaned && !member->standby);
    json_object_set_new(history, "report", report_pack_within(report, HISTORY_LIMIT));
    return history;
}

void uplink_say_hello(Member *member) {
    const JobConfig *config = member->config;
    member->linked = true;
    member->welcomed = false;
    member->leads = member->event->flag;
    member->lease_from = member->next_pulse = member->event->now;
    member->node_timeout = config->node_timeout;
    member->pulse_gap = job_pulse_gap(config);

    json_t *hello = message_new("hello");
    json_set_text(hello, "run_id", config->run_id);
    json_set_text(hello, "host", config->host);
    json_set_integer(hello, "instance", member->instance);
    json_set_flag(hello, "again", member->links++ > 0);
    json_set_integer(hello, "workers", config->workers);
    json_set_integer(hello, "node_rank", config->node_rank);
    json_set_integer(hello, "min_nodes", config->min_nodes);
    json_set_integer(hello, "max_nodes", config->max_nodes);
    json_set_integer(hello, "grace", config->grace);
    json_set_integer(hello, "pulse_gap", member->pulse_gap);
    for (size_t i = 0; i < config->faults.count; i++)
        json_array_append_new(json_ensure_array(hello, "faults"), json_text(config->faults.items[i]));
    if (member->start || json_get_integer(member->standby, "attempt", -1) >= 0)
        json_object_set_new(hello, "history", describe_history(member));
    member_tell(member, hello);
}

static void take_welcome(Member *member, const json_t *welcome) {
    member->welcomed = true;
    member->max_restarts = (int)message_integer(welcome, "max_restarts", 0, INT32_MAX);
    member->node_timeout = message_integer(welcome, "node_timeout", 0, DURATION_MAX);
    member->pulse_gap = message_integer(welcome, "pulse_gap", 0, PULSE_GAP_MAX);
}

static void stand_by(Member *member, json_t *order) {
    if (!member->standby)
        actions_say(member->actions, "the job has all its nodes; this one waits as a spare");
    json_decref(member->standby);
    member->standby = json_incref(order);
}

void uplink_hear(Member *member, json_t *message) {
    if (message_is(message, "ack")) {
        member->lease_from = message_integer(message, "sent", member->lease_from, member->event->now);
    } else if (message_is(message, "welcome")) {
        take_welcome(member, message);
    } else if (message_is(message, "spare") && member->tree == TREE_EMPTY) {
        stand_by(member, message);
    } else if (message_is(message, "refuse") && member->tree == TREE_EMPTY) {
        actions_say(member->actions, "cannot join: %s", json_get_text(message, "reason", "refused"));
        member_exit_alone(member, "failed", EXIT_SUPERVISOR);
    }
}

static void send_pulse(Member *member, json_t *sample) {
    Nanos now = member->event->now;
    member->held |= json_get_flag(sample, "held");
    if (!member->leads && now < member->next_pulse)
        return;
    member->next_pulse = now + member->pulse_gap * 3 / 4; /* ticks are not exact */
    json_t *pulse = message_new("pulse");
    json_set_integer(pulse, "sent", now);
    if (sample && member->tree == TREE_RUNNING) {
        json_t *copy = json_copy(sample);
        json_set_flag(copy, "held", member->held);
        json_object_set_new(pulse, "sample", copy);
    }
    member->held = false;
    member_tell(member, pulse);
}

void uplink_tick(Member *member) {
    if (!member->linked)
        return;
    if (member->leads || !member->node_timeout ||
        member->event->now - member->lease_from < member->node_timeout) {
        send_pulse(member, member->event->data);
        return;
    }
    AUTO_FREE char *reason = xformat("silent for %s, unless it is this node that is cut off",
                                     duration_format(member->node_timeout).text);
    member_act(member, ACTION_DROP, 0, NULL);
    uplink_lose(member, reason, true);
}

void uplink_bear_problem(Member *member, const char *problem, bool is_final) {
    Nanos waited = member->event->now - member->unlinked_since;
    if (member->linked || member->tree != TREE_EMPTY)
        return;
    if (is_final) {
        actions_say(member->actions, "%s", problem);
        member_exit_alone(member, "failed", EXIT_SUPERVISOR);
    } else if (member->config->join_timeout && waited >= member->config->join_timeout) {
        actions_say(member->actions, "gave up after %s of waiting for node 0: %s",
                    duration_format(waited).text, problem);
        member_exit_alone(member, "failed", EXIT_SUPERVISOR);
    } else if (member->event->now >= member->next_waiting_note) {
        actions_say(member->actions, "waiting for node 0: %s", problem);
        member->next_waiting_note = member->event->now + 2 * waited;
    }
}

static bool may_restart(const Member *member) {
    return member->record.restarts < member->max_restarts &&
           !member->config->no_restart_on[EXIT_SUPERVISOR] && !member->warning;
}

/* Takes the reference to `lost`. */
static json_t *incident_of_loss(const Member *member, json_t *lost) {
    json_auto_t *snapshot = json_pack(
        "{si ss sI s[] s[o]}", "format", 1, "trigger", "node_lost", "world_size",
        (json_int_t)message_integer(member->start, "world_size", 1, MAX_RANKS), "ranks", "lost_nodes", lost);
    return incident_from_snapshot(snapshot, member->attempt, member->event->wall);
}

static void record_leader_lost(Member *member, const char *reason, bool was_silent) {
    json_t *lost = json_pack(
        "{si ss si sI so}", "node", 0, "host", json_get_text(member->start, "leader_host", "?"), "first_rank",
        0, "workers", (json_int_t)message_integer(member->start, "leader_workers", 1, MAX_WORKERS_PER_NODE),
        "reason", json_text(reason));
    json_auto_t *incident = incident_of_loss(member, lost);
    json_set_text(incident, "action", may_restart(member) ? "restarted" : "stopped");
    if (was_silent)
        json_set_text(incident, "confidence", "unsure");
    record_add_incident(&member->record, incident);
    member_act(member, ACTION_WRITE_REPORT, 0, record_to_report(&member->record, "running", 0));
    /* With the leader gone, the next node speaks for the job. */
    if (json_get_integer(member->start, "node_rank", 0) == 1)
        member_act(member, ACTION_NOTIFY, 0, incident_without_snapshot(incident));
}

/* Takes the decision that the leader would have sent. */
static void decide_alone(Member *member, const char *reason, bool was_silent) {
    record_leader_lost(member, reason, was_silent);
    member->orphaned = member->unshown = true;
    member->stop = may_restart(member)
                       ? json_object()
                       : json_pack("{ss si}", "outcome", "failed", "exit_code", EXIT_SUPERVISOR);
}

void uplink_go_on_alone(Member *member) {
    const char *outcome = json_get_text(member->stop, "outcome", NULL);
    bool waits = !outcome && !member->signal && !json_array_size(member->record.survivors) &&
                 !json_get_flag(member->standby, "last_chance");
    if (outcome) {
        member_exit_alone(member, outcome, (int)message_integer(member->stop, "exit_code", 0, 255));
    } else if (!waits) {
        member_exit_alone(member, "failed", EXIT_SUPERVISOR);
    } else {
        member_show_alone(member, true);
        /* A leader that hangs up without a welcome must not keep this node waiting for ever. */
        if (member->welcomed)
            uplink_begin_waiting(member);
        member_act(member, ACTION_DIAL, !member->start && !member->standby, NULL);
    }
}

void uplink_lose(Member *member, const char *reason, bool was_silent) {
    member->linked = false;
    if (member->start && !member->stop && !member->signal)
        decide_alone(member, reason, was_silent);
    else if (member->welcomed && !member->signal)
        actions_say(member->actions, "lost the leader: %s", reason);

    /* A leader that is still there counts on this node's processes being gone after the grace. */
    bool is_over = json_get_text(member->stop, "outcome", NULL) != NULL;
    bool others_may_go_on = !is_over && (member->stop || member->record.restarts < member->max_restarts ||
                                         member->config->min_nodes < member->config->max_nodes);
    if (member->tree == TREE_EMPTY)
        uplink_go_on_alone(member);
    else if (member->tree == TREE_RUNNING || others_may_go_on)
        tree_kill(member);
}

/* The others get no word of it, as when a machine dies. */
void uplink_vanish(Member *member) {
    if (member->tree != TREE_RUNNING)
        return;
    json_auto_t *incident = incident_of_loss(
        member,
        json_pack("{sO* so sO* si ss}", "node", json_object_get(member->start, "node_rank"), "host",
                  json_text(member->config->host), "first_rank", json_object_get(member->start, "first_rank"),
                  "workers", member->config->workers, "reason", "an injected fault"));
    json_set_text(incident, "action", "stopped");
    record_add_incident(&member->record, incident);
    if (member->linked && !member->leads)
        member_act(member, ACTION_DROP, 0, NULL);
    member->linked = false;
    member->unshown = true;
    member->stop = json_pack("{ss si}", "outcome", "failed", "exit_code", EXIT_SUPERVISOR);
    member->tree = TREE_KILLED;
    member_act(member, ACTION_KILL_NOW, SIGKILL, NULL);
}
