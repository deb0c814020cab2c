/* Kept state, as nodes and folders tell of it. docs/internals/keeping-state.md says how it is kept. */
#pragma once

#include "model/attempt.h"

/* Pieces are numbered: first the one that all ranks share, and then each rank's own. */
enum {
    SHARED_PIECE = 0
};

static inline int piece_of_rank(int rank) {
    return rank + 1;
}

static inline int rank_of_piece(int piece) {
    return piece - 1;
}

INTEGER(PieceNumber, int, 0, MAX_RANKS - 1);
INTEGER(KeptRanks, int, 0, MAX_RANKS - 1);

/* The state of one round. Only pieces whose editions are equal in every field belong together. */
#define EDITION_FIELDS(VALUE, LINK, _)                                        \
    VALUE(_, Count, serial, REQUIRED)   /* later is higher; 0 for none */     \
    VALUE(_, Integer, origin, REQUIRED) /* the leader that gave the serial */ \
    VALUE(_, Count, step, REQUIRED)                                           \
    VALUE(_, KeptRanks, world_size, REQUIRED)
RECORD(Edition, EDITION_FIELDS);

/* Whole pieces of one edition, in one place. */
#define HOLDING_FIELDS(VALUE, LINK, _)   \
    VALUE(_, Edition, edition, REQUIRED) \
    VALUE(_, RankList, pieces, REQUIRED) \
    VALUE(_, Flag, is_finite, OPTIONAL)  \
    VALUE(_, Flag, is_on_disk, OPTIONAL)
RECORD(Holding, HOLDING_FIELDS);
LINK_LIST(HoldingList, Holding);

/* Where a node hands out its pieces. */
#define DOOR_FIELDS(VALUE, LINK, _)                                  \
    VALUE(_, Name, host, OPTIONAL) /* unset for the leader's host */ \
    VALUE(_, PortNumber, port, REQUIRED)                             \
    VALUE(_, Integer, ticket, REQUIRED) /* known only to the job's nodes */
RECORD(Door, DOOR_FIELDS);

#define ROUND_RESULT_WORDS(WORD) \
    WORD(ROUND_OPEN, "open")     \
    WORD(ROUND_WHOLE, "whole")   \
    WORD(ROUND_SPOILED, "spoiled")
ENUM(RoundResult, ROUND_RESULT_WORDS);

/* How keeping stands on a node. A session is the time of one set of ranks: an attempt, or a part of one where
 * another launcher restarts them. */
#define KEEP_STATUS_FIELDS(VALUE, LINK, _)                                                          \
    VALUE(_, Flag, is_routine, OPTIONAL) /* only the step has changed */                            \
    VALUE(_, Count, session, OPTIONAL)   /* the last that it was asked into */                      \
    VALUE(_, Flag, wants_session, OPTIONAL)                                                         \
    VALUE(_, Flag, follows_success, OPTIONAL) /* of this attempt's earlier ranks */                 \
    VALUE(_, Flag, is_looking, OPTIONAL)      /* into its folder, so `holdings` may lack some */    \
    VALUE(_, HoldingList, holdings, OPTIONAL)                                                       \
    LINK(_, Door, door, OPTIONAL)                                                                   \
    VALUE(_, KeptRanks, world_size, OPTIONAL)                                                       \
    VALUE(_, KeptRanks, enlisted, OPTIONAL) /* these three count the session's ranks here */        \
    VALUE(_, KeptRanks, served, OPTIONAL)                                                           \
    VALUE(_, KeptRanks, resumed, OPTIONAL)                                                          \
    VALUE(_, Text, inexact, OPTIONAL)                                                               \
    VALUE(_, Flag, has_finished, OPTIONAL)  /* one of them has ended well */                        \
    VALUE(_, MaybeCount, fell_at, OPTIONAL) /* the step of the first that ended badly */            \
    VALUE(_, Count, step, OPTIONAL)         /* the highest */                                       \
    VALUE(_, MaybeCount, reached, OPTIONAL) /* the same, in the session before */                   \
    VALUE(_, Count, step_time, OPTIONAL)    /* in nanoseconds; 0 until it is known */               \
    VALUE(_, Count, round, OPTIONAL)        /* the serial that the next three are about */          \
    VALUE(_, RoundResult, result, ALWAYS)                                                           \
    VALUE(_, Count, copied_step, OPTIONAL)                                                          \
    VALUE(_, Count, cost, OPTIONAL)     /* in nanoseconds */                                        \
    VALUE(_, RankList, wants, OPTIONAL) /* pieces to restore from; said once */                     \
    VALUE(_, Count, fetched, OPTIONAL)  /* the id of the last fetch that has ended */               \
    VALUE(_, Text, fetch_problem, OPTIONAL)                                                         \
    VALUE(_, Count, written, OPTIONAL)    /* the same for writes */                                 \
    VALUE(_, Flag, holds_stop, OPTIONAL)  /* it holds a signal back, for the sake of a last copy */ \
    VALUE(_, Flag, has_stashes, OPTIONAL) /* with earlier saves that are still to be put back */    \
    VALUE(_, Flag, is_off, OPTIONAL)      /* it has too little memory */                            \
    VALUE(_, Text, refusal, OPTIONAL)     /* why the state cannot be restored, by any attempt */
