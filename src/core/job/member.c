/* Routes the member's events. */
#include "core/job/member.h"

#include <assert.h>

#include "core/job/guarded.h"
#include "core/job/injections.h"
#include "core/job/member_state.h"
#include "core/job/wire_report.h"

Member *member_new(const JobConfig *config, int64_t instance, Nanos now) {
    Member *member = xcalloc(1, sizeof *member);
    *member = (Member){
        .config = config,
        .instance = instance,
        .now = now,
        .attempt = -1,
        .report_failure_at = NEVER,
        .leave_at = NEVER,
        .real_now = now,
    };
    record_init(&member->record);
    member->record.config = config;
    member_begin_waiting(member);
    search_begin(member);
    return member;
}

void member_free(Member *member) {
    if (!member)
        return;
    model_unref(member->start);
    model_unref(member->restart_policy);
    model_unref(member->leaders_memory);
    model_unref(member->undecided_loss);
    model_unref(member->own_snapshot);
    model_unref(member->vote.charter);
    Numbers_release(&member->vote.gone_heirs);
    search_release(&member->search);
    JobActions_release(&member->withheld);
    model_unref(member->told_roll);
    record_release(&member->record);
    free(member);
}

Nanos member_deadline(const Member *member) {
    return licence_deadline(member);
}

/* A job that is started again must not wait for the votes of one that is ending. */
Message member_refer(const Member *member, const Seat *leader) {
    const JobConfig *config = member->config;
    bool goes_on = !member->signal && member->sequel.outcome == JOB_NONE;
    Referral referral = {.run_id = text_new(config->run_id),
                         .min_nodes = config->min_nodes,
                         .max_nodes = config->max_nodes,
                         .charter = goes_on ? model_ref(member->vote.charter) : NULL,
                         .reach = member->longest_reach};
    if (leader) {
        referral.leader = MODEL_NEW(Seat);
        *referral.leader = seat_copy(leader);
    }
    return (Message){MESSAGE_REDIRECT, .redirect = referral};
}

RestartPolicy *member_restart_policy(const Member *member) {
    return member->restart_policy;
}

/* Nodes that were told to stop by different signals each report their own. */
static bool tells_of_own_signal(const Member *member, const Report *report) {
    int code = report->exit_code.value;
    return report->outcome == JOB_INTERRUPTED &&
           (code == EXIT_SIGNAL_BASE + member->signal || code == EXIT_SIGNAL_BASE + member->warning);
}

static void take_report(Member *member, const ReportNews *news, bool show) {
    AUTO_MODEL Report *report = report_from_news(news, &member->record);
    bool is_end = report->outcome != JOB_NONE && report->outcome != JOB_RUNNING && member->tree == TREE_EMPTY;
    if (member->own_snapshot && report->incidents.count > 0) {
        Incident **told = &report->incidents.items[report->incidents.count - 1];
        MODEL_REPLACE(*told, guarded_restore_own(*told, member->own_snapshot));
    }
    record_adopt(&member->record, report);
    if (show && report->incidents.count > 0) {
        member->unshown = false;
        if (member->leads || !member->config->shares_console)
            member_act(member, (JobAction){ACTION_SHOW, .show = model_ref(LIST_LAST(report->incidents))});
    }
    if (is_end && member->signal && !tells_of_own_signal(member, report)) {
        member_exit_alone(member, report->outcome, 0);
        return;
    }
    member_act(member, (JobAction){ACTION_WRITE_REPORT, .write_report = model_ref(report)});
    if (is_end)
        member_exit(member, report->exit_code.value);
}

static void take_stop(Member *member, const StopMessage *stop) {
    tree_obey_stop(member, stop->way, stop->sequel);
    if (!stop->news)
        return;
    member->unshown = true;
    take_report(member, stop->news, false);
}

static void answer(Member *member, int id, Answer *taken) {
    member_act(member, (JobAction){ACTION_ANSWER, .answer = {id, taken}});
}

