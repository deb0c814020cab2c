/* What the leader knows of the job's kept state. The files leader_keep*.c work on it. */
#pragma once

#include "core/job/holdings.h"
#include "model/report.h"

typedef enum {
    KEEPING_IDLE,      /* no rank of this attempt has enlisted */
    KEEPING_ASKING,    /* what the nodes hold */
    KEEPING_RESTORING, /* until every rank has enlisted, and has what it starts from */
    KEEPING_GUARDING,  /* until each piece is on a second node */
    KEEPING_BETWEEN,   /* rounds */
    KEEPING_COPYING,
    KEEPING_OVER, /* no round of this session can be whole any more */
} KeepingStage;

/* A user's `heeler restart`. */
typedef struct {
    bool is_open;
    bool insists;
    int peer;
    int question;
    Nanos since;
} RestartRequest;

/* What lasts for one session. */
typedef struct {
    int64_t id; /* 0 for none */
    KeepingStage stage;
    Nanos since; /* this stage began */

    Edition restored;
    ResumeSource source;
    MaybeCount repeated;
    bool has_resumed;
    bool told_of_absentees;

    WholeState copy; /* of the last round; while it is copied, the step is the one that is due */
    int rounds;
    bool parks;
    Nanos gap; /* that `auto` meant to leave before it */
    int misses;
    int failed_guards;
} KeepSession;

typedef struct Holders Holders;

typedef struct {
    int64_t origin;
    int64_t serial;        /* the highest that it has given out or heard of */
    bool has_news;         /* since the last check */
    Nanos next_check;      /* news waits until then */
    bool may_have_stashes; /* some node */
    bool has_chosen;
    WholeState committed;
    KeepSession session;
    Holders *suppliers;    /* of what it restores; NULL until needed, and again when a node goes */
    int64_t last_restored; /* a serial */
    int barren_sessions;   /* in a row that have started from it */
    Nanos costs[2];        /* of the last two copies */

    Edition flushing; /* all zeroes unless it is being written */
    int64_t flushed;  /* the last serial that was */
    Nanos flushed_at; /* or when that began */

    RestartRequest restart;
    int64_t promised; /* the serial from which the last `heeler restart` went on */
    bool was_refused;
    bool told_of_infinity;
    bool told_of_no_guard;
} Keeping;
