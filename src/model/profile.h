/* Where the ranks' time goes: what one node sampled, and what is made of all nodes' samples. */
#pragma once

#include "model/model.h"

#define RECORDING_TIME_MAX (10 * MINUTE)
#define RECORDING_RATE_MAX 1000

INTEGER(RecordingTime, Nanos, 0, RECORDING_TIME_MAX);
INTEGER(RecordingRate, int, 0, RECORDING_RATE_MAX); /* samples of each rank in a second */

/* However long a recording lasts, it has no more than this. */
#define RECORDING_NODES_MAX 1024   /* in its tree */
#define RECORDING_COUNTS_MAX 512   /* in each of a rank's two lists */
#define RECORDING_MOMENTS_MAX 1024 /* and as many marks of steps */

#define TIME_USE_WORDS(WORD)                                                            \
    WORD(USE_COMPUTE, "compute")                                                        \
    WORD(USE_DEVICE, "device") /* waiting for its own GPU, which is in no collective */ \
    WORD(USE_DATA, "data")                                                              \
    WORD(USE_WAITING, "waiting")                                                        \
    WORD(USE_GC, "gc")                                                                  \
    WORD(USE_CHECKPOINT, "checkpoint")                                                  \
    WORD(USE_OTHER, "other") /* stopped, or not readable */
ENUM(TimeUse, TIME_USE_WORDS);
#define TIME_USE_COUNT (USE_OTHER + 1)

/* A frame, and with its ancestors a stack. */
#define STACK_NODE_FIELDS(VALUE, LINK, _)                                                         \
    VALUE(_, Natural, parent, REQUIRED) /* an earlier node */                                     \
    VALUE(_, Natural, file, REQUIRED)                                                             \
    VALUE(_, Natural, line, REQUIRED)                                                             \
    VALUE(_, Code, function, ALWAYS)                                                              \
    VALUE(_, Flag, own, REQUIRED) /* the user's, or the best in a stack that has none of those */ \
    VALUE(_, Text, source, ALWAYS)
ROW(StackNode, STACK_NODE_FIELDS);
VALUE_LIST(StackNodeList, StackNode);
VALUE_LIST(FileList, Code);

/* Node 0 is the root, and stands for no frame. */
#define STACK_TREE_FIELDS(VALUE, LINK, _) \
    VALUE(_, FileList, files, ALWAYS)     \
    VALUE(_, StackNodeList, nodes, ALWAYS)
RECORD(StackTree, STACK_TREE_FIELDS);

#define STACK_COUNT_FIELDS(VALUE, LINK, _)                                \
    VALUE(_, Natural, node, REQUIRED)                                     \
    VALUE(_, TimeUse, use, REQUIRED)                                      \
    VALUE(_, Flag, denied, REQUIRED) /* it was not given the processor */ \
    VALUE(_, Natural, samples, REQUIRED)                                  \
    VALUE(_, Natural, queued, REQUIRED) /* those in which its GPU had a collective to finish */
ROW(StackCount, STACK_COUNT_FIELDS);
VALUE_LIST(StackCountList, StackCount);

#define RANK_RECORDING_FIELDS(VALUE, LINK, _)                                                               \
    VALUE(_, Natural, rank, REQUIRED)                                                                       \
    VALUE(_, StackCountList, counts, ALWAYS)                                                                \
    VALUE(_, StackCountList, suppliers, OPTIONAL) /* the workers of its loader, while it waited for them */ \
    VALUE(_, Code, moments, OPTIONAL)    /* its first samples in order: see core/profile/moments.h */       \
    VALUE(_, Natural, running, OPTIONAL) /* the samples in which it had a processor */                      \
    VALUE(_, MaybeSeconds, step_s, OPTIONAL)                                                                \
    VALUE(_, Flag, confined, OPTIONAL)  /* by its affinity, priority or cgroup, more than heeler is */      \
    VALUE(_, Flag, transfers, OPTIONAL) /* it deals with single ranks, as a stage or a server does */       \
    VALUE(_, Text, problem, OPTIONAL)
RECORD(RankRecording, RANK_RECORDING_FIELDS);
LINK_LIST(RankRecordingList, RankRecording);

/* The moment at which a rank's count of steps was first seen to be this. */
#define STEP_MARK_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, moment, REQUIRED)  \
    VALUE(_, Count, step, REQUIRED)
