/* Routes the leader's events. */
#include "core/job/leader.h"

#include <assert.h>

#include "core/job/leader_state.h"
#include "core/job/restart.h"

Leader *leader_new(const JobConfig *config, Nanos now) {
    Leader *leader = xcalloc(1, sizeof *leader);
    leader->config = config;
    leader->restart_policy = restart_policy_new(config);
    leader->now = now;
    leader->attempt = -1;
    roster_init(&leader->roster, config);
    record_init(&leader->record);
    leader->record.config = config;
    leader_begin_gathering(leader, 0);
    return leader;
}

void leader_take_seat(Leader *leader, int64_t instance, int64_t reign, bool is_at_endpoint,
                      RestartPolicy *policy) {
    leader->mandate = (Mandate){
        .has_seat = true, .reign = reign, .quorum = {.instance = instance, .is_at_endpoint = is_at_endpoint}};
    if (policy)
        MODEL_REPLACE(leader->restart_policy, model_ref(policy));
}

void leader_free(Leader *leader) {
    if (!leader)
        return;
    roster_release(&leader->roster);
    record_release(&leader->record);
    notices_release(&leader->notices);
    survey_clear(&leader->survey);
    inquiry_clear(&leader->inquiry);
    LostNodeList_release(&leader->lost_nodes);
    model_unref(leader->watchdog_verdict);
    launcher_forget(leader);
    model_unref(leader->restart_policy);
    free(leader->fences);
    keep_forget_suppliers(leader);
    quorum_release(&leader->mandate.quorum);
    Seat_release(&leader->mandate.seat);
    Seat_release(&leader->mandate.rumour);
    free(leader);
}

Nanos leader_next_due(const Leader *leader) {
    const Keeping *keeping = &leader->keeping;
    Nanos due = leader->phase == PHASE_GATHERING ? leader->due : NEVER;
    return keeping->has_news && leader->phase != PHASE_ENDED ? MIN(due, keeping->next_check) : due;
}

TimeSpent *leader_describe_time(const Leader *leader) {
    AUTO_MODEL Report *books = MODEL_NEW(Report);
    timeline_add_to_report(&leader->record.timeline, ENDING_RUNNING, books);
    return model_ref(books->time_spent);
}

static void acknowledge(Leader *leader, Node *node, const PulseMessage *pulse) {
    node->asked = pulse->asked;
    mandate_hear_echo(leader, node->voter, pulse->echo);
    mandate_check(leader);
    mandate_send_ack(leader, node, pulse->sent);
}

static const char *describe_stop(const Leader *leader) {
    const Quorum *quorum = &leader->mandate.quorum;
    if (quorum->charter && quorum->tallies[POLL_HERE].voters < quorum_electors(quorum))
        return "here and on the nodes that its leader can reach, but others were not told, and may go on";
    return leader->roster.count > 1 ? "here, and its other nodes were told to" : "on request";
}

static void hear_question(Leader *leader, const Node *node, const QuestionMessage *question) {
    AUTO_MODEL Answer *answer = NULL;
    switch (question->request) {
    case REQUEST_WHY:
        inquiry_ask(leader, node, question->id);
        break;
    case REQUEST_RANKS:
        answer = MODEL_NEW(Answer);
        answer->status = record_to_status(&leader->record);
        answer->status->outlook = outlook_describe(leader, false);
        break;
    case REQUEST_PROFILE:
        survey_ask(leader, node, question);
        break;
    case REQUEST_RESTART:
        keep_hear_restart(leader, node, question);
        break;
    case REQUEST_STOP:
        answer = answer_of_deed(describe_stop(leader));
        break;
    case REQUEST_NOTHING:
        survey_withdraw(leader, node, question->id);
        break;
    }
    if (answer)
        leader_answer(leader, &(OpenQuestion){node->peer, question->id}, 1, answer);
    if (question->request == REQUEST_STOP)
        leader_send_to_all(leader, (Message){MESSAGE_LEAVE, .leave = {question->insists}});
}

static void hear_node(Leader *leader, Node *node, const Message *message) {
    node->last_heard = leader->now;
    if (message->type == MESSAGE_PULSE && (node->peer != PEER_LOCAL || leader->mandate.has_seat))
        acknowledge(leader, node, &message->pulse);
    if (message->type == MESSAGE_QUESTION)
        hear_question(leader, node, &message->question);
    else if (message->type == MESSAGE_KEPT)
        keep_hear(leader, node, &message->kept);
    else if (message->type == MESSAGE_PLEDGE)
        mandate_hear_pledge(leader, node, message->pledge.serial);
    else if (node->in_attempt)
        attempt_hear(leader, node, message);
    else if (message->type == MESSAGE_LEAVING)
        roster_mark_leaving(&leader->roster, node, message->leaving.signal);
    admit_check_rival(leader, node);
}

