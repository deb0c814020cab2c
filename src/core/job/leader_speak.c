/* What the leader says to the members. */
#include "core/job/guarded.h"
#include "core/job/leader_state.h"
#include "core/job/wire_report.h"

enum {
    LOCAL = 1,
    PROVEN = 2,
    UNPROVEN = 4,
    REMOTE = PROVEN | UNPROVEN,
    IN_ATTEMPT_ONLY = 8
};

static void send_to_those(Leader *leader, unsigned audience, Message message) {
    JobAction action = {ACTION_SEND, .send.message = message_new(message)};
    for (size_t i = 0; i < leader->roster.count; i++) {
        const Node *node = leader->roster.nodes[i];
        bool takes_part = audience & IN_ATTEMPT_ONLY ? node->in_attempt : !node->contender;
        if (takes_part && audience & (node->peer == PEER_LOCAL ? LOCAL : node->unproven ? UNPROVEN : PROVEN))
            numbers_add(&action.send.peers, node->peer);
    }
    if (action.send.peers.count > 0)
        actions_add(leader->actions, action);
    else
        JobAction_release(&action);
}

void leader_send_to_attempt(Leader *leader, Message message) {
    send_to_those(leader, LOCAL | REMOTE | IN_ATTEMPT_ONLY, message);
}

void leader_send_to_all(Leader *leader, Message message) {
    send_to_those(leader, LOCAL | REMOTE, message);
}

void leader_note(Leader *leader, const char *format, ...) {
    AUTO_BUFFER Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    actions_say(leader->actions, "%s", buffer_text(&text));
    send_to_those(leader, REMOTE, (Message){MESSAGE_NOTE, .note = {text_new(buffer_text(&text))}});
}

void leader_refuse(Leader *leader, int peer, RefuseMessage refusal) {
    actions_send(leader->actions, peer, (Message){MESSAGE_REFUSE, .refuse = refusal});
    actions_drop(leader->actions, peer);
}

static Answer *answer_for_others(Answer *answer, bool is_unproven) {
    Answer *sent = is_unproven ? guarded_answer(answer) : model_ref(answer);
    if (!wire_has_room_for(sent))
        MODEL_REPLACE(sent, answer_of_error("the answer is too large to pass between nodes: ask on node 0"));
    return sent;
}

/* Each form is made once: measuring a large job's answer takes seconds, in which no lease is renewed. */
void leader_answer(Leader *leader, const OpenQuestion *questions, size_t count, Answer *answer) {
    AUTO_MODEL Answer *proven = NULL;
    AUTO_MODEL Answer *unproven = NULL;
    for (size_t i = 0; i < count; i++) {
        const Node *asker = roster_find(&leader->roster, questions[i].peer);
        if (!asker)
            continue;
        Answer **sent = asker->peer == PEER_LOCAL ? &answer : asker->unproven ? &unproven : &proven;
        if (!*sent)
            *sent = answer_for_others(answer, asker->unproven);
        actions_send(leader->actions, asker->peer,
                     (Message){MESSAGE_ANSWER, .answer = {questions[i].id, model_ref(*sent)}});
    }
}

void leader_decline(Leader *leader, OpenQuestion question, const char *reason) {
    AUTO_MODEL Answer *excuse = answer_of_error(reason);
    leader_answer(leader, &question, 1, excuse);
}

static ReportNews *news_for(const Leader *leader, unsigned audience, Report *report) {
    ReportNews *news = report_to_news(report, audience == LOCAL || leader->has_newcomers);
    if (audience == UNPROVEN)
        MODEL_REPLACE(news->report, guarded_report(news->report));
    if (audience != LOCAL)
        MODEL_REPLACE(news->report,
                      report_for_others(news->report, leader->roster.count, leader->world_size));
    return news;
}

/* Sends a stop or a report, with the news for each kind of node. The leader's own comes last. */
static void send_with_news(Leader *leader, Message message, JobOutcome outcome, int exit_code) {
    AUTO_MODEL Report *report = record_to_report(&leader->record, outcome, exit_code);
    const Roster *roster = &leader->roster;
    bool is_stop = message.type == MESSAGE_STOP;
    const unsigned audiences[] = {roster->count > 1 + (size_t)roster->unproven ? PROVEN : 0,
                                  roster->unproven > 0 ? UNPROVEN : 0, LOCAL};
    for (size_t i = 0; i < COUNT_OF(audiences); i++) {
        if (!audiences[i])
            continue;
        *(is_stop ? &message.stop.news : &message.report.news) = news_for(leader, audiences[i], report);
        send_to_those(leader, audiences[i] | (is_stop ? IN_ATTEMPT_ONLY : 0), message);
    }
}

void leader_send_stop(Leader *leader, StopWay way, bool with_report) {
    Message stop = {MESSAGE_STOP, .stop = {.way = way, .sequel = leader->ending.sequel}};
    if (with_report)
        send_with_news(leader, stop, JOB_RUNNING, 0);
    else
        leader_send_to_attempt(leader, stop);
}

void leader_publish(Leader *leader, JobOutcome outcome, int exit_code, bool show) {
    send_with_news(leader, (Message){MESSAGE_REPORT, .report.show = show}, outcome, exit_code);
    leader->has_newcomers = false;
}

void leader_notify(Leader *leader, const Incident *incident) {
    actions_add(leader->actions, (JobAction){ACTION_NOTIFY, .notify = incident_without_snapshot(incident)});
}

void leader_report_only(Leader *leader, Incident *incident) {
    record_add_incident(&leader->record, incident);
    leader_publish(leader, JOB_RUNNING, 0, true);
    leader_notify(leader, incident);
}
