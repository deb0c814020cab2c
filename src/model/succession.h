/* What nodes tell each other so that one can take over from a lost leader. See core/job/quorum.h for the
 * rules. Times here are on a clock that runs on while its node is suspended. */
#pragma once

#include "base/duration.h"
#include "model/attempt.h"

enum {
    MAX_HEIRS = 3
};

INTEGER(TcpPort, int, 0, UINT16_MAX);
INTEGER(VoterNumber, int, 0, MAX_NODES); /* from 1; 0 for a node that has no vote */
INTEGER(Interval, Nanos, 0, LARGEST_COUNT);
MAYBE(MaybeInterval, Interval);

/* Where a node listens, and leads if it comes to that. What is unset is as in the job's endpoint. */
#define SEAT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, host, OPTIONAL)  \
    VALUE(_, TcpPort, port, OPTIONAL)
RECORD(Seat, SEAT_FIELDS);
VALUE_LIST(SeatList, Seat);

#define HEIR_FIELDS(VALUE, LINK, _)       \
    VALUE(_, Integer, instance, REQUIRED) \
    VALUE(_, Seat, seat, REQUIRED)        \
    VALUE(_, VoterNumber, voter, OPTIONAL)
RECORD(Heir, HEIR_FIELDS);
VALUE_LIST(HeirList, Heir);

/* Who may lead one set of nodes. It lasts for as long as attempts have the same nodes and leader. */
#define CHARTER_FIELDS(VALUE, LINK, _)                                       \
    VALUE(_, SmallCount, serial, REQUIRED)                                   \
    VALUE(_, Heir, leader, REQUIRED)                                         \
    VALUE(_, HeirList, heirs, OPTIONAL) /* in the order of succession */     \
    VALUE(_, NodeCount, voters, REQUIRED)                                    \
    VALUE(_, Interval, stop_time, REQUIRED) /* the longest of any of them */ \
    VALUE(_, Flag, needs_proof, OPTIONAL)                                    \
    VALUE(_, Flag, has_used_unproven, OPTIONAL)
RECORD(Charter, CHARTER_FIELDS);

#define ENROLMENT_FIELDS(VALUE, LINK, _) \
    LINK(_, Charter, charter, OPTIONAL)  \
    VALUE(_, VoterNumber, voter, OPTIONAL)
RECORD(Enrolment, ENROLMENT_FIELDS);

/* What the end of a link shows of the agent at its other end. */
#define DEPARTURE_WORDS(WORD)                                                                            \
    WORD(DEPARTURE_UNKNOWN, "unknown") /* a reset, which a firewall can forge, or silence */             \
    WORD(DEPARTURE_GAVE_UP, "gave_up") /* it said that it gives the link up, and lives on */             \
    WORD(DEPARTURE_DIED, "died") /* its kernel closed the link in good order, and it had said nothing */ \
    WORD(DEPARTURE_FAREWELL, "farewell") /* it said that it exits, so its ranks have gone */
ENUM(Departure, DEPARTURE_WORDS);

/* Lets a node's ranks run for `span` from when it asked, and then for its grace. */
#define LICENCE_FIELDS(VALUE, LINK, _)                                                                \
    VALUE(_, Integer, reign, OPTIONAL) /* tells this leader from every other, on the same node too */ \
    VALUE(_, Nanos, asked, OPTIONAL)                                                                  \
    VALUE(_, MaybeInterval, span, OPTIONAL) /* unset from a leader that has no mandate */             \
    VALUE(_, Count, round, OPTIONAL)        /* to be echoed */                                        \
    VALUE(_, VoterNumber, gone, OPTIONAL)   /* voters that will never vote again */
RECORD(Licence, LICENCE_FIELDS);

#define BALLOT_FIELDS(VALUE, LINK, _)                                                         \
    LINK(_, Charter, charter, REQUIRED)                                                       \
    VALUE(_, VoterNumber, voter, OPTIONAL)                                                    \
    VALUE(_, MaybeInteger, pledged_to, OPTIONAL) /* an instance, for which alone it counts */ \
    VALUE(_, VoterNumber, gone, OPTIONAL)        /* as the charter's leader told it */        \
    VALUE(_, Departure, departure, OPTIONAL)     /* of that leader */                         \
    VALUE(_, Numbers, gone_heirs, OPTIONAL)      /* voters that it saw go while they stood */ \
    VALUE(_, Interval, reach, REQUIRED)                                                       \
    VALUE(_, Integer, backed, REQUIRED) /* the last reign that it heard from */               \
    VALUE(_, Interval, backed_ago, REQUIRED)                                                  \
    VALUE(_, Interval, others_ago, REQUIRED) /* since it heard from any other */
RECORD(Ballot, BALLOT_FIELDS);

/* One leader's word to another, of which the weaker resigns. */
#define LEAD_CLAIM_FIELDS(VALUE, LINK, _)    \
    VALUE(_, Name, run_id, REQUIRED)         \
    VALUE(_, NodeCount, min_nodes, REQUIRED) \
    VALUE(_, NodeCount, max_nodes, REQUIRED) \
    VALUE(_, Heir, claimant, REQUIRED)       \
    LINK(_, Charter, charter, OPTIONAL)      \
    VALUE(_, Flag, has_mandate, OPTIONAL)
RECORD(LeadClaim, LEAD_CLAIM_FIELDS);

#define SEEK_FIELDS(VALUE, LINK, _)
RECORD(Seek, SEEK_FIELDS);

/* What any node can tell one that looks for the leader. */
#define REFERRAL_FIELDS(VALUE, LINK, _)                                            \
    VALUE(_, Name, run_id, REQUIRED)                                               \
    VALUE(_, NodeCount, min_nodes, REQUIRED)                                       \
    VALUE(_, NodeCount, max_nodes, REQUIRED)                                       \
    LINK(_, Seat, leader, OPTIONAL)                                                \
    LINK(_, Charter, charter, OPTIONAL) /* unless the job is over for this node */ \
    VALUE(_, Interval, reach, OPTIONAL)
RECORD(Referral, REFERRAL_FIELDS);

static inline bool seat_is_endpoint(const Seat *seat) {
    return !seat->host && !seat->port;
}

static inline Seat seat_copy(const Seat *seat) {
    return (Seat){text_new(seat->host), seat->port};
}

static inline bool charter_is(const Charter *a, const Charter *b) {
    return a && b && a->serial == b->serial && a->leader.instance == b->leader.instance;
}