static void hear(Member *member, const Message *message, bool is_unproven) {
    switch (message->type) {
    case MESSAGE_WELCOME:
        uplink_take_welcome(member, &message->welcome);
        break;
    case MESSAGE_REFUSE:
        uplink_take_refusal(member, &message->refuse);
        break;
    case MESSAGE_ACK:
        uplink_take_ack(member, &message->ack);
        break;
    case MESSAGE_SPARE:
        uplink_stand_by(member, &message->spare);
        break;
    case MESSAGE_START:
        uplink_take_start(member, &message->start);
        break;
    case MESSAGE_PLEDGE:
        vote_pledge(member, &message->pledge);
        break;
    case MESSAGE_CAPTURE:
        if (member->tree != TREE_RUNNING)
            break;
        member->is_unproven = is_unproven;
        member_act(member, (JobAction){ACTION_CAPTURE, .capture = message->capture});
        break;
    case MESSAGE_RECORD:
        if (member->tree == TREE_RUNNING)
            member_act(member, (JobAction){ACTION_RECORD, .record = message->record});
        break;
    case MESSAGE_CHECK:
        if (member->tree == TREE_EMPTY && member->config->node_check)
            member_act(member, (JobAction){.type = ACTION_CHECK});
        break;
    case MESSAGE_LEAVE:
        member_act(member, (JobAction){ACTION_LEAVE, .leave = message->leave.at_once});
        break;
    case MESSAGE_PARTING: /* from its own leader, which every voter has joined */
        member->takes_leave_until = member->now;
        break;
    case MESSAGE_STOP:
        take_stop(member, &message->stop);
        break;
    case MESSAGE_REPORT:
        take_report(member, message->report.news, message->report.show);
        break;
    case MESSAGE_LOOKED:
        member_act(member, (JobAction){.type = ACTION_UNLEASH});
        break;
    case MESSAGE_HELD:
        member_act(member, (JobAction){.type = ACTION_RENEW_LIMITS});
        break;
    case MESSAGE_SAVING:
        if (message->saving.node != OR_EMPTY(member->start)->node_rank)
            member_act(member, (JobAction){ACTION_HEED_SAVES, .heed_saves = message->saving.need});
        break;
    case MESSAGE_KEEP:
        member_act(member, (JobAction){ACTION_KEEP, .keep = model_ref(message->keep.directive)});
        break;
    case MESSAGE_NOTE:
        if (!member->config->shares_console)
            actions_say(member->actions, "%s", message->note.text);
        break;
    case MESSAGE_ANSWER:
        answer(member, message->answer.id, model_ref(message->answer.answer));
        break;
    default:
        break;
    }
}

static void pass_on_question(Member *member, QuestionMessage question) {
    if (member->linked) {
        member_tell(member, (Message){MESSAGE_QUESTION, .question = question});
    } else if (question.request == REQUEST_STOP) {
        answer(member, question.id,
               answer_of_deed("on this node alone, which has not reached the job's leader"));
        member_act(member, (JobAction){ACTION_LEAVE, .leave = question.insists});
    } else {
        answer(member, question.id, answer_of_error("this node has not reached the job's leader"));
    }
}

static void pass_on_start_failure(Member *member, const StartFailedEvent *failure) {
    UnableMessage unable = {member->attempt, failure->exit_code, text_new(failure->reason)};
    member_tell(member, (Message){MESSAGE_UNABLE, .unable = unable});
}

static void pass_on_capture(Member *member, const CapturedEvent *part) {
    MODEL_REPLACE(member->own_snapshot, member->is_unproven ? model_ref(part->snapshot) : NULL);
    CapturedMessage captured = {member->attempt, part->id, model_ref(part->snapshot),
                                model_ref(part->sample)};
    member_tell(member, (Message){MESSAGE_CAPTURED, .captured = captured});
}

static void pass_on_recording(Member *member, const RecordedMessage *part) {
    RecordedMessage recorded = {part->id, model_ref(part->recording), text_new(part->problem)};
    member_tell(member, (Message){MESSAGE_RECORDED, .recorded = recorded});
}

static void pass_on_firing(Member *member, Fired *fired) {
    injections_note(&member->record.faults, member->attempt, fired);
    member_tell(member, (Message){MESSAGE_FIRED, .fired = {member->attempt, model_ref(fired)}});
}

static void follow_redirect(Member *member, const MessageEvent *received) {
    const Referral *referral = &received->message->redirect;
    bool is_own_job =
        job_is_named(member->config, referral->run_id, referral->min_nodes, referral->max_nodes);
    bool is_joining = received->peer != PEER_ENVOY && member->linked && !member->welcomed;
    if (received->is_unproven)
        return;
    if (!is_own_job && is_joining)
        uplink_meet_other_job(member, referral);
    if (!is_own_job || !referral->leader)
        return;
    if (received->peer != PEER_ENVOY && (member->holding || is_joining))
        uplink_turn_to(member, referral->leader, "it leads no longer");
    else if (received->peer == PEER_ENVOY && !seat_is_endpoint(referral->leader))
        search_hear_rumour(member, referral->leader);
}

