/* All that heeler saw of a job at one moment. docs/reference/snapshot.md says what each field means. */
#pragma once

#include "model/dealings.h"
#include "model/failure_kind.h"
#include "model/gpu_health.h"
#include "model/profile.h"
#include "model/route.h"

#define SNAPSHOT_FORMAT 1

DESCRIBE_ENUM(FailureKind, FAILURE_KIND_WORDS);

#define FAILURE_FIELDS(VALUE, LINK, _)         \
    VALUE(_, FailureKind, kind, REQUIRED)      \
    VALUE(_, MaybeNanos, time, OPTIONAL)       \
    VALUE(_, Int, pid, OPTIONAL)               \
    VALUE(_, Int, tid, OPTIONAL)               \
    VALUE(_, Name, thread, OPTIONAL)           \
    VALUE(_, Text, error, OPTIONAL)            \
    VALUE(_, MaybeInt, code, OPTIONAL)         \
    VALUE(_, Int, sender, OPTIONAL)            \
    VALUE(_, Integer, steps, ALWAYS)           \
    VALUE(_, Integer, steps_since, ALWAYS)     \
    STACK_FIELDS(VALUE, _)                     \
    VALUE(_, FrameList, main_frames, OPTIONAL) \
    VALUE(_, IntegerList, reaches, OPTIONAL)   \
    LINK(_, SeenException, context, OPTIONAL)
RECORD(Failure, FAILURE_FIELDS);
LINK_LIST(FailureList, Failure);

#define RANK_EXIT_FIELDS(VALUE, LINK, _) \
    VALUE(_, MaybeInt, code, OPTIONAL)   \
    VALUE(_, MaybeInt, signal, OPTIONAL) \
    VALUE(_, MaybeNanos, time, OPTIONAL)
RECORD(RankExit, RANK_EXIT_FIELDS);

#define SEEN_COMPLAINT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, text, REQUIRED)            \
    VALUE(_, Real, age_s, ALWAYS)
RECORD(SeenComplaint, SEEN_COMPLAINT_FIELDS);
LINK_LIST(SeenComplaintList, SeenComplaint);

#define SEEN_SECTION_FIELDS(VALUE, LINK, _)   \
    VALUE(_, Text, name, OPTIONAL)            \
    VALUE(_, Int, pid, OPTIONAL)              \
    VALUE(_, Int, tid, OPTIONAL)              \
    VALUE(_, Seconds, elapsed_s, ALWAYS)      \
    VALUE(_, MaybeSeconds, limit_s, OPTIONAL) \
    VALUE(_, Flag, overdue, ALWAYS)
RECORD(SeenSection, SEEN_SECTION_FIELDS);
LINK_LIST(SeenSectionList, SeenSection);

#define SEEN_WATCHDOG_FIELDS(VALUE, LINK, _) \
    VALUE(_, Flag, acted, ALWAYS)            \
    VALUE(_, Seconds, quiet_s, ALWAYS)       \
    VALUE(_, Int, signal, ALWAYS)
RECORD(SeenWatchdog, SEEN_WATCHDOG_FIELDS);

#define SEEN_RANK_FIELDS(VALUE, LINK, _)               \
    VALUE(_, Natural, rank, REQUIRED)                  \
    VALUE(_, MaybeNatural, local_rank, OPTIONAL)       \
    VALUE(_, MaybeNatural, node, OPTIONAL)             \
    VALUE(_, Name, host, OPTIONAL)                     \
    VALUE(_, MaybeInt, pid, OPTIONAL)                  \
    VALUE(_, Int, owner, OPTIONAL)                     \
    VALUE(_, Int, trainer, OPTIONAL)                   \
    LINK(_, RankExit, exit, OPTIONAL)                  \
    VALUE(_, Flag, announced, OPTIONAL)                \
    VALUE(_, Flag, injected, OPTIONAL)                 \
    VALUE(_, Flag, severed, OPTIONAL)                  \
    VALUE(_, Count, oom_kills, OPTIONAL)               \
    VALUE(_, Lines, output, OPTIONAL)                  \
    VALUE(_, SeenComplaintList, complaints, OPTIONAL)  \
    VALUE(_, Name, gpu, OPTIONAL)                      \
    LINK(_, GpuHealth, gpu_health, OPTIONAL)           \
    VALUE(_, MaybeCount, steps, OPTIONAL)              \
    VALUE(_, MaybeCount, beats, OPTIONAL)              \
    VALUE(_, MaybeCount, batches, OPTIONAL)            \
    VALUE(_, MaybeStepNumber, step_number, OPTIONAL)   \
    VALUE(_, SeenSectionList, sections, ALWAYS)        \
    VALUE(_, Name, torn, OPTIONAL)                     \
    VALUE(_, Name, last_read, OPTIONAL)                \
    LINK(_, SeenWatchdog, watchdog, OPTIONAL)          \
    VALUE(_, Code, test_entry, OPTIONAL)               \
    VALUE(_, Flag, test_over, OPTIONAL)                \
    VALUE(_, Flag, test_failed, OPTIONAL)              \
    VALUE(_, SeenProcessList, processes, ALWAYS)       \
    VALUE(_, FailureList, failures, ALWAYS)            \
    VALUE(_, MaybeFlag, collectives_current, OPTIONAL) \
    VALUE(_, SeenGroupList, groups, ALWAYS)            \
    VALUE(_, CollectiveList, collectives, ALWAYS)      \
    VALUE(_, TransferList, transfers, ALWAYS)          \
    LINK(_, Joining, joining, OPTIONAL)                \
    VALUE(_, MaybeCount, splits, OPTIONAL)             \
    VALUE(_, MaybeNatural, route, OPTIONAL)            \
    VALUE(_, Flag, unlisted_work, OPTIONAL)
