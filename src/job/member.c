#include "job/member.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/exit_code.h"
#include "base/signal_name.h"
#include "base/text.h"
#include "job/record.h"

#define FIRST_WAITING_NOTE (3 * SECOND)
/* A scheduler signals every process of every node, but not at one instant. */
#define SIGNAL_SPREAD_IN_NODE (250 * MILLISECOND)
#define SIGNAL_SPREAD_IN_JOB (2 * SECOND)

typedef enum {
    TREE_EMPTY,
    TREE_RUNNING,
    TREE_STOPPING
} TreeState;

struct Member {
    const JobConfig *config;
    int64_t instance;
    const JobEvent *event; /* these two for the length of a step */
    JobActions *actions;
    bool exited;

    bool linked;
    bool leads;
    Nanos node_timeout; /* the leader's */
    Nanos pulse_gap;
    Nanos next_pulse;
    Nanos lease_from; /* when we sent the last message that the leader is known to have heard */
    Nanos unlinked_since;
    Nanos next_waiting_note;
    bool held; /* the console held workers up since the last pulse */

    TreeState tree;
    json_t *start; /* the leader's message for the last attempt here, or NULL */
    int attempt;
    int running_ranks;
    bool failed;
    Nanos report_failure_at;

    int signal; /* that told heeler to stop, or 0 */
    Nanos leave_at;
    bool orphaned;  /* the leader was lost during the attempt: its incident is the record's last */
    bool rejoining; /* and the next hello tells of that */
    Record record;  /* as the leader last told it, for when this node must write a report alone */
};

Member *member_new(const JobConfig *config, int64_t instance, Nanos now) {
    Member *member = xcalloc(1, sizeof *member);
    *member = (Member){
        .config = config,
        .instance = instance,
        .unlinked_since = now,
        .next_waiting_note = now + FIRST_WAITING_NOTE,
        .attempt = -1,
        .report_failure_at = NEVER,
        .leave_at = NEVER,
    };
    record_init(&member->record);
    return member;
}

void member_free(Member *member) {
    if (!member)
        return;
    json_decref(member->start);
    record_release(&member->record);
    free(member);
}

static void act(Member *member, JobActionKind kind, int number, json_t *data) {
    actions_add(member->actions, kind, number, data);
}

static void tell(Member *member, json_t *message) {
    json_set_integer(message, "attempt", member->attempt);
    if (member->linked)
        actions_send(member->actions, NULL, 0, message);
    else
        json_decref(message);
}

static void exit_with(Member *member, int code) {
    member->exited = true;
    act(member, ACTION_EXIT, code, NULL);
}

static void exit_alone(Member *member) {
    int code = member->signal ? EXIT_SIGNAL_BASE + member->signal : EXIT_SUPERVISOR;
    act(member, ACTION_WRITE_REPORT, 0,
        record_to_report(&member->record, member->signal ? "interrupted" : "failed", code));
    exit_with(member, code);
}

static void stop_tree(Member *member, JobActionKind how, int signal) {
    if (member->tree != TREE_RUNNING)
        return;
    member->tree = TREE_STOPPING;
    member->report_failure_at = NEVER;
    act(member, how, signal, NULL);
}

static void say_hello(Member *member) {
    const JobConfig *config = member->config;
    member->linked = true;
    member->leads = member->event->flag;
    member->lease_from = member->next_pulse = member->event->now;
    member->node_timeout = config->node_timeout;
    member->pulse_gap = job_pulse_gap(config);

    json_t *hello = message_new("hello");
    json_set_text(hello, "run_id", config->run_id);
    json_set_text(hello, "host", config->host);
    json_set_integer(hello, "instance", member->instance);
    json_set_integer(hello, "workers", config->workers);
    json_set_integer(hello, "node_rank", config->node_rank);
    json_set_integer(hello, "min_nodes", config->min_nodes);
    json_set_integer(hello, "max_nodes", config->max_nodes);
    json_set_integer(hello, "grace", config->grace);
    if (member->rejoining) {
        json_auto_t *report = record_to_report(&member->record, "running", 0);
        json_t *history = json_copy(member->start);
        json_object_set_new(history, "report", report_without_snapshots(report));
        json_object_set_new(hello, "history", history);
    }
    tell(member, hello);
}

