/* Shared by the leader's files that keep state. Each calls only those above it. */
#pragma once

#include "core/job/leader_state.h"

/* leader_keep_census.c */

/* The sum of the statuses of the session's nodes. */
typedef struct {
    int silent; /* nodes that have not said all that they hold */
    int silent_spares;
    int world_size; /* 0 unless they agree */
    int64_t enlisted;
    int64_t served;
    int64_t resumed;
    int64_t step;
    Nanos step_time;
    MaybeCount reached;
    const char *inexact;
    bool follows_success;
    bool has_failed;
    bool has_finished;
    bool holds_stop;
    bool is_off;
} KeepTally;

/* NULL unless the node is in the attempt, and has answered in this session. */
const KeepStatus *keep_status_of(const Leader *leader, const Node *node);
KeepTally keep_tally(const Leader *leader);
HoldingList keep_holdings(const Leader *leader, bool on_disk_only);

/* Who has one piece. */
struct Holders {
    Node *in_memory; /* its own rank's node, if that has it */
    Node *on_disk;
    Node *only; /* NULL if none or several have it */
};

/* By piece, to free. */
Holders *keep_census(const Leader *leader, const Edition *edition);

/* Where `reader` can get a piece of what the session restores. Its node is NULL if nobody has that. */
typedef struct {
    const Node *node;
    bool is_on_disk;
} Supplier;
Supplier keep_find_supplier(Leader *leader, const Node *reader, int piece);

/* `holder` is `reader` itself for its disk. */
void keep_add_source(FetchDirective *fetch, const Node *reader, const Node *holder, int piece);

/* These take over what the directive owns. */
void keep_direct(Leader *leader, const Node *node, KeepDirective directive);
void keep_direct_attempt(Leader *leader, KeepDirective directive);

int64_t keep_next_serial(Leader *leader);
void keep_enter(Leader *leader, KeepingStage stage);

/* leader_keep_disk.c */
void flush_check(Leader *leader);
bool flush_needs_spare_slot(const Leader *leader);

/* leader_keep_round.c */
void rounds_begin(Leader *leader);
void rounds_check(Leader *leader, const KeepTally *tally);
bool rounds_are_parked(const Leader *leader);

/* leader_keep_restore.c */
void restore_begin_session(Leader *leader);
void restore_supply(Leader *leader, const Node *node);
void restore_refuse(Leader *leader, const char *reason);
void restore_check(Leader *leader, const KeepTally *tally);

/* leader_keep_restart.c */
void restart_request_check(Leader *leader, const KeepTally *tally);