RECORD(SeenRank, SEEN_RANK_FIELDS);
LINK_LIST(SeenRankList, SeenRank, .folds = true);

#define STORE_CLIENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, address, OPTIONAL)       \
    VALUE(_, TextList, waits_for, ALWAYS)   \
    VALUE(_, TextList, last_set, ALWAYS)
RECORD(StoreClient, STORE_CLIENT_FIELDS);
LINK_LIST(StoreClientList, StoreClient);

#define SEEN_STORE_FIELDS(VALUE, LINK, _)      \
    VALUE(_, Count, keys, ALWAYS)              \
    VALUE(_, StoreClientList, clients, ALWAYS) \
    VALUE(_, Count, clients_left_out, OPTIONAL)
RECORD(SeenStore, SEEN_STORE_FIELDS);

#define LOST_NODE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Int, node, ALWAYS)          \
    VALUE(_, Name, host, OPTIONAL)       \
    VALUE(_, Int, first_rank, REQUIRED)  \
    VALUE(_, Natural, workers, REQUIRED) \
    VALUE(_, Name, reason, OPTIONAL)     \
    VALUE(_, Flag, out_of_memory, OPTIONAL)
RECORD(LostNode, LOST_NODE_FIELDS);
LINK_LIST(LostNodeList, LostNode);

#define STRAGGLER_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, rank, REQUIRED)    \
    VALUE(_, Real, outside, ALWAYS)      \
    VALUE(_, Real, typical, ALWAYS)
RECORD(Straggler, STRAGGLER_FIELDS);
LINK_LIST(StragglerList, Straggler);

/* Ranks whose memory grows so that it will reach the limit. Sizes are in bytes. */
#define LEAK_FIELDS(VALUE, LINK, _)                                   \
    VALUE(_, Numbers, ranks, REQUIRED) /* ascending */                \
    VALUE(_, Count, rate, REQUIRED)    /* of them all, in a second */ \
    VALUE(_, Count, used, REQUIRED)                                   \
    VALUE(_, Count, limit, REQUIRED)                                  \
    VALUE(_, Flag, of_host, ALWAYS) /* and otherwise of a cgroup */   \
    VALUE(_, Seconds, left_s, REQUIRED)                               \
    VALUE(_, Flag, is_copied, OPTIONAL) /* mostly pages that forked children copy */
RECORD(Leak, LEAK_FIELDS);

/* What the leader has found wrong with a job that runs on. */
#define SYMPTOMS_FIELDS(VALUE, LINK, _)            \
    VALUE(_, HoldupList, holdups, OPTIONAL)        \
    VALUE(_, MaybeSeconds, usual_step_s, OPTIONAL) \
    VALUE(_, MaybeSeconds, slow_step_s, OPTIONAL)  \
    LINK(_, Leak, leak, OPTIONAL)                  \
    VALUE(_, Numbers, nonfinite, OPTIONAL) /* ranks, ascending */
RECORD(Symptoms, SYMPTOMS_FIELDS);

#define SEEN_LAUNCHER_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, host, OPTIONAL)           \
    LINK(_, RankExit, exit, REQUIRED)
RECORD(SeenLauncher, SEEN_LAUNCHER_FIELDS);

#define TRIGGER_WORDS(WORD)              \
    WORD(TRIGGER_NONE, NULL)             \
    WORD(TRIGGER_WHY, "why")             \
    WORD(TRIGGER_CRASH, "crash")         \
    WORD(TRIGGER_HANG, "hang")           \
    WORD(TRIGGER_STALL, "stall")         \
    WORD(TRIGGER_DEADLINE, "deadline")   \
    WORD(TRIGGER_WATCHDOG, "watchdog")   \
    WORD(TRIGGER_STRAGGLER, "straggler") \
    WORD(TRIGGER_NODE_LOST, "node_lost") \
    WORD(TRIGGER_SLOWDOWN, "slowdown")   \
    WORD(TRIGGER_MEMORY, "memory")       \
    WORD(TRIGGER_NONFINITE, "nonfinite")
ENUM(Trigger, TRIGGER_WORDS);

#define SNAPSHOT_FIELDS(VALUE, LINK, _)           \
    VALUE(_, Natural, format, OPTIONAL)           \
    VALUE(_, Trigger, trigger, OPTIONAL)          \
    VALUE(_, MaybeCount, world_size, OPTIONAL)    \
    VALUE(_, MaybeSeconds, quiet_s, OPTIONAL)     \
    VALUE(_, MaybeSeconds, step_s, OPTIONAL)      \
    VALUE(_, MaybeFlag, stepped, OPTIONAL)        \
    VALUE(_, SeenRankList, ranks, REQUIRED)       \
    VALUE(_, StackList, stacks, ALWAYS)           \
    VALUE(_, RouteList, routes, OPTIONAL)         \
    VALUE(_, ListingList, listings, OPTIONAL)     \
    LINK(_, SeenStore, store, OPTIONAL)           \
    LINK(_, SeenLauncher, launcher, OPTIONAL)     \
    VALUE(_, Numbers, orphans, OPTIONAL)          \
    VALUE(_, LostNodeList, lost_nodes, OPTIONAL)  \
    VALUE(_, StragglerList, stragglers, OPTIONAL) \
    LINK(_, Symptoms, symptoms, OPTIONAL)
RECORD(Snapshot, SNAPSHOT_FIELDS);
LINK_LIST(SnapshotList, Snapshot);
