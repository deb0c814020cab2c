/* One run through a section's `with` block, and the delivery of its Timeout.
 *
 * A Timeout is never raised after its block has ended, because each way of delivering one checks under the
 * GIL that the block is open, and __exit__, which is C from its first instruction, closes it under the GIL.
 */
#pragma once

#include "worker/lib/python/native.h"

#include "worker/lib/python/alarms.h"

typedef struct Block {
    Alarm alarm; /* first, so that an Alarm is its Block */
    /* The GIL guards the rest. */
    int references;
    Nanos first_postponed_at;
    bool closed;
    bool parked;             /* expired while suspended, so the supervisor is not shown the limit */
    bool watches_yields;     /* of `frame` */
    bool cancel_requested;   /* of `task` */
    long cancels_seen;       /* of those that `task` has carried out */
    bool was_struck;         /* by any exception of ours, so that the next is an Overrun */
    bool may_hold_overrun;   /* one was sent, and is to become a Timeout at the block's end */
    unsigned long thread;    /* that entered it */
    unsigned long posted_to; /* the thread that has its Timeout pending, or 0 */
    pid_t tid;
    PyObject *name;     /* str or None */
    PyObject *frame;    /* of the generator, coroutine or greenlet that holds it, or NULL */
    PyObject *task;     /* a heeler._cancelling.Canceller, or NULL */
    PyObject *raised;   /* the latest exception, unless that was a cancel; or NULL */
    struct Block *next; /* of the same section object */
} Block;

void block_release(Block *block);

/* For a block with a limit, before it opens. May run Python code. Returns -1 with an exception set. */
int delivery_prepare(Block *block);

/* Takes back whatever is on its way, and cancels the alarm. Returns -1 if another exception arrived. */
int delivery_withdraw(Block *block);

/* After that: raises the Timeout that is still owed, if any, and returns -1. `error` is what the block is
 * ending with, or None. */
int delivery_settle(Block *block, PyObject *error);