static bool may_restart(const Member *member) {
    int64_t limit = json_get_integer(member->start, "max_restarts", member->config->max_restarts);
    return member->record.restarts < limit && !member->config->no_restart_on[EXIT_SUPERVISOR] &&
           !member->signal && !json_array_size(member->record.survivors);
}

static void dial_again(Member *member) {
    member->unlinked_since = member->event->now;
    member->next_waiting_note = member->event->now + FIRST_WAITING_NOTE;
    act(member, ACTION_DIAL, 0, NULL);
}

static void record_leader_lost(Member *member, const char *reason) {
    json_t *lost = json_pack(
        "{si ss si sI so}", "node", 0, "host", json_get_text(member->start, "leader_host", "?"), "first_rank",
        0, "workers", (json_int_t)message_integer(member->start, "leader_workers", 1, MAX_WORKERS_PER_NODE),
        "reason", json_text(reason));
    json_auto_t *snapshot = json_pack(
        "{si ss sI s[] s[o]}", "format", 1, "trigger", "node_lost", "world_size",
        (json_int_t)message_integer(member->start, "world_size", 1, MAX_RANKS), "ranks", "lost_nodes", lost);
    json_auto_t *incident = incident_from_snapshot(snapshot, member->attempt, member->event->wall);
    json_set_text(incident, "action", may_restart(member) ? "restarted" : "stopped");
    record_add_incident(&member->record, incident);
    act(member, ACTION_WRITE_REPORT, 0, record_to_report(&member->record, "running", 0));
    /* With the leader gone, the next node speaks for the job. */
    if (json_get_integer(member->start, "node_rank", 0) == 1)
        act(member, ACTION_NOTIFY, 0, incident_without_snapshot(incident));
}

/* For when the leader has been lost, and the tree is empty. */
static void go_on_alone(Member *member, const json_t *stopped) {
    bool restart = may_restart(member);
    json_t *incident = record_amend_last_incident(&member->record);
    json_set_text(incident, "action", restart ? "restarted" : "stopped");
    json_object_set_new(incident, "stopped",
                        json_pack("{sI sI so}", "ranks", (json_int_t)json_get_integer(stopped, "ranks", 0),
                                  "others", (json_int_t)json_get_integer(stopped, "others", 0), "survivors",
                                  json_copy(member->record.survivors)));
    member->orphaned = false;
    member->rejoining = restart;
    member->record.restarts += restart;
    act(member, ACTION_SHOW, 0, json_incref(incident));
    if (!restart) {
        exit_alone(member);
        return;
    }
    act(member, ACTION_WRITE_REPORT, 0, record_to_report(&member->record, "running", 0));
    dial_again(member);
}

static void lose_leader(Member *member, const char *reason) {
    member->linked = false;
    if (member->signal) {
        member->leave_at = member->event->now;
    } else if (member->start && !member->rejoining) {
        record_leader_lost(member, reason);
        member->orphaned = true;
        if (member->tree == TREE_EMPTY)
            go_on_alone(member, NULL);
        stop_tree(member, ACTION_KILL, member->config->stop_signal);
    } else {
        dial_again(member);
    }
}

static void obey_start(Member *member, json_t *start) {
    json_decref(member->start);
    member->start = json_incref(start);
    member->attempt = (int)message_integer(start, "attempt", 0, INT32_MAX);
    member->record.restarts = (int)message_integer(start, "restarts", 0, INT32_MAX - 1);
    member->rejoining = member->failed = false;
    if (member->signal) {
        tell(member, message_new("stopped"));
        return;
    }
    member->tree = TREE_RUNNING;
    member->running_ranks = member->config->workers;
    act(member, ACTION_START, 0, json_incref(start));
}

