/* Collects a recording from every node, and asks for the profile of them. It runs beside any look at the job,
 * since it takes long. */
#include "core/job/leader_state.h"

#define ASKED_RATE 100
#define ANSWER_PATIENCE (20 * SECOND)
#define PATIENCE_AT_END (5 * SECOND)

void survey_clear(Survey *survey) {
    model_unref(survey->analysis);
    free(survey->problem);
    *survey = (Survey){.id = survey->id};
}

void survey_abandon(Leader *leader, const char *reason) {
    if (leader->survey.is_asked_for)
        leader_decline(leader, leader->survey.question, reason);
    survey_clear(&leader->survey);
}

void survey_begin(Leader *leader, Nanos duration, int rate) {
    Survey *survey = &leader->survey;
    survey_clear(survey);
    survey->id = survey->id % INT32_MAX + 1;
    survey->is_open = true;
    survey->give_up_at = leader->now + duration + ANSWER_PATIENCE;
    survey->analysis = MODEL_NEW(Analysis);
    survey->analysis->id = survey->id;
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        node->owes_recording = node->in_attempt && !node->leaving;
        survey->owed += node->owes_recording;
    }
    leader_send_to_attempt(leader, (Message){MESSAGE_RECORD, .record = {survey->id, duration, rate}});
}

void survey_ask(Leader *leader, const Node *node, const QuestionMessage *question) {
    OpenQuestion asked = {node->peer, question->id};
    const Survey *survey = &leader->survey;
    if (leader->phase != PHASE_RUNNING) {
        leader_decline(leader, asked,
                       "no ranks are running: the job is waiting for nodes, restarting or stopping");
    } else if (survey->is_asked_for && roster_find(&leader->roster, survey->question.peer)) {
        leader_decline(leader, asked, "another profile is being taken");
    } else {
        survey_begin(leader, MAX(question->duration, 1), ASKED_RATE);
        leader->survey.is_asked_for = true;
        leader->survey.question = asked;
    }
}

void survey_withdraw(Leader *leader, const Node *node, int question) {
    Survey *survey = &leader->survey;
    if (!survey->is_asked_for || survey->question.peer != node->peer || survey->question.id != question)
        return;
    leader_send_to_attempt(leader, (Message){MESSAGE_RECORD, .record = {.id = survey->id}});
    survey_clear(survey);
}

void survey_excuse(Leader *leader, Node *node) {
    if (leader->survey.analysis)
        leader->survey.owed -= node->owes_recording;
    node->owes_recording = false;
}

void survey_receive(Leader *leader, Node *node, const RecordedMessage *recorded) {
    Survey *survey = &leader->survey;
    if (!survey->analysis || !node->owes_recording || recorded->id != survey->id)
        return;
    survey_excuse(leader, node);
    if (recorded->recording)
        LIST_ADD(survey->analysis->parts, model_ref(recorded->recording));
    else if (!survey->problem)
        survey->problem = xformat("the ranks on %s could not be sampled: %.200s", node->host,
                                  text_or(recorded->problem, "it gave no reason"));
}

void survey_check(Leader *leader) {
    Survey *survey = &leader->survey;
    if (!survey->analysis || (survey->owed && leader->now < survey->give_up_at))
        return;
    /* A profile of some nodes could call a job balanced whose slow rank is on another. */
    if (survey->is_asked_for && (survey->owed || survey->problem)) {
        survey_abandon(leader, text_or(survey->problem, "a node did not send its samples"));
        return;
    }
    actions_add(leader->actions, (JobAction){ACTION_ANALYSE, .analyse = survey->analysis});
    survey->analysis = NULL;
}

bool survey_delays_end(Leader *leader) {
    Survey *survey = &leader->survey;
    survey->give_up_at = MIN(survey->give_up_at, leader->now + PATIENCE_AT_END);
    return survey->is_asked_for && leader->now < survey->give_up_at;
}

bool survey_take_profile(Leader *leader, const ProfileEvent *event) {
    Survey *survey = &leader->survey;
    if (!survey->is_open || event->id != survey->id)
        return false;
    bool is_for_notices = !survey->is_asked_for;
    if (survey->is_asked_for) {
        AUTO_MODEL Answer *answer = MODEL_NEW(Answer);
        answer->profile = model_ref(event->profile);
        leader_answer(leader, &survey->question, 1, answer);
    }
    survey_clear(survey);
    return is_for_notices;
}
