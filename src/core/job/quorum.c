#include "core/job/quorum.h"

#include "base/alloc.h"

void quorum_begin(Quorum *quorum, Charter *charter, bool is_author) {
    MODEL_REPLACE(quorum->charter, model_ref(charter));
    free(quorum->voters);
    quorum->voters = xcalloc((size_t)charter->voters, sizeof(Voter));
    quorum->is_author = is_author;
    quorum->gone = (Tally){0};
    quorum->told_gone = 0;
    quorum->departure = DEPARTURE_UNKNOWN;
    for (Poll poll = 0; poll < POLL_COUNT; poll++)
        quorum_next_round(quorum, poll);
}

void quorum_release(Quorum *quorum) {
    model_unref(quorum->charter);
    free(quorum->voters);
}

Voter *quorum_voter(const Quorum *quorum, int number) {
    return number > 0 && number <= OR_EMPTY(quorum->charter)->voters ? &quorum->voters[number - 1] : NULL;
}

static void add(Tally *tally, const Voter *voter, int amount) {
    tally->voters += amount;
    tally->heirs += voter->is_heir ? amount : 0;
}

void quorum_count(Quorum *quorum, Poll poll, Voter *voter) {
    Tally *tally = &quorum->tallies[poll];
    if (!voter || voter->is_gone || voter->answered[poll] == tally->round)
        return;
    voter->answered[poll] = tally->round;
    add(tally, voter, 1);
}

void quorum_discount(Quorum *quorum, Poll poll, Voter *voter) {
    Tally *tally = &quorum->tallies[poll];
    if (!voter || voter->answered[poll] != tally->round)
        return;
    voter->answered[poll] = 0;
    add(tally, voter, -1);
}

void quorum_strike_off(Quorum *quorum, Voter *voter) {
    if (!voter || voter->is_gone)
        return;
    for (Poll poll = 0; poll < POLL_COUNT; poll++)
        quorum_discount(quorum, poll, voter);
    voter->is_gone = true;
    add(&quorum->gone, voter, 1);
}

void quorum_next_round(Quorum *quorum, Poll poll) {
    quorum->tallies[poll] = (Tally){.round = quorum->tallies[poll].round + 1};
}

int charter_place(const Charter *charter, int64_t instance, bool is_at_endpoint) {
    if (charter->leader.instance == instance || (is_at_endpoint && seat_is_endpoint(&charter->leader.seat)))
        return PLACE_LEADER;
    for (size_t i = 0; i < MIN(charter->heirs.count, (size_t)MAX_HEIRS); i++)
        if (charter->heirs.items[i].instance == instance)
            return (int)i + 1;
    return PLACE_NONE;
}

static int own_place(const Quorum *quorum) {
    return charter_place(quorum->charter, quorum->instance, quorum->is_at_endpoint);
}

bool quorum_stands_in(const Quorum *quorum) {
    return own_place(quorum) == PLACE_LEADER && quorum->charter->leader.instance != quorum->instance;
}

bool quorum_has_lost_leader(const Quorum *quorum) {
    return quorum->departure >= DEPARTURE_DIED || quorum_stands_in(quorum);
}

bool quorum_is_needed(const Quorum *quorum) {
    if (!quorum->charter)
        return false;
    if (quorum->is_author)
        return (size_t)quorum->gone.heirs < quorum->charter->heirs.count;
    return quorum->charter->heirs.count > 0 || !quorum_stands_in(quorum);
}

int quorum_electors(const Quorum *quorum) {
    return MAX(quorum->charter->voters - quorum->told_gone - quorum->gone.voters -
                   quorum_has_lost_leader(quorum),
               0);
}

bool quorum_outlives_leader(const Quorum *quorum) {
    const Tally *here = &quorum->tallies[POLL_HERE];
    /* The others may not have heard yet of those that have gone. */
    return quorum->is_author && here->heirs > 0 && 2 * (here->voters - 1) > quorum->charter->voters - 1;
}

bool quorum_is_met(const Quorum *quorum, Poll poll) {
    if (!quorum_is_needed(quorum))
        return true;
    const Tally *tally = &quorum->tallies[poll];
    int place = own_place(quorum);
    /* Only an heir can take over from a leader that lives. */
    if (quorum->is_author && tally->heirs + quorum->gone.heirs == (int)quorum->charter->heirs.count)
        return true;
    if (quorum->charter->heirs.count == 0 || (place == PLACE_NONE && !quorum_has_lost_leader(quorum)))
        return false;
    /* Half are enough for one place, since the other half is then too few. */
    return 2 * tally->voters + (place == PLACE_LEADER) > quorum_electors(quorum);
}