RECORD(KeepStatus, KEEP_STATUS_FIELDS);

#define PIECE_SOURCE_FIELDS(VALUE, LINK, _)                                   \
    LINK(_, Door, door, OPTIONAL)       /* unset for the node's own disk */   \
    VALUE(_, Flag, is_proven, OPTIONAL) /* both nodes have the job's token */ \
    VALUE(_, RankList, pieces, REQUIRED)
RECORD(PieceSource, PIECE_SOURCE_FIELDS);
LINK_LIST(PieceSourceList, PieceSource);

#define ASK_DIRECTIVE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Count, session, REQUIRED)       \
    VALUE(_, Flag, is_alone, OPTIONAL) /* no other node is there to fetch from it */
RECORD(AskDirective, ASK_DIRECTIVE_FIELDS);

#define RESTORE_DIRECTIVE_FIELDS(VALUE, LINK, _) VALUE(_, Edition, edition, REQUIRED)
RECORD(RestoreDirective, RESTORE_DIRECTIVE_FIELDS);

#define FETCH_DIRECTIVE_FIELDS(VALUE, LINK, _)                  \
    VALUE(_, Count, id, REQUIRED) /* 0 answers what it wants */ \
    VALUE(_, Edition, edition, REQUIRED)                        \
    VALUE(_, PieceSourceList, sources, REQUIRED)
RECORD(FetchDirective, FETCH_DIRECTIVE_FIELDS);

#define ROUND_DIRECTIVE_FIELDS(VALUE, LINK, _)                                  \
    VALUE(_, Edition, edition, REQUIRED) /* with the step at which it is due */ \
    VALUE(_, Edition, committed, REQUIRED)                                      \
    VALUE(_, Flag, parks, OPTIONAL)
RECORD(RoundDirective, ROUND_DIRECTIVE_FIELDS);

#define WRITE_DIRECTIVE_FIELDS(VALUE, LINK, _)                                                  \
    VALUE(_, Count, id, REQUIRED)                                                               \
    VALUE(_, Edition, edition, REQUIRED)                                                        \
    VALUE(_, RankList, pieces, REQUIRED)                                                        \
    VALUE(_, Count, settled, OPTIONAL) /* this serial is whole on disk, so older ones can go */ \
    VALUE(_, Flag, is_last, OPTIONAL)                                                           \
    VALUE(_, Flag, is_rescue, OPTIONAL) /* the job has no --keep-dir, so each node makes one */
RECORD(WriteDirective, WRITE_DIRECTIVE_FIELDS);

#define BARE_DIRECTIVE_FIELDS(VALUE, LINK, _)
RECORD(BareDirective, BARE_DIRECTIVE_FIELDS);

#define KEEP_DIRECTIVE_CASES(CASE, _)                                                                \
    CASE(_, KEEP_ASK, AskDirective, ask)             /* what do you hold? */                         \
    CASE(_, KEEP_RESTORE, RestoreDirective, restore) /* the session starts from this */              \
    CASE(_, KEEP_FETCH, FetchDirective, fetch)                                                       \
    CASE(_, KEEP_ROUND, RoundDirective, round)                                                       \
    CASE(_, KEEP_WRITE, WriteDirective, write)                                                       \
    CASE(_, KEEP_LET_GO, BareDirective, let_go)     /* a stop has nothing more to wait for */        \
    CASE(_, KEEP_REST, BareDirective, rest)         /* the session has no more rounds */             \
    CASE(_, KEEP_PUT_BACK, BareDirective, put_back) /* no rank of the last attempt saves any more */ \
    CASE(_, KEEP_RESUMED, BareDirective, resumed)   /* every rank is back at the kept step */
UNION(KeepDirective, KEEP_DIRECTIVE_CASES);

#define PIECE_SEAL_FIELDS(VALUE, LINK, _)  \
    VALUE(_, PieceNumber, piece, REQUIRED) \
    VALUE(_, Count, size, REQUIRED)        \
    VALUE(_, Flag, finite, REQUIRED)       \
    VALUE(_, Name, blake2b, ALWAYS)
RECORD(PieceSeal, PIECE_SEAL_FIELDS);
VALUE_LIST(PieceSealList, PieceSeal);

#define MANIFEST_FORMAT 1

/* The list of what one node wrote into a folder at one time. */
#define MANIFEST_FIELDS(VALUE, LINK, _)       \
    VALUE(_, Natural, format, REQUIRED)       \
    VALUE(_, Edition, edition, REQUIRED)      \
    VALUE(_, PieceSealList, pieces, REQUIRED) \
    VALUE(_, Name, checksum, REQUIRED)        \
    VALUE(_, Name, name, INTERNAL) /* of its own folder */
RECORD(Manifest, MANIFEST_FIELDS);
LINK_LIST(ManifestList, Manifest);
