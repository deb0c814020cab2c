/* Where a member looks for a leader: at the last one's seat, at each heir's in turn, and at the endpoint.
 * When the turn comes to its own seat, it stands itself. */
#include "core/job/member_state.h"

/* It grows with each lap, for a network or a leader that is slow. */
#define TURN_TIME (1 * SECOND)
#define LONGEST_TURN (4 * SECOND)
/* So that a few hosts can answer all of a large job's nodes. */
#define SEEK_GAP_PER_NODE (10 * MILLISECOND)

enum {
    TURN_LEADER,
    TURN_FIRST_HEIR,
    TURN_RUMOUR = TURN_FIRST_HEIR + MAX_HEIRS,
    TURN_ENDPOINT,
    TURN_COUNT
};

static bool may_stand(const Member *member) {
    return !member->signal && !member->undecided_loss && member->sequel.outcome == JOB_NONE;
}

static void choose_seat(Member *member, const Seat *seat, bool stands) {
    Search *search = &member->search;
    value_assign(&Seat_type, &search->seat, seat);
    search->stands = stands;
    search->until = member->now + MIN(TURN_TIME * (1 + search->turn / TURN_COUNT), LONGEST_TURN);
}

static bool try_heir(Member *member, const Heir *heir) {
    const Vote *vote = &member->vote;
    bool is_own = heir->instance == member->instance;
    if (numbers_contain(&vote->gone_heirs, heir->voter))
        return false;
    if (is_own && !(may_stand(member) && KNOWN_OR(vote->pledged_to, member->instance) == member->instance))
        return false;
    choose_seat(member, &heir->seat, is_own);
    return true;
}

static bool try_turn(Member *member) {
    const Search *search = &member->search;
    const Charter *charter = member->vote.charter;
    int turn = search->turn % TURN_COUNT;
    if (turn == TURN_ENDPOINT) {
        choose_seat(member, &(Seat){0}, search->has_endpoint && may_stand(member));
        return true;
    }
    if (turn == TURN_RUMOUR && !seat_is_endpoint(&search->rumour)) {
        choose_seat(member, &search->rumour, false);
        return true;
    }
    if (!charter || turn == TURN_RUMOUR)
        return false;
    if (turn == TURN_LEADER)
        return member->vote.departure < DEPARTURE_DIED && try_heir(member, &charter->leader);
    return (size_t)turn <= charter->heirs.count &&
           try_heir(member, &charter->heirs.items[turn - TURN_FIRST_HEIR]);
}

static void take_turn(Member *member, int turn) {
    for (member->search.turn = turn; !try_turn(member);)
        member->search.turn++;
}

bool search_has_choice(const Member *member) {
    const Search *search = &member->search;
    return OR_EMPTY(member->vote.charter)->heirs.count > 0 || !seat_is_endpoint(&search->rumour) ||
           !seat_is_endpoint(&search->seat) || (search->has_endpoint && !search->stands);
}

void search_begin(Member *member) {
    if (!member->search.stands)
        take_turn(member, TURN_LEADER);
}

void search_linger(Member *member) {
    member->search.until = MAX(member->search.until, member->now + LONGEST_TURN);
}

void search_end_turn(Member *member) {
    member->search.until = member->now;
}

/* A node whose ranks have succeeded stays with its leader, which tells how the job ended only for a moment.
 */
static bool is_turn_over(const Member *member) {
    Nanos until = member->search.until + (member->holding ? TURN_TIME : 0);
    return !member->search.stands && !member->undecided_loss && member->now >= until &&
           search_has_choice(member);
}

void search_dial(Member *member) {
    const Search *search = &member->search;
    if (is_turn_over(member))
        take_turn(member, search->turn + 1);
    DialAction dial = {.seat = seat_copy(&search->seat),
                       .stands = search->stands,
                       .may_lead = !member->start && !member->is_spare && !member->vote.charter};
    member->holding = false;
    member_act(member, (JobAction){ACTION_DIAL, .dial = dial});
}

/* One that has a charter first tries the seats that it names. Any other gives the endpoint one turn, or the
 * start of a large job would flood the name server. */
static void ask_other_endpoints(Member *member) {
    Search *search = &member->search;
    bool is_at_a_loss = member->vote.charter ? search->turn >= TURN_COUNT || !search_has_choice(member)
                                             : member->now >= member->unlinked_since + TURN_TIME;
    if (!member->config->has_other_endpoints || !is_at_a_loss || member->holding ||
        member->now < search->next_seek)
        return;
    search->next_seek = member->now + TURN_TIME + member->config->max_nodes * SEEK_GAP_PER_NODE;
    member_act(member, (JobAction){ACTION_CALL, .call.claim = message_new((Message){.type = MESSAGE_SEEK})});
}

void search_tick(Member *member) {
    if (member->linked || member->leads || member->exited)
        return;
    ask_other_endpoints(member);
    if (is_turn_over(member))
        search_dial(member);
}

void search_turn_to(Member *member, const Seat *seat) {
    choose_seat(member, seat, false);
}

void search_hear_rumour(Member *member, const Seat *seat) {
    value_assign(&Seat_type, &member->search.rumour, seat);
}

void search_release(Search *search) {
    Seat_release(&search->seat);
    Seat_release(&search->rumour);
}
