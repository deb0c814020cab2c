/* Routes the leader's events, and speaks to the members. */
#include "base/alloc.h"
#include "base/duration.h"
#include "job/leader_state.h"

/* A snapshot grows with the ranks, and goes to every node. Past this product the leader alone keeps it. */
#define SNAPSHOT_SHARING_LIMIT 8192

Leader *leader_new(const JobConfig *config, Nanos now) {
    Leader *leader = xcalloc(1, sizeof *leader);
    leader->config = config;
    leader->attempt = -1;
    leader->questions = json_array();
    leader->lost_nodes = json_array();
    roster_init(&leader->roster, config);
    record_init(&leader->record);
    leader->event = &(JobEvent){.now = now};
    gather_begin(leader, 0);
    leader->event = NULL;
    return leader;
}

void leader_free(Leader *leader) {
    if (!leader)
        return;
    roster_release(&leader->roster);
    record_release(&leader->record);
    stragglers_release(&leader->stragglers);
    json_decref(leader->inquiry.parts);
    json_decref(leader->inquiry.store);
    json_decref(leader->inquiry.stragglers);
    json_decref(leader->questions);
    json_decref(leader->lost_nodes);
    free(leader->fences);
    free(leader);
}

Nanos leader_next_due(const Leader *leader) {
    return leader->phase == PHASE_GATHERING ? leader->due : NEVER;
}

void leader_send(Leader *leader, const Node *node, json_t *message) {
    actions_send(leader->actions, &node->peer, 1, message);
}

static void send_to_those(Leader *leader, bool (*chosen)(const Node *), json_t *message) {
    AUTO_FREE int *peers = xcalloc(leader->roster.count, sizeof *peers);
    size_t count = 0;
    for (size_t i = 0; i < leader->roster.count; i++)
        if (chosen(leader->roster.nodes[i]))
            peers[count++] = leader->roster.nodes[i]->peer;
    actions_send(leader->actions, peers, count, message);
}

static bool is_in_attempt(const Node *node) {
    return node->in_attempt;
}

static bool is_in_job(const Node *node) {
    return !node->contender;
}

static bool is_local(const Node *node) {
    return node->peer == PEER_LOCAL;
}

static bool is_remote(const Node *node) {
    return is_in_job(node) && !is_local(node);
}

void leader_send_to_attempt(Leader *leader, json_t *message) {
    json_set_integer(message, "attempt", leader->attempt);
    send_to_those(leader, is_in_attempt, message);
}

void leader_note(Leader *leader, const char *format, ...) {
    AUTO_BUFFER Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    json_t *note = message_new("note");
    json_set_text(note, "text", buffer_text(&text));
    send_to_those(leader, is_in_job, note);
}

static void send_report(Leader *leader, const char *outcome, int exit_code, json_t *incident_to_show) {
    json_t *report = record_to_report(&leader->record, outcome, exit_code);
    json_t *message = message_new("report");
    json_object_set_new(message, "report", report);
    if (incident_to_show)
        json_object_set_new(message, "show", incident_without_snapshot(incident_to_show));

    json_t *shared = json_copy(message);
    if (leader->lineup.world_size * (int64_t)leader->roster.count > SNAPSHOT_SHARING_LIMIT)
        json_object_set_new(shared, "report", report_without_snapshots(report));
    send_to_those(leader, is_remote, shared);
    send_to_those(leader, is_local, message);
}

void leader_publish(Leader *leader, json_t *incident_to_show) {
    send_report(leader, "running", 0, incident_to_show);
}

void leader_end(Leader *leader, const char *outcome, int exit_code, json_t *incident_to_show) {
    leader->phase = PHASE_ENDED;
    send_report(leader, outcome, exit_code, incident_to_show);
}

static void lose_node(Leader *leader, Node *node, const char *reason, Nanos fence) {
    if (node->in_attempt && !node->stopped && !node->finished)
        gather_fence(leader, node, leader->event->now + fence);
    if (node->in_attempt)
        attempt_lose_node(leader, node, reason);
    roster_remove(&leader->roster, node);
}

static void lose_silent_nodes(Leader *leader) {
    Nanos timeout = leader->config->node_timeout;
    for (size_t i = leader->roster.count; timeout && i-- > 0;) {
        Node *node = leader->roster.nodes[i];
        if (is_local(node) || leader->event->now - node->last_heard < timeout)
            continue;
        AUTO_FREE char *reason = xformat("silent for %s", duration_format(timeout).text);
        actions_add(leader->actions, ACTION_DROP, node->peer, NULL);
        /* Its lease was renewed no later than we last heard it, so by now it has begun to stop. */
        lose_node(leader, node, reason, node->grace);
    }
}

static void hear(Leader *leader, Node *node, const json_t *message) {
    node->last_heard = leader->event->now;
    if (message_is(message, "pulse") && !is_local(node)) {
        json_t *ack = message_new("ack");
        json_set_integer(ack, "sent", json_get_integer(message, "sent", 0));
        leader_send(leader, node, ack);
    }
    if (message_is(message, "why"))
        inquiry_ask(leader, node, json_get_integer(message, "id", 0));
    else if (node->in_attempt)
        attempt_hear(leader, node, message);
    else if (message_is(message, "leaving"))
        roster_mark_leaving(&leader->roster, node);
    /* The holder of a rank is alive and staying, so whoever else asked for it is a duplicate. */
    if (node->rival_peer && !node->leaving)
        gather_refuse_rival(leader, node);
}

static void change_store(Leader *leader) {
    leader->store_port = leader->event->number;
    leader->agent_store = leader->event->flag;
    if (leader->phase == PHASE_RUNNING)
        attempt_stop(leader, "kill", NULL, 0);
}

static void handle(Leader *leader, const JobEvent *event) {
    Node *node = roster_find(&leader->roster, event->peer);
    if (event->kind == EVENT_STORE)
        change_store(leader);
    else if (event->kind == EVENT_TICK)
        lose_silent_nodes(leader);
    else if (event->kind == EVENT_MESSAGE && node)
        hear(leader, node, event->data);
    else if (event->kind == EVENT_MESSAGE && message_is(event->data, "hello"))
        gather_admit(leader, event->data);
    else if (event->kind == EVENT_LINK_CLOSED && node)
        /* If it is alive, it finds the link closed by its next pulse. */
        lose_node(leader, node, node->leaving ? "told to stop" : event->text, PULSE_GAP_MAX + node->grace);
}

void leader_step(Leader *leader, const JobEvent *event, JobActions *actions) {
    if (leader->phase == PHASE_ENDED)
        return;
    leader->event = event;
    leader->actions = actions;
    handle(leader, event);
    inquiry_check(leader);
    attempt_check(leader);
    gather_check(leader);
    leader->event = NULL;
    leader->actions = NULL;
}
