/* What a node is told to do with an attempt's ranks, and what it tells of them. */
#pragma once

#include "base/duration.h"
#include "model/incident.h"
#include "model/section_buckets.h"

enum {
    MAX_NODES = 65536,
    MAX_WORKERS_PER_NODE = 4096
};

INTEGER(NodeCount, int, 1, MAX_NODES);
INTEGER(NodeRank, int, 0, MAX_NODES - 1);
INTEGER(WorkerCount, int, 1, MAX_WORKERS_PER_NODE);
INTEGER(WorldSize, int, 1, MAX_RANKS);
INTEGER(PortNumber, int, 0, UINT16_MAX);
INTEGER(GlobalRank, int, 0, MAX_RANKS - 1);

#define PLANNED_INJECTION_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, spec, REQUIRED)               \
    VALUE(_, Name, fault, REQUIRED) /* what a random spec drew, and otherwise the spec */
RECORD(PlannedInjection, PLANNED_INJECTION_FIELDS);
LINK_LIST(PlannedInjectionList, PlannedInjection);

#define START_ORDER_FIELDS(VALUE, LINK, _)          \
    VALUE(_, SmallCount, attempt, REQUIRED)         \
    VALUE(_, SmallCount, restarts, REQUIRED)        \
    VALUE(_, Natural, max_restarts, REQUIRED)       \
    VALUE(_, SmallCount, blames, ALWAYS)            \
    VALUE(_, Flag, on_trial, ALWAYS)                \
    VALUE(_, NodeRank, node_rank, REQUIRED)         \
    VALUE(_, NodeCount, node_count, REQUIRED)       \
    VALUE(_, GlobalRank, first_rank, REQUIRED)      \
    VALUE(_, WorldSize, world_size, REQUIRED)       \
    VALUE(_, PortNumber, store_port, REQUIRED)      \
    VALUE(_, Flag, agent_store, ALWAYS)             \
    VALUE(_, Name, leader_host, REQUIRED)           \
    VALUE(_, WorkerCount, leader_workers, REQUIRED) \
    VALUE(_, PlannedInjectionList, faults, OPTIONAL)
RECORD(StartOrder, START_ORDER_FIELDS);

#define CAPTURE_ORDER_FIELDS(VALUE, LINK, _)                                    \
    VALUE(_, Natural, id, REQUIRED)                                             \
    VALUE(_, Flag, native, ALWAYS)  /* native frames too */                     \
    VALUE(_, Flag, ending, ALWAYS)  /* the ranks are likely to be ended next */ \
    VALUE(_, Flag, sampled, ALWAYS) /* two looks, for CPU use */
RECORD(CaptureOrder, CAPTURE_ORDER_FIELDS);

#define RECORD_ORDER_FIELDS(VALUE, LINK, _)                                                       \
    VALUE(_, Natural, id, REQUIRED)                                                               \
    VALUE(_, RecordingTime, duration, REQUIRED) /* 0 only ends the recording that is under way */ \
    VALUE(_, RecordingRate, rate, REQUIRED)
RECORD(RecordOrder, RECORD_ORDER_FIELDS);

INTEGER(Thousandths, int, -1, 1000);
INTEGER(ExitCodeOrRunning, int, -1, UINT8_MAX);
INTEGER(Microseconds, int64_t, 0, DURATION_MAX / MICROSECOND);
INTEGER(Milliseconds, int64_t, 0, DURATION_MAX / MILLISECOND);

enum {
    STILL_RUNNING = -1
};

/* Where one rank stands. Nodes send these with every pulse. */
#define STANDING_ROW_FIELDS(VALUE, LINK, _)                                                        \
    VALUE(_, StepNumber, step, REQUIRED)                                                           \
    VALUE(_, Microseconds, step_time, REQUIRED) /* the recent mean, or 0 where it is not known */  \
    VALUE(_, Thousandths, waiting, REQUIRED)    /* of that time spent inside collectives, or -1 */ \
    VALUE(_, Milliseconds, quiet, REQUIRED)     /* since its last progress, or its start */        \
    VALUE(_, ExitCodeOrRunning, exit_code, REQUIRED)                                               \
    VALUE(_, Text, section, ALWAYS) /* the innermost that has a name */
ROW(StandingRow, STANDING_ROW_FIELDS);
VALUE_LIST(StandingList, StandingRow);

#define MEMORY_GAUGE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Count, used, REQUIRED)         \
    VALUE(_, Count, limit, REQUIRED)        \
    VALUE(_, Flag, of_host, OPTIONAL)       \
    VALUE(_, Flag, kills_all, ALWAYS)       \
    VALUE(_, Count, growth, OPTIONAL) /* since the last pulse */
RECORD(MemoryGauge, MEMORY_GAUGE_FIELDS);

/* What a node's saves ask of the other nodes' ranks. Least first. */
#define SAVE_NEED_WORDS(WORD)           \
    WORD(SAVES_NEED_NOBODY, "nobody")   \
    WORD(SAVES_MAY_NEED_PEERS, "maybe") \
    WORD(SAVES_WAIT_FOR_PEERS, "peers")
ENUM(SaveNeed, SAVE_NEED_WORDS);

/* A rank whose script has failed, and whose process lives on. */
#define REMNANT_STATE_WORDS(WORD) \
    WORD(REMNANT_NONE, NULL)      \
    WORD(REMNANT_IDLE, "idle")    \
    WORD(REMNANT_WORKING, "working")
