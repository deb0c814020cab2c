/* The part of the page through which a rank hands its training state to its agent, and gets it back.
 *
 * State is kept in pieces. Each is one safetensors image in a memfd of the agent's, which never reads inside
 * it. A rank has a piece of its own, and each node has one for what all ranks have alike. There are two slots
 * for each piece: one holds the newest state that is whole everywhere, and a round fills the other.
 *
 * A rank opens the agent's descriptors as it does the page, through /proc. After it has written a field here,
 * it writes a byte to `bell`. After the agent has written one, it adds 1 to `news`, which is a futex. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/clock.h"
#include "page/evidence.h"

#define KEEP_SLOTS 2
#define KEEP_STASHES 8
#define KEEP_STASH_SIZE 1024
/* A value that no stray write is likely to leave. */
#define KEEP_ENLISTED UINT32_C(0x4b454550)

typedef enum {
    PIECE_OWN,
    PIECE_SHARED,
    PIECE_KINDS
} PieceKind;

typedef enum {
    RESTORE_UNASKED,
    RESTORE_PENDING, /* the pieces are on their way from another node or the disk */
    RESTORE_NOTHING,
    RESTORE_READY,
} RestoreState;

typedef enum {
    COPY_WHOLE = 1,
    COPY_SKIPPED, /* the rank was past the step, or gave up waiting for the round */
} CopyResult;

/* What the agent writes. */
typedef struct {
    _Atomic uint32_t news;
    int32_t agent; /* its pid, or 0 where nothing can be kept */
    int32_t bell;
    uint32_t in_frameworks; /* --keep */
    int64_t every;          /* --keep-every, or 0 for auto */

    /* Set once the rank has enlisted. */
    _Atomic uint32_t restore;
    uint32_t writes_shared;
    int32_t slots[KEEP_SLOTS][PIECE_KINDS];
    int32_t restore_from[PIECE_KINDS];
    int32_t restore_witness; /* after a change of size: another old rank's own piece, or else -1 */
    int32_t restore_world_size;
    int64_t restore_step;
    int64_t session; /* the same for all ranks that start together */
    _Atomic uint32_t have_all_resumed;

    _Atomic uint64_t room[PIECE_KINDS]; /* in each slot */
    _Atomic uint32_t is_off;            /* there is too little memory, and the agent has said so */

    /* A round is one copy from every rank, at the first chance at which its step is `due` or more. It begins
     * when the last has been committed or given up, and only then may its slot be written. */
    _Atomic uint32_t round; /* from 1, and written last */
    uint32_t slot;
    int64_t due;
    uint32_t parks; /* the rank waits at that step until another round begins, or it is ended */
} KeepOrders;

/* What the rank writes. */
typedef struct {
    _Atomic uint32_t enlisted; /* KEEP_ENLISTED once it has called keep() */
    _Atomic int64_t step;      /* finished optimizer steps, over all attempts */
    _Atomic uint64_t wanted[PIECE_KINDS];

    _Atomic uint32_t round; /* that the following answer, and written last */
    uint32_t result;
    uint32_t is_finite;
    int64_t copied_step;
    uint64_t sizes[PIECE_KINDS];
    Nanos pause; /* that this copy cost the training thread */
    Nanos took;

    _Atomic uint32_t resumed; /* it has the state, as exactly as `inexact` says */
    EVIDENCE_TEXT(256) inexact;
    _Atomic uint32_t
        refused; /* the state does not fit this job, so no restart can help, and it must stay whole */
    EVIDENCE_TEXT(512) refusal;
    char stashes[KEEP_STASHES][KEEP_STASH_SIZE]; /* those of page/stash.h that it may have used */
} KeepAnswers;

typedef struct {
    KeepOrders orders;
    _Alignas(64) KeepAnswers answers;
} PulseKeep;