static void take_link(Member *member, const LinkUpEvent *link) {
    if (!link) {
        member->search.has_endpoint |= !member->search.stands;
        member->search.stands = true;
    }
    if (alone_is_holding_back(member))
        alone_link_changed(member, true);
    else
        uplink_say_hello(member, link);
}

static void handle(Member *member, const JobEvent *event) {
    switch (event->type) {
    case EVENT_TICK:
        record_note_own_sample(&member->record, event->tick);
        uplink_tick(member, event->tick);
        break;
    case EVENT_RUMOUR:
        search_hear_rumour(member, &event->rumour);
        break;
    case EVENT_RESIGNED:
        uplink_turn_to(member, &event->resigned, "another node leads the job");
        break;
    case EVENT_MESSAGE:
        if (event->received.message->type == MESSAGE_REDIRECT)
            follow_redirect(member, &event->received);
        else if (member->linked)
            hear(member, event->received.message, event->received.is_unproven);
        else if (member->holding && event->received.message->type == MESSAGE_HOLDING)
            alone_hear(member, &event->received.message->holding);
        break;
    case EVENT_LINK_UP:
    case EVENT_LEADS:
        take_link(member, event->type == EVENT_LINK_UP ? &event->link_up : NULL);
        break;
    case EVENT_LINK_CLOSED:
        if (member->linked) {
            vote_note_departure(member, event->link_closed.departure);
            alone_begin(member, event->link_closed.reason, false);
        } else if (member->holding) {
            alone_link_changed(member, false);
        }
        break;
    case EVENT_LINK_PROBLEM:
        uplink_bear_problem(member, &event->link_problem);
        break;
    case EVENT_RANK_ENDED:
        tree_note_rank_ended(member, &event->rank_ended);
        break;
    case EVENT_RANK_FELL:
        member_tell(member, (Message){MESSAGE_FELL, .fell = {member->attempt, event->rank_fell}});
        break;
    case EVENT_START_FAILED:
        pass_on_start_failure(member, &event->start_failed);
        break;
    case EVENT_CAPTURED:
        pass_on_capture(member, &event->captured);
        break;
    case EVENT_RECORDED:
        pass_on_recording(member, &event->recorded);
        break;
    case EVENT_CHECKED:
        member_tell(member, (Message){MESSAGE_CHECKED, .checked = {text_new(event->checked.problem)}});
        break;
    case EVENT_STOPPED:
        tree_note_stopped(member, event->stopped);
        if (!member->linked)
            alone_go_on(member);
        break;
    case EVENT_SIGNAL:
        tree_obey_signal(member, event->signal.number, event->signal.at_once);
        break;
    case EVENT_WARNING:
        tree_heed_warning(member, event->warning);
        break;
    case EVENT_QUESTION:
        pass_on_question(member, event->question);
        break;
    case EVENT_FAULT_FIRED:
        pass_on_firing(member, event->fault_fired);
        break;
    case EVENT_KEPT:
        member->has_stashes = event->kept->has_stashes;
        member_tell(member, (Message){MESSAGE_KEPT, .kept = {member->attempt, model_ref(event->kept)}});
        break;
    case EVENT_LOST:
        alone_vanish(member);
        break;
    case EVENT_STORE:
    case EVENT_VERDICT:
    case EVENT_PROFILE:
    case EVENT_PREPARED:
        assert(!"an event for the leader");
    }
}

void member_step(Member *member, Moment at, const JobEvent *event, JobActions *actions) {
    if (member->exited)
        return;
    licence_advance(member, at);
    member->now = at.now;
    member->actions = actions;
    timeline_advance(&member->record.timeline, at);
    handle(member, event);
    tree_heed_licence(member);
    tree_report_failure(member);
    /* On a tick, so that a leader in this process has had its turn to end the job for all. */
    if (!member->exited && event->type == EVENT_TICK && member->tree == TREE_EMPTY &&
        at.now >= member->leave_at && !vote_delays_leaving(member))
        member_exit_alone(member, JOB_INTERRUPTED, 0);
    member->actions = NULL;
    assert(member->tree == TREE_EMPTY || (member->start && !member->exited));
    assert(member->tree != TREE_RUNNING || (member->linked && !member->is_decided));
    assert(!member->linked || (!member->holding && !member->undecided_loss));
}
