/* The part of the page that says which saves a rank is in, and the gate by which a stop keeps it out of its
 * next one. Any of the rank's processes may write it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/clock.h"

#define SAVE_SLOTS 32
#define SAVE_PATH_SIZE 1024
#define SAVE_PARTS 64

/* Values that no stray write is likely to leave. */
typedef enum {
    SAVE_FREE,
    SAVE_AT_GATE = 0x53415601,
    SAVE_OPEN,
    SAVE_BROKEN, /* an exception ended it */
    SAVE_TAKEN,  /* it has yet to ask the gate, which may let it through */
} SaveState;

typedef enum {
    SAVE_FILE,       /* one file, which the call creates */
    SAVE_STREAM,     /* into a file that is already open, so that it is too late to hold it back */
    SAVE_JOINT,      /* several files, perhaps with collectives between them */
    SAVE_SECTION,    /* the same, with the path of the file that it opened last */
    SAVE_BACKGROUND, /* a joint save that goes on after the call that began it */
} SaveKind;

typedef enum {
    GATE_OPEN,
    GATE_FOR_LATECOMERS = 0x47415401, /* peers are in a save that this rank has yet to join */
    GATE_FOR_PARTS,        /* with no step since its last save, another path is part of that checkpoint */
    GATE_FOR_UNLIKE_PARTS, /* but not one that differs only in its numbers */
} SaveGate;

typedef struct {
    _Atomic uint32_t state;
    uint32_t kind;
    int32_t pid;
    int32_t tid;
    Nanos began;
    uint64_t progress; /* when it broke */
    char path[SAVE_PATH_SIZE];
} SaveSlot;

typedef struct {
    _Atomic uint32_t gate; /* the agent's to set */
    _Atomic uint32_t slots_used;
    _Atomic uint64_t begun;
    _Atomic uint64_t
        calls_out;          /* connections and datagrams, which may be over between two looks from outside */
    _Atomic Nanos ended_at; /* of the last save */
    _Atomic Nanos spent;    /* in all, by the main thread */
    _Atomic uint64_t progress;    /* at that time */
    _Atomic uint64_t series_mark; /* of paths that differ only in their numbers, with no step between */
    _Atomic uint64_t series_length;
    _Atomic Nanos series_began;
    _Atomic uint32_t mark_count;
    uint64_t marks[SAVE_PARTS]; /* hashes of the last checkpoint's paths, with and without digits */
    _Atomic int32_t writer;     /* the pid that opened `written`, and may have it open still */
    uint64_t read_progress;     /* when `read` was opened */
    char written[SAVE_PATH_SIZE];
    char read[SAVE_PATH_SIZE];
    SaveSlot slots[SAVE_SLOTS];
} PulseSaves;
