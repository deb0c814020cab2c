/* The count of votes that keeps two leaders from both going on.
 *
 * Each node of the last attempt has one vote under that attempt's charter. A leader needs a quorum of them
 * twice over. Their echoes renew its mandate, past which it licenses no rank to run. And before it starts
 * other nodes under a new charter, they pledge never to vote for anyone else under the old one. Any two
 * quorums share a voter, whose ballot tells the later leader how long the earlier one's licences may last. */
#pragma once

#include "model/succession.h"

/* In the order in which those without a mandate give way to each other. The heirs come between. */
enum {
    PLACE_LEADER = 0,
    PLACE_NONE = MAX_HEIRS + 1
};

typedef enum {
    POLL_HERE, /* it has joined, so its ranks have ended or are this leader's */
    POLL_ECHO, /* of the current round */
    POLL_PLEDGE,
    POLL_COUNT
} Poll;

typedef struct {
    int64_t instance;
    bool is_heir;
    bool is_gone;
    int64_t answered[POLL_COUNT]; /* the round of each poll in which it last did */
} Voter;

typedef struct {
    int64_t round;
    int voters;
    int heirs;
} Tally;

typedef struct {
    Charter *charter; /* NULL before any */
    int64_t instance; /* of the one that counts */
    bool is_at_endpoint;
    bool is_author; /* it made the charter, and has led since */

    Voter *voters;
    Tally tallies[POLL_COUNT];
    Tally gone;
    int told_gone;       /* by the charter's leader, through ballots */
    Departure departure; /* of that leader */
} Quorum;

void quorum_begin(Quorum *quorum, Charter *charter, bool is_author);
void quorum_release(Quorum *quorum);

/* NULL for a number that the charter does not have. */
Voter *quorum_voter(const Quorum *quorum, int number);

/* These accept NULL. */
void quorum_count(Quorum *quorum, Poll poll, Voter *voter);
void quorum_discount(Quorum *quorum, Poll poll, Voter *voter);
void quorum_strike_off(Quorum *quorum, Voter *voter);

void quorum_next_round(Quorum *quorum, Poll poll);
bool quorum_is_met(const Quorum *quorum, Poll poll);

/* Whether anyone else could lead under the charter. */
bool quorum_is_needed(const Quorum *quorum);

/* Whether those that are here could go on under an heir, were the charter's author to leave now. */
bool quorum_outlives_leader(const Quorum *quorum);

/* The voters that are not known to have gone. */
int quorum_electors(const Quorum *quorum);
bool quorum_has_lost_leader(const Quorum *quorum);

/* Whether it has the port that the charter's leader had, which has therefore gone. */
bool quorum_stands_in(const Quorum *quorum);

int charter_place(const Charter *charter, int64_t instance, bool is_at_endpoint);
