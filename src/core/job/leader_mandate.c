/* The leader's right to let ranks run and to start an attempt, by the rules of quorum.h. */
#include <string.h>

#include "core/job/leader_state.h"
#include "core/job/restart.h"

/* A round of echoes takes a few pulses, and a healthy job's licences must not be the shorter for that. */
#define ROUND_TIME (4 * PULSE_GAP_MAX)

static Nanos term(const Leader *leader) {
    return leader->config->node_timeout + ROUND_TIME;
}

static void begin_round(Mandate *mandate) {
    quorum_next_round(&mandate->quorum, POLL_ECHO);
    mandate->round_began = mandate->now;
}

/* A lost vote may be enough to end a round, so any event can. */
void mandate_check(Leader *leader) {
    Mandate *mandate = &leader->mandate;
    if (!quorum_is_needed(&mandate->quorum) || !quorum_is_met(&mandate->quorum, POLL_ECHO))
        return;
    mandate->until = MAX(mandate->until, mandate->round_began + term(leader));
    begin_round(mandate);
}

bool mandate_is_held(const Leader *leader) {
    return !quorum_is_needed(&leader->mandate.quorum) || leader->mandate.now < leader->mandate.until;
}

Licence mandate_license(const Leader *leader, Nanos asked, Nanos longest) {
    const Mandate *mandate = &leader->mandate;
    const Quorum *quorum = &mandate->quorum;
    Licence licence = {.reign = mandate->reign, .asked = asked};
    if (mandate_is_held(leader))
        SET_KNOWN(licence.span,
                  quorum_is_needed(quorum) ? MIN(longest, mandate->until - mandate->now) : longest);
    licence.round = quorum->charter ? quorum->tallies[POLL_ECHO].round : 0;
    licence.gone = quorum->is_author ? quorum->gone.voters : 0;
    return licence;
}

void mandate_send_ack(Leader *leader, const Node *node, Nanos sent) {
    const Node *own = roster_find(&leader->roster, PEER_LOCAL);
    AckMessage ack = {.reach = leader->longest_reach,
                      .sent = sent,
                      .licence = mandate_license(leader, node->asked, node->timeout),
                      .memory = own && !own->leaving ? model_ref(own->memory) : NULL};
    actions_send(leader->actions, node->peer, (Message){MESSAGE_ACK, .ack = ack});
}

void mandate_hear_echo(Leader *leader, int voter, int64_t round) {
    Quorum *quorum = &leader->mandate.quorum;
    if (round == quorum->tallies[POLL_ECHO].round)
        quorum_count(quorum, POLL_ECHO, quorum_voter(quorum, voter));
}

void mandate_hear_pledge(Leader *leader, const Node *node, int serial) {
    Quorum *quorum = &leader->mandate.quorum;
    if (serial == OR_EMPTY(quorum->charter)->serial)
        quorum_count(quorum, POLL_PLEDGE, quorum_voter(quorum, node->voter));
}

void mandate_learn_charter(Leader *leader, Charter *charter) {
    Mandate *mandate = &leader->mandate;
    Quorum *quorum = &mandate->quorum;
    if (!mandate->has_seat || !charter || quorum->is_author ||
        charter->serial <= OR_EMPTY(quorum->charter)->serial)
        return;
    quorum_begin(quorum, charter, false);
    begin_round(mandate);
    mandate->until = 0;
    mandate->asks_for_pledges = false;
    mandate->learnt_at = mandate->now;
    for (size_t i = 0; i < leader->roster.count; i++)
        leader->roster.nodes[i]->voter = 0;
    int place = charter_place(charter, quorum->instance, quorum->is_at_endpoint);
    if (quorum->is_at_endpoint || place == PLACE_NONE)
        return;
    const Heir *own = place == PLACE_LEADER ? &charter->leader : &charter->heirs.items[place - 1];
    value_assign(&Seat_type, &mandate->seat, &own->seat);
    leader->needs_proof |= charter->needs_proof;
    leader->has_used_unproven |= charter->has_used_unproven;
}

/* For a node that lost its link before the charter had reached it. */
static int find_voter(const Quorum *quorum, int64_t instance) {
    for (int i = 0; quorum->is_author && i < quorum->charter->voters; i++)
        if (quorum->voters[i].instance == instance)
            return i + 1;
    return 0;
}

int mandate_take_ballot(Leader *leader, int64_t instance, bool is_unproven, const Ballot *ballot) {
    Mandate *mandate = &leader->mandate;
    Quorum *quorum = &mandate->quorum;
    if (!ballot)
        return 0;
    if (!is_unproven) /* a stranger must not name the heirs */
        mandate_learn_charter(leader, ballot->charter);
    if (!charter_is(ballot->charter, quorum->charter))
        return ballot->charter->serial < OR_EMPTY(quorum->charter)->serial ? find_voter(quorum, instance) : 0;
    if (!ballot->voter || KNOWN_OR(ballot->pledged_to, quorum->instance) != quorum->instance)
        return 0;
    Nanos ago = ballot->backed == mandate->reign ? ballot->others_ago : ballot->backed_ago;
    mandate->others_until = MAX(mandate->others_until, mandate->now - ago + ballot->reach + ROUND_TIME);
    if (!quorum->is_author) {
        quorum->told_gone = MAX(quorum->told_gone, ballot->gone);
        quorum->departure = MAX(quorum->departure, ballot->departure);
        FOR_EACH (heir, quorum->charter->heirs)
            if (numbers_contain(&ballot->gone_heirs, heir.voter))
                quorum_strike_off(quorum, quorum_voter(quorum, heir.voter));
    }
    return ballot->voter;
}

