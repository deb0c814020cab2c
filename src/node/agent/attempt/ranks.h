/* The table of this node's ranks in one attempt. It does not know how they are started. */
#pragma once

#include "base/error.h"
#include "model/attempt.h"
#include "node/agent/attempt/sd_notify.h"
#include "node/proc/tree.h"

typedef struct {
    int rank;
    int world_size;
    int local_rank;    /* of the worker that heeler started: this one, or the one above it */
    bool is_command;   /* as the user typed it */
    bool is_announced; /* another launcher started it */
    bool is_launcher;  /* it has turned out to be no rank, and only its progress counts */
    pid_t pid;         /* 0 until it has a process */
    RankExit *exit;    /* NULL until that has ended */
    int64_t oom_kills;
    bool injected; /* a fault that sends a signal has struck it */
    PulsePage *page;
    int page_fd; /* a negative errno where the page could not be shared */
    NotifySocket notify;
    size_t probed_as;    /* its place in the last capture's request, from 1 */
    ProcessInfo process; /* these three are for an announced one */
    ProcessInfo parent;
    Watch departure;
} Rank;

typedef struct {
    const StartOrder *order; /* NULL between attempts */
    Nanos started_at;
    LIST_OF(Rank *) list; /* the workers by local rank, and then those that were announced */
    bool has_roll;        /* some have been */
    int round;            /* how often they have taken the place of ended ones */
    Numbers dying;        /* the pids of those that count as ended before they can be reaped, ascending */
} Ranks;

static inline bool rank_is_running(const Rank *rank) {
    return rank->pid && !rank->exit;
}

static inline bool rank_is_announced_and_live(const Rank *rank) {
    return rank->is_announced && !rank->is_launcher && !rank->exit;
}

static inline bool rank_has_succeeded(const Rank *rank) {
    return rank->exit && KNOWN_OR(rank->exit->code, -1) == 0;
}

/* Enters a rank, with a page and no process yet. Returns NULL if there can be no page. */
Rank *ranks_add(Ranks *ranks, int number, int world_size, Error *error);
void ranks_remove(Ranks *ranks, Rank *rank, Loop *loop);
char *rank_page_path(const Rank *rank);

/* These are for announced ranks. Recount after entering or dismissing any. */
void rank_dismiss(Rank *rank);
void rank_forget_process(Rank *rank, Loop *loop);
void ranks_recount(Ranks *ranks);

/* NULL where the ranks are the workers. */
Roll *ranks_roll(const Ranks *ranks);

/* Whether announced ranks have all succeeded, and their command goes on with other work, or raised in it. */
bool ranks_are_outlived(const Ranks *ranks);

/* The same, however they ended, unless the launcher of one that failed is still there, and so may hang. */
bool ranks_are_done_with(const Ranks *ranks);

bool ranks_have_running_worker(const Ranks *ranks);

/* For when their processes have gone. */
void ranks_release(Ranks *ranks, Loop *loop);

Rank *ranks_with_pid(const Ranks *ranks, pid_t pid); /* among those still running */

/* `status` is as wait() gives it, or STATUS_UNKNOWN. */
void rank_note_ended(Rank *rank, int status);

/* Whether this process of the rank's is a Python, and so no wrapper. */
bool rank_process_is_python(const Rank *rank, pid_t pid);

/* Tells the pages that the job came back from suspension at that moment, unless it is 0. */
void ranks_note_resumed(Ranks *ranks, Nanos at);

/* Lets watchdogs act, and failed ranks end, that have been waiting for the job to be looked at. */
void ranks_unleash(Ranks *ranks);
void rank_let_go(Rank *rank);

/* Signals the rank, and the Python behind it if it is a wrapper, but not that Python's own children, such as
 * data-loader workers. Adds them to `signalled`, unless that is NULL. */
void ranks_signal_one(const Rank *rank, int signal, ProcessList *signalled);

/* The same, but a command's wrapper that catches the signal is left to pass it on. */
void ranks_ask_one(const Rank *rank, int signal, ProcessList *signalled);

/* Announced ranks get their signals from their launcher. */
void ranks_signal(const Ranks *ranks, int signal);
