/* The ranks of this node that keep state in one session, and all that passes through their pages. A page is
 * untrusted, so each order is also noted here. */
#pragma once

#include "node/agent/attempt/ranks.h"
#include "node/keep/slots.h"

typedef enum {
    HAND_UNSEEN,  /* it has not called keep() */
    HAND_WAITING, /* for what it starts from */
    HAND_SERVED,
    HAND_RETIRED, /* its session is over */
} HandState;

enum {
    RESTORE_WITNESS = PIECE_KINDS,
    RESTORE_PIECES
};

/* Its descriptors are its own, so that no number in its page can come to mean another file. */
typedef struct {
    Rank *rank;
    HandState state;
    bool writes_shared;
    int slots[KEEP_SLOTS][PIECE_KINDS];
    int restore[RESTORE_PIECES];
    int64_t room[PIECE_KINDS];
    uint32_t round;
    bool has_answered;
} Hand;

typedef struct {
    Nanos at; /* 0 for none */
    int64_t step;
} Stride;

typedef struct {
    Slots *slots;
    bool has_peers; /* whose pieces it must have room for too */

    LIST_OF(Hand *) hands; /* every rank in the attempt's table */
    bool is_off;
    int64_t step; /* the highest of this session */
    MaybeCount reached;
    MaybeCount fell_at;
    Stride older, newer;
    Nanos step_time;

    int64_t round; /* its serial, or 0 */
    int slot;
    bool is_spoiled;
    Nanos cost;
} Crew;

void crew_add(Crew *crew, Rank *rank);
void crew_remove(Crew *crew, const Rank *rank);
bool crew_has(const Crew *crew, const Rank *rank); /* in this session */
int crew_count(const Crew *crew);
bool crew_has_succeeded(const Crew *crew);
bool crew_has_a_launcher(const Crew *crew);

/* Takes in what the pages say. */
void crew_look(Crew *crew);

/* Serves the waiting ranks whose pieces are in memory, and adds the missing ones to `wants`. The edition
 * is all zeroes where there is nothing to restore. */
void crew_serve(Crew *crew, int64_t session, const Edition *edition, Numbers *wants);

void crew_begin_round(Crew *crew, const RoundDirective *round);

void crew_tell_all_resumed(Crew *crew);

/* Tells the ranks that no round will come. */
void crew_rest(Crew *crew);

/* Ends the session. */
void crew_retire(Crew *crew);

void crew_describe(const Crew *crew, KeepStatus *status);