bool mandate_is_outdated_by(const Leader *leader, const Ballot *ballot) {
    const Quorum *quorum = &leader->mandate.quorum;
    return ballot && quorum->is_author && ballot->charter->serial > quorum->charter->serial &&
           !mandate_is_held(leader);
}

static void ask_for_pledge(Leader *leader, const Node *node) {
    if (node->voter)
        actions_send(leader->actions, node->peer,
                     (Message){MESSAGE_PLEDGE, .pledge = {leader->mandate.quorum.charter->serial}});
}

void mandate_admit(Leader *leader, Node *node, const HelloMessage *hello) {
    Quorum *quorum = &leader->mandate.quorum;
    leader->mandate.has_kept_nodes_waiting |= hello->has_waited;
    node->voter = mandate_take_ballot(leader, node->instance, node->unproven, hello->ballot);
    quorum_count(quorum, POLL_HERE, quorum_voter(quorum, node->voter));
}

void mandate_follow_welcome(Leader *leader, const Node *node) {
    if (leader->mandate.asks_for_pledges)
        ask_for_pledge(leader, node);
}

void mandate_lose_node(Leader *leader, const Node *node, bool is_for_good) {
    Quorum *quorum = &leader->mandate.quorum;
    if (is_for_good)
        quorum_strike_off(quorum, quorum_voter(quorum, node->voter));
    else
        quorum_discount(quorum, POLL_HERE, quorum_voter(quorum, node->voter));
}

Enrolment mandate_enrol(const Leader *leader, const Node *node) {
    return (Enrolment){model_ref(leader->mandate.quorum.charter), node->voter};
}

bool mandate_has_quorum(const Leader *leader) {
    return quorum_is_met(&leader->mandate.quorum, POLL_HERE);
}

Nanos mandate_wait(const Leader *leader) {
    const Mandate *mandate = &leader->mandate;
    const Quorum *quorum = &mandate->quorum;
    Nanos until = mandate->others_until;
    if (quorum->is_author)
        return until - mandate->now;
    if (quorum->tallies[POLL_HERE].voters >= quorum_electors(quorum)) {
        /* What is left of the last attempt is on nodes whose guardians are ending it. */
        bool is_clean = quorum->departure == DEPARTURE_FAREWELL && !quorum->told_gone && !quorum->gone.voters;
        return is_clean ? -HOUR : mandate->last_gone_at + quorum->charter->stop_time - mandate->now;
    }
    if (quorum_stands_in(quorum))
        until = MAX(until, mandate->learnt_at + leader->longest_reach + ROUND_TIME);
    return MAX(until, mandate->last_gone_at + quorum->charter->stop_time) - mandate->now;
}

/* A node that has gone, or the leader that this one has just heard of, may have left ranks that are ending.
 */
void mandate_note_gone(Leader *leader) {
    Mandate *mandate = &leader->mandate;
    int electors = mandate->quorum.charter ? quorum_electors(&mandate->quorum) : -1;
    if (electors != mandate->electors)
        mandate->last_gone_at = mandate->now;
    mandate->electors = electors;
}

/* Nodes are often reclaimed together, and this one may have gone before the heirs' next pulses. */
void mandate_tell_heirs(Leader *leader) {
    Mandate *mandate = &leader->mandate;
    const Quorum *quorum = &mandate->quorum;
    if (!quorum->is_author || mandate->heirs_know_of == quorum->gone.voters)
        return;
    mandate->heirs_know_of = quorum->gone.voters;
    for (size_t i = 0; i < quorum->charter->heirs.count; i++) {
        const Node *node = roster_find(&leader->roster, mandate->heir_peers[i]);
        if (node)
            mandate_send_ack(leader, node, 0);
    }
}

/* It will start nothing, and stays only so that the voters see it go. A job that is run again meanwhile must
 * not learn the charter from it, or it would wait for this one's votes. */
bool mandate_takes_leave(const Leader *leader) {
    const Quorum *quorum = &leader->mandate.quorum;
    if (!quorum->charter || quorum->is_author)
        return false;
    const Node *own = roster_find(&leader->roster, PEER_LOCAL);
    return own && own->leaving;
}

void mandate_let_own_node_go(Leader *leader) {
    const Quorum *quorum = &leader->mandate.quorum;
    if (mandate_takes_leave(leader) && quorum->tallies[POLL_HERE].voters >= quorum_electors(quorum))
        actions_send(leader->actions, PEER_LOCAL, (Message){.type = MESSAGE_PARTING});
}