static void hear(Leader *leader, const MessageEvent *received) {
    Node *node = roster_find(&leader->roster, received->peer);
    const Message *message = received->message;
    if (node && message->type == MESSAGE_CHECKED)
        checks_hear(leader, node, &message->checked);
    else if (node)
        hear_node(leader, node, message);
    else if (message->type == MESSAGE_HELLO)
        admit_node(leader, received);
    else if (message->type == MESSAGE_REDIRECT && received->peer == PEER_ENVOY)
        rivals_hear_referral(leader, &message->redirect);
    else if (message->type == MESSAGE_CLAIM)
        rivals_hear_claim(leader, received->peer, received->is_unproven, &message->claim);
    else if (message->type == MESSAGE_HOLD)
        fence_hear_hold(leader, received->peer, received->is_unproven, &message->hold);
    else
        actions_drop(leader->actions, received->peer);
}

static void handle(Leader *leader, const JobEvent *event) {
    switch (event->type) {
    case EVENT_TICK:
        leader_lose_silent_nodes(leader);
        rivals_call(leader);
        mandate_post_seat(leader);
        break;
    case EVENT_RUMOUR:
        rivals_hear_rumour(leader, &event->rumour);
        break;
    case EVENT_MESSAGE:
        hear(leader, &event->received);
        break;
    case EVENT_LINK_CLOSED:
        leader_lose_link(leader, &event->link_closed);
        break;
    case EVENT_STORE:
        leader->store = event->store;
        if (leader->phase == PHASE_RUNNING)
            attempt_stop(leader, WAY_KILL, JOB_NONE, 0);
        break;
    case EVENT_VERDICT:
        inquiry_take_verdict(leader, &event->verdict);
        break;
    case EVENT_PROFILE:
        if (survey_take_profile(leader, &event->profile))
            notices_take_profile(leader, event->profile.profile);
        break;
    case EVENT_PREPARED:
        checks_hear_prepared(leader, event->prepared.problem);
        break;
    default:
        assert(!"an event for the member");
    }
}

/* Counts are kept and not derived, since each pulse of each node reads them. */
static void assert_invariants(const Leader *leader) {
#ifdef NDEBUG
    (void)leader;
#else
    int available = 0, unproven = 0, accounted = 0, owed = 0, checks = 0;
    int present = 0, unfinished = 0, unstopped = 0, leaving = 0, limited = 0;
    for (size_t i = 0; i < leader->roster.count; i++) {
        const Node *node = leader->roster.nodes[i];
        assert(i == 0 || leader->roster.nodes[i - 1]->peer < node->peer);
        assert(!(node->in_attempt && node->contender));
        available += !node->contender && !node->leaving;
        unproven += node->unproven;
        accounted += node->accounted;
        owed += node->owes_snapshot;
        checks += node->owes_check;
        present += node->in_attempt;
        unfinished += node->in_attempt && !node->finished;
        unstopped += node->in_attempt && !node->stopped;
        leaving += node->in_attempt && node->leaving;
        limited += node->in_attempt && node->limited;
    }
    assert(available == leader->roster.available && unproven == leader->roster.unproven);
    assert(accounted == leader->accounted && checks == leader->checks.owed);
    assert(leader->phase != PHASE_GATHERING || present == 0);
    if (leader->phase == PHASE_RUNNING || leader->phase == PHASE_STOPPING) {
        assert(present == leader->present && present <= leader->lineup.node_count);
        assert(unfinished == leader->unfinished && unstopped == leader->unstopped);
        assert(leaving == leader->leaving && limited == leader->limited);
    }
    const Inquiry *inquiry = &leader->inquiry;
    assert(!(inquiry->hearing && inquiry->verdict));
    if (inquiry->look == LOOK_NONE)
        assert(!inquiry->hearing && !inquiry->verdict && leader->question_count == 0);
    else
        assert(leader->phase == PHASE_RUNNING && owed == inquiry->owed);
#endif
}

void leader_step(Leader *leader, Moment at, const JobEvent *event, JobActions *actions) {
    if (leader->phase == PHASE_ENDED)
        return;
    leader->now = at.now;
    leader->actions = actions;
    timeline_advance(&leader->record.timeline, at);
    leader->mandate.now = at.now + at.left_out;
    handle(leader, event);
    if (leader->phase == PHASE_ENDED) /* it has resigned */
        return;
    mandate_check(leader);
    mandate_note_gone(leader);
    mandate_tell_heirs(leader);
    mandate_let_own_node_go(leader);
    inquiry_check(leader);
    judge_check(leader);
    survey_check(leader);
    notices_look(leader);
    keep_check(leader, event->type == EVENT_TICK);
    attempt_check(leader, event->type == EVENT_TICK);
    gather_check(leader);
    leader->actions = NULL;
    assert_invariants(leader);
}
