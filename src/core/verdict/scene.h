/* A snapshot, read into the form that the reasoning uses. It borrows from the snapshot. */
#pragma once

#include "core/verdict/ledger.h"
#include "core/verdict/stack.h"
#include "model/snapshot.h"

/* A thread, in its process. What was not seen is an empty record, and never NULL. */
typedef struct {
    const SeenProcess *process;
    const SeenThread *thread;
    const Stack *stack;
    KernelWaitKind waits_for;
} Spot;

typedef enum {
    FAULT_NONE,
    FAULT_FINISHED,    /* it reached the end of its script */
    FAULT_CONSEQUENCE, /* it timed out on a peer, or lost one */
    FAULT_LEFT,        /* it left with 0, by choice or after an exception */
    FAULT_HANDLING,    /* it is alive, and dealing with an exception */
    FAULT_EXIT,        /* it gave a failing code, and no reason */
    FAULT_ERROR,       /* an exception or a signal ended it, or is ending it */
} FaultKind;

/* What went wrong inside one rank, traced to its first cause there. */
typedef struct {
    FaultKind kind;
    ErrorKind error_kind;  /* for FAULT_CONSEQUENCE */
    const Failure *record; /* the failure that it was read from, or NULL */
    const Stack *stack;    /* where it was raised; never NULL */
    const char *error;     /* NULL where the rank's exit is all that is known */
    const char *led_to;    /* the later error that hid it, or NULL */
    Hardware hardware;
    const char *reason;   /* the line in which the hardware's error was reported */
    bool error_is_reason; /* nothing but that line says what went wrong */
    bool was_caught;
    bool in_helper; /* in a child process, or a thread other than the main one */
    Nanos time;     /* NEVER if unknown */
} Fault;

typedef struct {
    int number;
    int node;
    bool answered;        /* through its node */
    const SeenRank *seen; /* empty if it did not, and never NULL */
    const RankExit *exit; /* NULL while it lives */
    SeenGroup joining;    /* the group that it is creating, as far as that is known; borrowed */
    Spot main;
    Spot focus;          /* the thread that `main` is waiting for, or `main` itself */
    const Stack *issued; /* the line of its oldest unfinished operation on a device, or NULL */
    size_t ended;        /* how many of its collectives come before the first that has not finished */
    Fault fault;
    bool has_left; /* it has ended, is ending, or has given up its groups */
    bool stopped;
    bool owes_aside;  /* its focus is a thread that others wait for, so what `main` waits for is beside the
                         point */
    bool uses_device; /* in any of its groups */
    bool has_unended; /* a group with `ends_unknown` */
    bool current;     /* its collectives are up to date */
} Rank;

typedef struct {
    const Snapshot *snapshot;
    Rank *ranks; /* by number */
    int size;
    Stack *stacks; /* those of the snapshot, then the empty one, then room for two more for each rank */
    size_t saved_stack_count;
    size_t stack_count;
    const char *test_entry; /* the function of heeler's that a test's runner entered the ranks through */
    Map ids;                /* for `look` and `site` */
    /* What is made along the way, and lives as long as the scene. */
    TextList kept_texts;
    StackList kept_stacks;
    SeenRankList kept_ranks;
} Scene;

/* Reads the ranks and their stacks, leaving `fault` empty and `focus` on the main thread. */
void scene_read(Scene *scene, const Snapshot *snapshot);
void scene_release(Scene *scene);

/* For the `stack` of a thread, a failure or an operation; the empty one if it has none. */
const Stack *scene_stack(const Scene *scene, MaybeNatural index);
const Stack *scene_empty_stack(const Scene *scene);

/* Adds a stack that is not in the snapshot, at most once for each rank, and takes over `frames`. */
const Stack *scene_add_stack(Scene *scene, FrameList frames);

/* Overrules what the spot's stack says, at most once for each rank. */
void scene_set_doing(Scene *scene, Spot *spot, Doing doing);

/* Takes over the text, which may be NULL, and returns it. */
const char *scene_keep_text(Scene *scene, char *text);

/* Gives the rank a `seen` of the scene's own, which may be changed. */
SeenRank *scene_amend_rank(Scene *scene, Rank *rank);

/* Greater than every `look` and `site`. */
size_t scene_id_count(const Scene *scene);

/* `process` and `thread` may be NULL. */
Spot scene_spot(const Scene *scene, const SeenProcess *process, const SeenThread *thread);

bool spot_has_process(const Spot *spot);
bool spot_uses_cpu(const Spot *spot);
bool spot_is_busy(const Spot *spot);
bool spot_is_moving(const Spot *spot);
bool process_is_stopped(const SeenProcess *process);
bool processes_share_command(const SeenProcess *a, const SeenProcess *b);

/* Its optimizer steps, or failing those its beats. */
int64_t rank_steps(const Rank *rank);

/* The innermost of its sections that is past its limit, or NULL. */
const SeenSection *rank_overdue_section(const Rank *rank);

typedef bool RankTest(const Rank *rank);

Numbers ranks_where(const Scene *scene, RankTest *test);

/* Keeps the ranks that pass the test, unless none does. Returns whether any did. */
bool ranks_narrow(Numbers *ranks, const Scene *scene, RankTest *test);