static void obey_stop(Member *member, const char *how) {
    if (text_equal(how, "together"))
        member->leave_at = NEVER;
    JobActionKind kind = text_equal(how, "linger") ? ACTION_LINGER
                         : text_equal(how, "ask")  ? ACTION_ASK_TO_STOP
                                                   : ACTION_KILL;
    stop_tree(member, kind, member->config->stop_signal);
}

static void take_report(Member *member, const json_t *message) {
    json_t *report = json_object_get(message, "report");
    json_t *incident = json_object_get(message, "show");
    const char *outcome = json_get_text(report, "outcome", "running");
    bool is_end = !text_equal(outcome, "running") && member->tree == TREE_EMPTY;
    if (!json_is_object(report))
        return;
    record_adopt(&member->record, report);
    if (json_is_object(incident))
        act(member, ACTION_SHOW, 0, json_incref(incident));
    if (is_end && member->signal && !text_equal(outcome, "interrupted")) {
        exit_alone(member);
        return;
    }
    act(member, ACTION_WRITE_REPORT, 0, json_incref(report));
    if (is_end)
        exit_with(member, (int)message_integer(report, "exit_code", 0, 255));
}

static void take_welcome(Member *member, const json_t *welcome) {
    member->node_timeout = message_integer(welcome, "node_timeout", 0, DURATION_MAX);
    member->pulse_gap = message_integer(welcome, "pulse_gap", 0, PULSE_GAP_MAX);
    if (json_get_flag(welcome, "spare"))
        actions_say(member->actions, "the job has all its nodes; this one waits as a spare");
}

