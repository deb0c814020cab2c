/* Collects a snapshot from every node, and asks for the verdict on it. Nothing is signalled until that is
 * there. */
#include "core/job/leader_state.h"

/* An agent always answers, if need be with less. A look that may end the attempt waits until a silent node
 * counts as lost, since that is then the better verdict. */
#define ANSWER_PATIENCE (20 * SECOND)

static const struct {
    Trigger trigger;
    bool native;  /* native frames cost time */
    bool sampled; /* two looks, for CPU use */
} LOOKS[] = {
    [LOOK_STRAGGLER] = {TRIGGER_STRAGGLER, false, false},
    [LOOK_SLOWDOWN] = {TRIGGER_SLOWDOWN, false, false},
    [LOOK_MEMORY] = {TRIGGER_MEMORY, false, false},
    [LOOK_NONFINITE] = {TRIGGER_NONFINITE, false, false},
    [LOOK_PROOF] = {TRIGGER_HANG, false, true},
    [LOOK_REMNANT] = {TRIGGER_CRASH, false, true},
    [LOOK_STALL] = {TRIGGER_STALL, false, true},
    [LOOK_QUESTION] = {TRIGGER_WHY, true, true},
    [LOOK_WATCHDOG] = {TRIGGER_WATCHDOG, true, true},
    [LOOK_HANG] = {TRIGGER_HANG, true, true},
    [LOOK_DEADLINE] = {TRIGGER_DEADLINE, true, true},
    [LOOK_FALL] = {TRIGGER_CRASH, false, false},
    [LOOK_CRASH] = {TRIGGER_CRASH, false, false},
    [LOOK_NODE_LOST] = {TRIGGER_NODE_LOST, false, false},
};

void inquiry_clear(Inquiry *inquiry) {
    model_unref(inquiry->hearing);
    model_unref(inquiry->verdict);
    *inquiry = (Inquiry){.id = inquiry->id};
}

void inquiry_begin(Leader *leader, Look look) {
    Inquiry *inquiry = &leader->inquiry;
    if (look <= inquiry->look)
        return;
    inquiry_clear(inquiry);
    inquiry->look = look;
    inquiry->id = inquiry->id % INT32_MAX + 1;
    inquiry->started = leader->now;
    inquiry->give_up_at =
        inquiry->started + ANSWER_PATIENCE + (look >= LOOK_HANG ? leader->config->node_timeout : 0);
    inquiry->hearing = MODEL_NEW(Hearing);
    inquiry->hearing->job = MODEL_NEW(Snapshot);
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        node->owes_snapshot = node->in_attempt && !node->leaving;
        inquiry->owed += node->owes_snapshot;
    }
    CaptureOrder order = {.id = inquiry->id,
                          .native = LOOKS[look].native,
                          .ending = look == LOOK_HANG || look == LOOK_DEADLINE,
                          .sampled = LOOKS[look].sampled};
    leader_send_to_attempt(leader, (Message){MESSAGE_CAPTURE, .capture = order});
}

void inquiry_answer_all(Leader *leader, Answer *answer) {
    leader_answer(leader, leader->questions, leader->question_count, answer);
    leader->question_count = 0;
}

void inquiry_ask(Leader *leader, const Node *node, int question) {
    if (leader->phase != PHASE_RUNNING || leader->question_count == MAX_QUESTIONS) {
        leader_decline(leader, (OpenQuestion){node->peer, question},
                       leader->phase == PHASE_GATHERING
                           ? "no attempt is running: the job is waiting for nodes, or to restart"
                       : leader->phase == PHASE_STOPPING ? "the job is stopping"
                                                         : "too many questions at once");
        return;
    }
    leader->questions[leader->question_count++] = (OpenQuestion){node->peer, question};
    inquiry_begin(leader, LOOK_QUESTION);
}

void inquiry_excuse(Leader *leader, Node *node) {
    if (leader->inquiry.look != LOOK_NONE)
        leader->inquiry.owed -= node->owes_snapshot;
    node->owes_snapshot = false;
}

void inquiry_receive(Leader *leader, Node *node, const CapturedMessage *captured) {
    Inquiry *inquiry = &leader->inquiry;
    if (!inquiry->hearing || !node->owes_snapshot || captured->id != inquiry->id)
        return;
    inquiry_excuse(leader, node);
    LIST_ADD(inquiry->hearing->parts, model_ref(captured->snapshot));
    inquiry->overdue |= OR_EMPTY(captured->sample)->overdue;
    if (node->peer == PEER_LOCAL)
        MODEL_REPLACE(inquiry->hearing->job->store, model_ref(captured->snapshot->store));
}

void inquiry_take_verdict(Leader *leader, const VerdictEvent *verdict) {
    Inquiry *inquiry = &leader->inquiry;
    if (inquiry->look != LOOK_NONE && verdict->id == inquiry->id)
        MODEL_REPLACE(inquiry->verdict, model_ref(verdict->incident));
}

void inquiry_abandon(Leader *leader) {
    inquiry_clear(&leader->inquiry);
    AUTO_MODEL Answer *excuse = answer_of_error("the job is stopping");
    inquiry_answer_all(leader, excuse);
}

static void describe_job(const Leader *leader, Snapshot *job) {
    job->trigger = LOOKS[leader->inquiry.look].trigger;
    SET_KNOWN(job->world_size, leader->lineup.world_size);
    SET_KNOWN(job->quiet_s, nanos_to_seconds(leader->now - leader->pace.last_progress));
    if (leader->pace.gap_count)
        SET_KNOWN(job->step_s, nanos_to_seconds(pace_usual_gap(&leader->pace)));
    SET_KNOWN(job->stepped, leader->pace.stepped);
    value_assign(&LostNodeList_type, &job->lost_nodes, &leader->lost_nodes);
}

void inquiry_check(Leader *leader) {
    Inquiry *inquiry = &leader->inquiry;
    Hearing *hearing = inquiry->hearing;
    if (!hearing || leader->leaving || (inquiry->owed && leader->now < inquiry->give_up_at))
        return;
    hearing->id = inquiry->id;
    hearing->attempt = leader->attempt;
    hearing->time = leader->record.timeline.at.wall;
    describe_job(leader, hearing->job);
    inquiry->is_complete = inquiry->owed == 0;
    inquiry->hearing = NULL;
    actions_add(leader->actions, (JobAction){ACTION_DECIDE, .decide = hearing});
}
