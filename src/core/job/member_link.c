/* The member's tie to the leader: joining, and the lease that lets its ranks run. */
#include "base/text.h"
#include "core/job/member_state.h"
#include "core/job/wire_report.h"

/* Well within the limit on a link's first message. */
#define HISTORY_LIMIT ((size_t)256 << 10)
#define MEMORY_GRAINS 50
#define LONG_WAIT (3 * SECOND)

static NodeHistory *describe_history(const Member *member) {
    const StartOrder *start = member->start;
    const SpareMessage *standby = &member->standby;
    NodeHistory *history = MODEL_NEW(NodeHistory);
    *history = member->is_spare ? (NodeHistory){.attempt = MAX(standby->attempt, 0),
                                                .node_count = standby->node_count,
                                                .node_rank = -1,
                                                .blames = standby->blames,
                                                .on_trial = standby->on_trial}
                                : (NodeHistory){.attempt = start->attempt,
                                                .node_count = start->node_count,
                                                .node_rank = start->node_rank,
                                                .blames = start->blames,
                                                .on_trial = start->on_trial,
                                                .orphaned = member->orphaned};
    history->reach = member->longest_reach;
    history->leaders_grace = member->leaders_grace;
    AUTO_MODEL Report *report = record_to_report(&member->record, JOB_RUNNING, 0);
    history->report = report_within(report, HISTORY_LIMIT);
    return history;
}

void uplink_say_hello(Member *member, const LinkUpEvent *link) {
    const JobConfig *config = member->config;
    member->linked = true;
    member->welcomed = false;
    member->leads = !link;
    member->leader_has_gone = false;
    member->vote.round = 0;
    member->lease_from = member->next_pulse = member->now;
    member->calm_gap = job_calm_gap(config);
    member->calm_until = member->now + member->calm_gap * 3 / 4;
    member->node_timeout = config->node_timeout;
    member->pulse_gap = job_pulse_gap(config);

    HelloMessage hello = {
        .run_id = text_new(config->run_id),
        .host = text_new(config->host),
        .instance = member->instance,
        .again = member->links++ > 0,
        .workers = config->workers,
        .node_rank = config->node_rank,
        .min_nodes = config->min_nodes,
        .max_nodes = config->max_nodes,
        .grace = config->grace,
        .signal = member->signal,
        .has_waited = member->now - member->unlinked_since >= LONG_WAIT,
        .has_check = config->node_check != NULL,
        .has_stashes = member->has_stashes,
        .pulse_gap = member->pulse_gap,
        .last_stop = job_time_for_last_stop(config),
        .asked = member->real_now,
        .calls_from = OR_EMPTY(link)->calls_from,
        .seat = seat_copy(&OR_EMPTY(link)->own_seat),
        .ballot = vote_describe(member),
    };
    for (size_t i = 0; i < config->faults.count; i++)
        LIST_ADD(hello.faults, text_new(config->faults.items[i]));
    if (member->start || (member->is_spare && member->standby.attempt >= 0))
        hello.history = describe_history(member);
    else if (member->found_job_under_way)
        SET_KNOWN(hello.reach, member->longest_reach);
    member_tell(member, (Message){MESSAGE_HELLO, .hello = hello});
}

static void warn_of_other_limits(Member *member, const LimitSettingList *leaders) {
    AUTO(LimitSettingList_release) LimitSettingList limits = job_describe_limits(member->config);
    for (size_t i = 0; i < MIN(limits.count, leaders->count); i++) {
        const LimitSetting *own = &limits.items[i], *told = &leaders->items[i];
        if (text_equal(own->option, told->option) && !text_equal(own->value, told->value))
            actions_say(member->actions,
                        "warning: %s is %s here, but the job goes by node 0's, which is %.40s", own->option,
                        own->value, told->value);
    }
}

void uplink_take_welcome(Member *member, const WelcomeMessage *welcome) {
    warn_of_other_limits(member, &welcome->limits);
    member->welcomed = true;
    member->found_job_under_way |= welcome->under_way;
    MODEL_REPLACE(member->restart_policy, model_ref(welcome->restarts));
    member->node_timeout = welcome->node_timeout;
    member->pulse_gap = welcome->pulse_gap;
    member->calm_gap = welcome->calm_gap;
    member->calm_until = MIN(member->calm_until, member->lease_from + member->calm_gap * 3 / 4);
    member->longest_reach = MAX(member->longest_reach, welcome->reach);
    member->leaders_grace = MAX(member->leaders_grace, welcome->grace);
    member->leaders_instance = welcome->instance;
    member->is_direct = welcome->is_direct;
    member->licensed_until = 0; /* another leader's licence is no good under this one */
    vote_enrol(member, &welcome->enrolment, false);
    licence_take(member, &welcome->licence);
}

/* The order may have been on its way for so long that the job has gone on without this node. */
void uplink_take_start(Member *member, const StartMessage *start) {
    member->longest_reach = MAX(member->longest_reach, start->reach);
    vote_enrol(member, &start->enrolment, true);
    licence_take(member, &start->licence);
    if (member->leads || !member->node_timeout ||
        member->real_now < member->licensed_until + member->config->grace) {
        tree_obey_start(member, start->order);
        return;
    }
    member_act(member, (JobAction){.type = ACTION_DROP});
    alone_begin(member, "its order to start came too late", true);
}

void uplink_turn_to(Member *member, const Seat *seat, const char *reason) {
    search_turn_to(member, seat);
    if (member->linked) {
        alone_begin(member, reason, true);
    } else {
        member->leads = false;
        search_dial(member);
    }
}