static void hear(Member *member, json_t *message) {
    bool running = member->tree == TREE_RUNNING;
    int id = (int)message_integer(message, "id", 0, INT32_MAX);
    if (message_is(message, "ack")) {
        member->lease_from = message_integer(message, "sent", member->lease_from, member->event->now);
    } else if (message_is(message, "welcome")) {
        take_welcome(member, message);
    } else if (message_is(message, "refuse") && member->tree == TREE_EMPTY) {
        actions_say(member->actions, "cannot join: %s", json_get_text(message, "reason", "refused"));
        exit_alone(member);
    } else if (message_is(message, "start") && member->tree == TREE_EMPTY) {
        obey_start(member, message);
    } else if (message_is(message, "capture") && running) {
        act(member, ACTION_CAPTURE, id, json_incref(message));
    } else if (message_is(message, "stop")) {
        obey_stop(member, json_get_text(message, "how", ""));
    } else if (message_is(message, "note")) {
        actions_say(member->actions, "%s", json_get_text(message, "text", ""));
    } else if (message_is(message, "report")) {
        take_report(member, message);
    } else if (message_is(message, "answer")) {
        act(member, ACTION_ANSWER, id, json_incref(json_object_get(message, "incident")));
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
    tell(member, pulse);
}

static void tick(Member *member) {
    if (!member->linked)
        return;
    if (member->leads || !member->node_timeout ||
        member->event->now - member->lease_from < member->node_timeout) {
        send_pulse(member, member->event->data);
        return;
    }
    AUTO_FREE char *reason = xformat("silent for %s", duration_format(member->node_timeout).text);
    act(member, ACTION_DROP, 0, NULL);
    lose_leader(member, reason);
}

static void bear_link_problem(Member *member, const char *problem, bool is_final) {
    Nanos waited = member->event->now - member->unlinked_since;
    if (member->linked || member->tree != TREE_EMPTY)
        return;
    if (is_final) {
        actions_say(member->actions, "%s", problem);
        exit_alone(member);
    } else if (member->config->join_timeout && waited >= member->config->join_timeout) {
        actions_say(member->actions, "gave up after %s of waiting for node 0: %s",
                    duration_format(waited).text, problem);
        exit_alone(member);
    } else if (member->event->now >= member->next_waiting_note) {
        actions_say(member->actions, "waiting for node 0: %s", problem);
        member->next_waiting_note = member->event->now + 2 * waited;
    }
}

static void note_rank_ended(Member *member, bool badly, int signal) {
    if (member->tree != TREE_RUNNING)
        return;
    if (badly) {
        Nanos delay = job_handles_signal(member->config, signal) ? SIGNAL_SPREAD_IN_NODE : 0;
        if (!member->failed)
            member->report_failure_at = member->event->now + delay;
        member->failed = true;
    }
    if (--member->running_ranks == 0 && !member->failed)
        tell(member, message_new("finished"));
}

static void note_stopped(Member *member, json_t *stopped) {
    member->tree = TREE_EMPTY;
    record_add_stop(&member->record, stopped);
    if (member->orphaned) {
        go_on_alone(member, stopped);
        return;
    }
    json_t *message = message_new("stopped");
    json_object_update(message, stopped);
    tell(member, message);
}

static void obey_signal(Member *member, int signal, bool at_once) {
    if (!member->signal) {
        member->signal = signal;
        member->leave_at =
            member->event->now + (member->linked && member->tree != TREE_EMPTY ? SIGNAL_SPREAD_IN_JOB : 0);
        json_t *leaving = message_new("leaving");
        json_set_integer(leaving, "signal", signal);
        tell(member, leaving);
    }
    if (at_once) {
        member->leave_at = member->event->now;
        if (member->tree != TREE_EMPTY) {
            member->tree = TREE_STOPPING;
            act(member, ACTION_KILL_NOW, SIGKILL, NULL);
        }
    } else if (job_handles_signal(member->config, signal)) {
        stop_tree(member, ACTION_ASK_TO_STOP, signal);
    } else {
        stop_tree(member, ACTION_KILL, member->config->stop_signal);
    }
}

static void handle(Member *member, const JobEvent *event) {
    switch (event->kind) {
    case EVENT_TICK:
        tick(member);
        break;
    case EVENT_MESSAGE:
        if (member->linked)
            hear(member, event->data);
        break;
    case EVENT_LINK_UP:
        say_hello(member);
        break;
    case EVENT_LINK_CLOSED:
        if (member->linked)
            lose_leader(member, event->text);
        break;
    case EVENT_LINK_PROBLEM:
        bear_link_problem(member, event->text, event->flag);
        break;
    case EVENT_RANK_ENDED:
        note_rank_ended(member, event->flag, event->number);
        break;
    case EVENT_START_FAILED:
        tell(member, json_pack("{ss si so}", "type", "unable", "exit_code", event->number, "reason",
                               json_text(event->text)));
        break;
    case EVENT_CAPTURED:
        tell(member, json_pack("{ss si sO* sO*}", "type", "captured", "id", event->number, "snapshot",
                               json_object_get(event->data, "snapshot"), "sample",
                               json_object_get(event->data, "sample")));
        break;
    case EVENT_STOPPED:
        note_stopped(member, event->data);
        break;
    case EVENT_SIGNAL:
        obey_signal(member, event->number, event->flag);
        break;
    case EVENT_WARNING:
        actions_say(member->actions, "ignoring %s, which is not in --signals-to-handle",
                    signal_name(event->number).text);
        break;
    case EVENT_QUESTION:
        if (member->linked)
            tell(member, json_pack("{ss si}", "type", "why", "id", event->number));
        else
            act(member, ACTION_ANSWER, event->number,
                json_pack("{ss}", "error", "this node has not reached the job's leader"));
        break;
    case EVENT_STORE:
        break;
    }
}

void member_step(Member *member, const JobEvent *event, JobActions *actions) {
    if (member->exited)
        return;
    member->event = event;
    member->actions = actions;
    handle(member, event);
    if (event->now >= member->report_failure_at) {
        member->report_failure_at = NEVER;
        tell(member, message_new("failed"));
    }
    /* On a tick, so that a leader in this process has had its turn to end the job for all. */
    if (!member->exited && event->kind == EVENT_TICK && member->tree == TREE_EMPTY &&
        event->now >= member->leave_at)
        exit_alone(member);
    member->event = NULL;
    member->actions = NULL;
}