static bool could_be_succeeded(const Leader *leader) {
    return restart_follows_loss(leader->restart_policy, &leader->record);
}

static bool keeps_charter(const Leader *leader) {
    const Quorum *quorum = &leader->mandate.quorum;
    return quorum->is_author && !leader->mandate.asks_for_pledges &&
           (could_be_succeeded(leader) || quorum->charter->heirs.count == 0) &&
           quorum->tallies[POLL_HERE].voters == quorum->charter->voters &&
           leader->roster.available == quorum->charter->voters &&
           leader->roster.count == (size_t)quorum->charter->voters;
}

bool mandate_secure(Leader *leader) {
    Mandate *mandate = &leader->mandate;
    if (!quorum_is_needed(&mandate->quorum) || keeps_charter(leader))
        return mandate_is_held(leader);
    if (!mandate->asks_for_pledges) {
        mandate->asks_for_pledges = true;
        for (size_t i = 0; i < leader->roster.count; i++)
            ask_for_pledge(leader, leader->roster.nodes[i]);
    }
    return quorum_is_met(&mandate->quorum, POLL_PLEDGE);
}

/* An heir would get every node's stacks, so it must have proved the secret. */
static bool can_inherit(const Node *node) {
    return node->in_attempt && node->peer != PEER_LOCAL && node->seat.port && !node->unproven &&
           node->timeout;
}

/* Neighbours tend to be lost together, so the search starts at points that are spread over the job. */
static void choose_heirs(Leader *leader, Charter *charter) {
    const Roster *roster = &leader->roster;
    for (size_t part = 0; part < MAX_HEIRS; part++) {
        for (size_t i = 0; i < roster->count; i++) {
            const Node *node =
                roster->nodes[(1 + part * (roster->count - 1) / MAX_HEIRS + i) % roster->count];
            if (!can_inherit(node) || charter_place(charter, node->instance, false) != PLACE_NONE)
                continue;
            Seat seat = {text_new(text_or(node->seat.host, charter->leader.seat.host)), node->seat.port};
            leader->mandate.heir_peers[charter->heirs.count] = node->peer;
            LIST_ADD(charter->heirs, (Heir){node->instance, seat, node->node_rank + 1});
            break;
        }
    }
}

/* An heir does so as soon as it has the votes, since it may need a new node before it can start. */
void mandate_post_seat(Leader *leader) {
    Mandate *mandate = &leader->mandate;
    const Seat *seat = &mandate->seat;
    bool is_in_charge = mandate->quorum.is_author || (!seat_is_endpoint(seat) && mandate_is_held(leader));
    const Node *own = roster_find(&leader->roster, PEER_LOCAL);
    if (mandate->has_posted_seat || !is_in_charge || (own && own->leaving))
        return;
    mandate->has_posted_seat = true;
    actions_add(leader->actions, (JobAction){ACTION_POST_SEAT, .post_seat = seat_copy(seat)});
    const char *host = text_or(seat->host, leader->config->host);
    bool is_ipv6 = strchr(host, ':');
    if (!seat_is_endpoint(seat))
        leader_note(leader,
                    "a new node that cannot find the job's leader can be given --rdzv-endpoint %s%s%s:%d",
                    is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", seat->port);
}

bool mandate_begin_attempt(Leader *leader) {
    Mandate *mandate = &leader->mandate;
    Quorum *quorum = &mandate->quorum;
    if (!mandate->has_seat || keeps_charter(leader))
        return false;
    if (quorum->charter && !quorum->is_author && !quorum_stands_in(quorum) &&
        quorum->charter->leader.instance != quorum->instance)
        leader_note(leader, "%s has taken over as the job's leader, and is now node 0", leader->config->host);
    AUTO_MODEL Charter *charter = MODEL_NEW(Charter);
    *charter = (Charter){.serial = MIN(OR_EMPTY(quorum->charter)->serial + 1, INT32_MAX / 2),
                         .leader = {.instance = quorum->instance, .seat = seat_copy(&mandate->seat)},
                         .voters = leader->lineup.node_count,
                         .needs_proof = leader->needs_proof,
                         .has_used_unproven = leader->has_used_unproven};
    if (could_be_succeeded(leader))
        choose_heirs(leader, charter);
    quorum_begin(quorum, charter, true);
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        node->voter = node->in_attempt ? node->node_rank + 1 : 0;
        if (!node->in_attempt)
            continue;
        int place = charter_place(charter, node->instance, false);
        Voter *voter = quorum_voter(quorum, node->voter);
        *voter = (Voter){.instance = node->instance, .is_heir = place != PLACE_LEADER && place != PLACE_NONE};
        quorum_count(quorum, POLL_HERE, voter);
        charter->stop_time = MAX(charter->stop_time, node->stop_time);
    }
    /* Nobody can vote under it who has not heard from this leader after now. */
    begin_round(mandate);
    mandate->until = mandate->now + term(leader);
    mandate->asks_for_pledges = false;
    mandate->others_until = 0;
    mandate->heirs_know_of = 0;
    mandate_post_seat(leader);
    return true;
}