ENUM(RemnantState, REMNANT_STATE_WORDS);

/* A node's ranks, where another launcher starts them. The rows that come with it are in this order. */
#define ROLL_FIELDS(VALUE, LINK, _)                                                                 \
    VALUE(_, WorldSize, world_size, REQUIRED)                                                       \
    VALUE(_, Natural, round, REQUIRED) /* how often new ranks have taken the place of ended ones */ \
    VALUE(_, Numbers, ranks, REQUIRED) /* ascending */
RECORD(Roll, ROLL_FIELDS);

/* The number of the rank in a node's row, or -1. */
static inline int roll_rank_at(const Roll *roll, int first_rank, size_t row) {
    if (!roll)
        return first_rank + (int)row;
    int rank = row < roll->ranks.count ? roll->ranks.items[row] : -1;
    return rank < roll->world_size ? MAX(rank, -1) : -1;
}

/* A node's ranks at one moment. */
#define SAMPLE_FIELDS(VALUE, LINK, _)                                                                      \
    VALUE(_, Integer, progress, REQUIRED) /* differs from the last sample's if any rank has moved */       \
    VALUE(_, Count, steps, REQUIRED)      /* the most of any rank, of steps or beats */                    \
    VALUE(_, Count, events, REQUIRED)     /* the same for batches and collectives */                       \
    VALUE(_, Flag, watchdog, ALWAYS)      /* one has fired, and waits for a look */                        \
    VALUE(_, Flag, limited, ALWAYS)                                                                        \
    VALUE(_, Flag, overdue, ALWAYS)                                                                        \
    VALUE(_, Flag, held, ALWAYS)         /* output has held the workers up */                              \
    VALUE(_, NanosList, waiting, ALWAYS) /* each rank's total time in collectives, or -1 */                \
    VALUE(_, StandingList, standings, ALWAYS)                                                              \
    VALUE(_, RemnantState, remnant, OPTIONAL)                                                              \
    VALUE(_, SaveNeed, saving, OPTIONAL)                                                                   \
    VALUE(_, Nanos, saved_for, OPTIONAL) /* the most that any rank's steps have waited for saves */        \
    VALUE(_, MaybeInteger, origin,                                                                         \
          OPTIONAL) /* the job's own number of the step before this attempt's first */                     \
    VALUE(_, Flag, has_new_optimizer, OPTIONAL) /* which counts from 0, even if the weights were loaded */ \
    VALUE(_, Numbers, nonfinite, OPTIONAL)      /* ranks whose parameters have been, ascending */          \
    VALUE(_, Flag, is_last, OPTIONAL)           /* the workers have all ended */                           \
    LINK(_, Leak, leak, OPTIONAL)                                                                          \
    LINK(_, Roll, roll, OPTIONAL)                                                                          \
    LINK(_, MemoryGauge, memory, OPTIONAL)
RECORD(Sample, SAMPLE_FIELDS);

#define MOST_IN_BUCKET (INT64_C(1) << 53) /* so that the sum of all buckets cannot overflow */
INTEGER(BucketCount, int64_t, 0, MOST_IN_BUCKET);
INTEGER(BucketIndex, int, 0, SECTION_BUCKETS - 1);

#define BUCKET_FIELDS(VALUE, LINK, _)       \
    VALUE(_, BucketIndex, bucket, REQUIRED) \
    VALUE(_, BucketCount, count, REQUIRED)
ROW(Bucket, BUCKET_FIELDS);
VALUE_LIST(BucketList, Bucket);

/* The lengths of the finished sections of one name: a histogram, since medians do not add up. */
#define SECTION_TALLY_FIELDS(VALUE, LINK, _) \
    VALUE(_, Text, name, REQUIRED)           \
    VALUE(_, Nanos, longest, REQUIRED)       \
    VALUE(_, BucketList, buckets, REQUIRED)
RECORD(SectionTally, SECTION_TALLY_FIELDS);
KEYED_LIST(SectionTallyList, SectionTally);

/* The attempt's processes have gone from a node. */
#define STOPPED_FIELDS(VALUE, LINK, _)                                              \
    VALUE(_, Natural, ranks, REQUIRED)                                              \
    VALUE(_, Natural, others, REQUIRED)                                             \
    VALUE(_, SurvivorList, survivors, ALWAYS)                                       \
    VALUE(_, SurvivorList, left_running, ALWAYS)                                    \
    VALUE(_, Flag, cut_short, ALWAYS) /* some of those left running were at work */ \
    VALUE(_, StandingList, standings, ALWAYS)                                       \
    LINK(_, Roll, roll, OPTIONAL)                                                   \
    VALUE(_, TornSaveList, torn, ALWAYS)                                            \
    VALUE(_, SectionTallyList, sections, ALWAYS)
RECORD(Stopped, STOPPED_FIELDS);

/* An injected fault has struck a rank. */
#define FIRED_FIELDS(VALUE, LINK, _)     \
    VALUE(_, Name, spec, REQUIRED)       \
    VALUE(_, Name, fault, REQUIRED)      \
    VALUE(_, GlobalRank, rank, REQUIRED) \
    VALUE(_, Seconds, time, REQUIRED)    \
    VALUE(_, StepNumber, step, REQUIRED) \
    VALUE(_, Flag, numbered, ALWAYS)
RECORD(Fired, FIRED_FIELDS);