ROW(StepMark, STEP_MARK_FIELDS);
VALUE_LIST(StepMarkList, StepMark);

#define RECORDING_FIELDS(VALUE, LINK, _)                   \
    VALUE(_, Name, host, OPTIONAL) /* the agent sets it */ \
    VALUE(_, Seconds, duration_s, OPTIONAL)                \
    VALUE(_, StackTree, tree, OPTIONAL)                    \
    VALUE(_, StepMarkList, marks, OPTIONAL)                \
    VALUE(_, RankRecordingList, ranks, OPTIONAL)
RECORD(Recording, RECORDING_FIELDS);
LINK_LIST(RecordingList, Recording);

#define HOLDUP_KIND_WORDS(WORD)           \
    WORD(HOLDUP_CODE, "code")             \
    WORD(HOLDUP_DATA, "data")             \
    WORD(HOLDUP_GC, "gc")                 \
    WORD(HOLDUP_CHECKPOINT, "checkpoint") \
    WORD(HOLDUP_CPU, "cpu")
ENUM(HoldupKind, HOLDUP_KIND_WORDS);

/* One thing that holds the job back. */
#define HOLDUP_FIELDS(VALUE, LINK, _)                  \
    VALUE(_, Numbers, ranks, REQUIRED) /* ascending */ \
    VALUE(_, HoldupKind, kind, REQUIRED)               \
    VALUE(_, Code, file, ALWAYS)                       \
    VALUE(_, MaybeInteger, line, ALWAYS)               \
    VALUE(_, Code, function, ALWAYS)                   \
    VALUE(_, Text, source, OPTIONAL)                   \
    VALUE(_, Share, share, REQUIRED)                   \
    VALUE(_, Text, summary, REQUIRED)                  \
    VALUE(_, Numbers, steady, INTERNAL) /* those of `ranks` that it makes stragglers */
RECORD(Holdup, HOLDUP_FIELDS);
LINK_LIST(HoldupList, Holdup);

#define USE_SHARES_FIELDS(VALUE, LINK, _) \
    VALUE(_, Share, compute, REQUIRED)    \
    VALUE(_, Share, data, REQUIRED)       \
    VALUE(_, Share, waiting, REQUIRED)    \
    VALUE(_, Share, gc, REQUIRED)         \
    VALUE(_, Share, checkpoint, REQUIRED) \
    VALUE(_, Share, other, REQUIRED)
RECORD(UseShares, USE_SHARES_FIELDS);

#define RANK_PROFILE_FIELDS(VALUE, LINK, _)                           \
    VALUE(_, Natural, rank, REQUIRED)                                 \
    VALUE(_, Name, host, OPTIONAL)                                    \
    VALUE(_, UseShares, shares, REQUIRED)                             \
    VALUE(_, Share, without_cpu, ALWAYS) /* a part of those shares */ \
    VALUE(_, Natural, samples, ALWAYS)                                \
    VALUE(_, Text, problem, OPTIONAL)
RECORD(RankProfile, RANK_PROFILE_FIELDS);
LINK_LIST(RankProfileList, RankProfile);

#define FLAME_RANKS_MAX 32
#define FLAME_NODES_MAX 8192

#define RANK_FLAME_FIELDS(VALUE, LINK, _)    \
    VALUE(_, Natural, rank, REQUIRED)        \
    VALUE(_, StackCountList, counts, ALWAYS) \
    VALUE(_, StackCountList, suppliers, ALWAYS)
RECORD(RankFlame, RANK_FLAME_FIELDS);
LINK_LIST(RankFlameList, RankFlame);

/* The stacks of some ranks, in one tree. */
#define FLAMES_FIELDS(VALUE, LINK, _)   \
    VALUE(_, StackTree, tree, REQUIRED) \
    VALUE(_, RankFlameList, ranks, REQUIRED)
RECORD(Flames, FLAMES_FIELDS);

#define PROFILE_FIELDS(VALUE, LINK, _)       \
    VALUE(_, MaybeSeconds, step_s, ALWAYS)   \
    VALUE(_, Seconds, duration_s, ALWAYS)    \
    VALUE(_, HoldupList, findings, REQUIRED) \
    VALUE(_, RankProfileList, ranks, ALWAYS) \
    LINK(_, Flames, flames, OPTIONAL)        \
    VALUE(_, RecordingList, parts, INTERNAL) /* for a comparison with a later one */
RECORD(Profile, PROFILE_FIELDS);
