/* For how long this node's ranks may run, and the vote that it carries from one leader to the next. */
#include "core/job/member_state.h"
#include "core/job/restart.h"

/* The two clocks are read one after the other, so their difference wavers. */
#define SHORTEST_SLEEP (100 * MILLISECOND)
/* By then an heir stands, even if it is the last. */
#define TIME_TO_TAKE_LEAVE (4 * SECOND)

void licence_advance(Member *member, Moment at) {
    if (at.left_out - (member->real_now - member->now) > SHORTEST_SLEEP)
        member->woke_at = at.now;
    member->real_now = at.now + at.left_out;
}

void licence_take(Member *member, const Licence *licence) {
    Vote *vote = &member->vote;
    if (licence->reign != vote->backed)
        vote->others_at = vote->backed_at;
    vote->backed = licence->reign;
    vote->backed_at = member->real_now;
    vote->round = licence->round;
    if (licence->span.known)
        member->licensed_until =
            MAX(member->licensed_until, MIN(licence->asked, member->real_now) + licence->span.value);
    if (member->linked && vote->charter && vote->charter->leader.instance == member->leaders_instance)
        vote->gone = MAX(vote->gone, licence->gone);
}

/* What successful ranks left at work, such as an upload, is not cut short for a restart that may never come.
 */
static bool has_succeeded(const Member *member) {
    return member->undecided_loss || member->sequel.outcome == JOB_SUCCEEDED ||
           (member->tree == TREE_RUNNING && member->running_ranks == 0 && !member->failed);
}

/* An heir may not have heard that the job ends, and then goes on with it. */
static bool needs_no_licence(const Member *member) {
    bool was_told_of_end = member->sequel.outcome != JOB_NONE && !member->orphaned;
    return OR_EMPTY(member->vote.charter)->heirs.count == 0 &&
           (was_told_of_end || (member->linked && (member->leads || !member->node_timeout)));
}

Nanos licence_deadline(const Member *member) {
    if (member->tree == TREE_EMPTY || has_succeeded(member) || needs_no_licence(member))
        return NEVER;
    bool would_end_job =
        !member->start->on_trial && !restart_follows_loss(member->restart_policy, &member->record);
    return member->licensed_until + member->config->grace +
           (would_end_job ? job_time_for_last_stop(member->config) : 0);
}

bool licence_has_lapsed(const Member *member) {
    return member->real_now >= licence_deadline(member);
}

void vote_enrol(Member *member, const Enrolment *enrolment, bool is_order) {
    Vote *vote = &member->vote;
    Charter *charter = enrolment->charter;
    if (!charter || charter_is(charter, vote->charter) ||
        (!is_order && charter->serial <= OR_EMPTY(vote->charter)->serial))
        return;
    MODEL_REPLACE(vote->charter, model_ref(charter));
    vote->voter = enrolment->voter;
    vote->pledged_to = (MaybeInteger){0};
    vote->gone = 0;
    vote->gone_heirs.count = 0;
    vote->departure = DEPARTURE_UNKNOWN;
}

void vote_pledge(Member *member, const PledgeMessage *request) {
    Vote *vote = &member->vote;
    if (request->serial != OR_EMPTY(vote->charter)->serial ||
        KNOWN_OR(vote->pledged_to, member->leaders_instance) != member->leaders_instance)
        return;
    SET_KNOWN(vote->pledged_to, member->leaders_instance);
    member_tell(member, (Message){MESSAGE_PLEDGE, .pledge = *request});
}

/* A leader sends each node a request for its pledge, and then any new charter, before it can say farewell. So
 * one that says it first has made no use of its pledges. One that is killed may have reached other nodes. */
void vote_note_departure(Member *member, Departure departure) {
    Vote *vote = &member->vote;
    int64_t leader = member->leaders_instance;
    bool is_sure = departure == DEPARTURE_FAREWELL || (departure == DEPARTURE_DIED && member->is_direct);
    member->leader_has_gone = member->welcomed && is_sure;
    if (!member->leader_has_gone || !vote->charter)
        return;
    vote->backed_at = member->real_now; /* it may have licensed others until now */
    if (vote->charter->leader.instance == leader)
        vote->departure = departure;
    if (member->signal) /* so it gets no new charter */
        return;
    if (departure == DEPARTURE_FAREWELL && vote->pledged_to.value == leader)
        vote->pledged_to = (MaybeInteger){0};
    FOR_EACH (heir, vote->charter->heirs)
        if (heir.instance == leader && !vote->pledged_to.known)
            numbers_add(&vote->gone_heirs, heir.voter);
    numbers_sort(&vote->gone_heirs);
}

/* A node that nobody has seen go still has its vote, and the others may need it. */
bool vote_delays_leaving(Member *member) {
    const Vote *vote = &member->vote;
    bool is_seen = member->linked && member->welcomed && !member->leads;
    if (is_seen || !vote->voter || vote->departure < DEPARTURE_DIED ||
        vote->charter->heirs.count <= vote->gone_heirs.count || member->sequel.outcome != JOB_NONE ||
        member->undecided_loss)
        return false;
    if (!member->takes_leave_until)
        member->takes_leave_until = member->now + TIME_TO_TAKE_LEAVE;
    Nanos left = member->takes_leave_until - member->now;
    if (left > 0 && left <= TIME_TO_TAKE_LEAVE - SECOND && !member->has_told_of_leave) {
        member->has_told_of_leave = true;
        actions_say(member->actions, "staying a few seconds, so that the job's other nodes see this one go; "
                                     "a second signal ends it now");
    }
    return left > 0;
}

static Nanos time_since(const Member *member, Nanos then) {
    return then ? MAX(member->real_now - then, 0) : LARGEST_COUNT;
}

Ballot *vote_describe(const Member *member) {
    const Vote *vote = &member->vote;
    if (!vote->charter)
        return NULL;
    Ballot *ballot = MODEL_NEW(Ballot);
    *ballot = (Ballot){.charter = model_ref(vote->charter),
                       .voter = vote->voter,
                       .pledged_to = vote->pledged_to,
                       .gone = vote->gone,
                       .departure = vote->departure,
                       .reach = member->longest_reach,
                       .backed = vote->backed,
                       .backed_ago = time_since(member, vote->backed_at),
                       .others_ago = time_since(member, vote->others_at)};
    numbers_add_all(&ballot->gone_heirs, &vote->gone_heirs);
    return ballot;
}