void uplink_take_ack(Member *member, const AckMessage *ack) {
    member->longest_reach = MAX(member->longest_reach, ack->reach);
    licence_take(member, &ack->licence);
    member->lease_from = MIN(MAX(ack->sent, member->lease_from), member->now);
    MODEL_REPLACE(member->leaders_memory, model_ref(ack->memory));
}

void uplink_stand_by(Member *member, const SpareMessage *order) {
    member->longest_reach = MAX(member->longest_reach, order->reach);
    vote_enrol(member, &order->enrolment, true);
    if (member->tree != TREE_EMPTY)
        return;
    if (!member->is_spare)
        actions_say(member->actions, "the job has all its nodes; this one waits as a spare");
    member->is_spare = true;
    member->standby = *order;
    member->standby.enrolment = (Enrolment){0};
}

void uplink_take_refusal(Member *member, const RefuseMessage *refusal) {
    if (member->tree != TREE_EMPTY)
        return;
    /* A lost leader's host, and with it the port, may have been given to another job. */
    if (refusal->is_other_job && member->vote.charter && search_has_choice(member)) {
        search_end_turn(member);
        return;
    }
    actions_say(member->actions, "cannot join: %s", refusal->reason);
    member_exit_alone(member, JOB_FAILED, refusal->exit_code);
}

/* One of its nodes that does not lead, and so sends no refusal. */
void uplink_meet_other_job(Member *member, const Referral *referral) {
    if (!seat_is_endpoint(&member->search.seat)) {
        search_end_turn(member);
        return;
    }
    AUTO_FREE char *reason = xformat(
        "another job, with the id '%.200s' and --nnodes %d:%d, is using that port. Choose another port",
        referral->run_id, referral->min_nodes, referral->max_nodes);
    uplink_take_refusal(member, &(RefuseMessage){reason, EXIT_SUPERVISOR, true});
}

/* A copy that tells of all the time since the last pulse. */
static Sample *since_last_pulse(Member *member, const Sample *sample) {
    Sample *copy = model_copy(sample);
    int64_t used = OR_EMPTY(sample->memory)->used;
    copy->held = member->held;
    MODEL_REPLACE(copy->memory, model_copy(sample->memory));
    if (copy->memory)
        copy->memory->growth = member->memory_used ? MAX(used - member->memory_used, 0) : 0;
    member->memory_used = used;
    return copy;
}

/* Whether the leader would act on it, or the node may be about to run out of memory. */
static bool is_pressing(const Member *member, const Sample *sample) {
    const MemoryGauge *memory = OR_EMPTY(sample->memory);
    return member->held || sample->watchdog || sample->limited || sample->overdue || sample->remnant ||
           sample->saving || !value_equal(&Roll_link, &sample->roll, &member->told_roll) ||
           (member->memory_used && memory->limit &&
            memory->used - member->memory_used > memory->limit / MEMORY_GRAINS);
}

static void send_pulse(Member *member, const Sample *sample) {
    member->held |= OR_EMPTY(sample)->held;
    bool is_last = OR_EMPTY(sample)->is_last && member->tree == TREE_RUNNING;
    bool presses = is_pressing(member, OR_EMPTY(sample));
    if (!member->leads && !is_last && member->now < MAX(member->next_pulse, presses ? 0 : member->calm_until))
        return;
    /* The end of what was pressing is told as promptly. */
    member->calm_until = presses ? 0 : member->now + member->calm_gap * 3 / 4;
    MODEL_REPLACE(member->told_roll, model_ref(OR_EMPTY(sample)->roll));
    member->next_pulse = member->now + member->pulse_gap * 3 / 4; /* ticks are not exact */
    PulseMessage pulse = {.attempt = member->attempt,
                          .sent = member->now,
                          .asked = member->real_now,
                          .echo = member->vote.round,
                          .saving = OR_EMPTY(sample)->saving};
    if (sample && member->tree == TREE_RUNNING)
        pulse.sample = since_last_pulse(member, sample);
    member->held = false;
    member_tell(member, (Message){MESSAGE_PULSE, .pulse = pulse});
}

void uplink_tick(Member *member, const Sample *sample) {
    if (alone_is_holding_back(member))
        alone_tick(member);
    search_tick(member);
    if (!member->linked)
        return;
    if (member->leads || !member->node_timeout || member->now - member->lease_from < member->node_timeout) {
        send_pulse(member, sample);
        return;
    }
    AUTO_FREE char *reason = xformat("silent for %s, unless it is this node that is cut off",
                                     duration_format(member->node_timeout).text);
    member_act(member, (JobAction){.type = ACTION_DROP});
    alone_begin(member, reason, true);
}

void uplink_bear_problem(Member *member, const LinkProblemEvent *problem) {
    Nanos waited = member->now - member->unlinked_since;
    bool timed_out = member->config->join_timeout && waited >= member->config->join_timeout;
    bool is_final = problem->is_final && !search_has_choice(member);
    bool is_leaders_seat =
        value_equal(&Seat_type, &member->search.seat, &OR_EMPTY(member->vote.charter)->leader.seat);
    if (member->linked)
        return;
    if (alone_is_holding_back(member)) {
        alone_bear_problem(member, problem->nobody_listens && is_leaders_seat, is_final || timed_out);
    } else if (is_final) {
        actions_say(member->actions, "%s", problem->text);
        member_exit_alone(member, JOB_FAILED, EXIT_SUPERVISOR);
    } else if (timed_out) {
        actions_say(member->actions, "gave up after %s of waiting for node 0: %s",
                    duration_format(waited).text, problem->text);
        member_exit_alone(member, JOB_FAILED, EXIT_SUPERVISOR);
    } else if (member->now >= member->next_waiting_note) {
        actions_say(member->actions, "waiting for node 0: %s", problem->text);
        member->next_waiting_note = member->now + 2 * waited;
    }
}
