/* A verdict, and what followed it. docs/reference/report.md says what each field means. */
#pragma once

#include "model/snapshot.h"

#define INCIDENT_KIND_WORDS(WORD)         \
    WORD(INCIDENT_CRASH, "crash")         \
    WORD(INCIDENT_HANG, "hang")           \
    WORD(INCIDENT_STALL, "stall")         \
    WORD(INCIDENT_DEADLINE, "deadline")   \
    WORD(INCIDENT_STRAGGLER, "straggler") \
    WORD(INCIDENT_NODE_LOST, "node_lost") \
    WORD(INCIDENT_SLOWDOWN, "slowdown")   \
    WORD(INCIDENT_MEMORY, "memory")       \
    WORD(INCIDENT_NONFINITE, "nonfinite")
ENUM(IncidentKind, INCIDENT_KIND_WORDS);

#define FAILURE_CAUSE_WORDS(WORD)                     \
    WORD(DUE_TO_NOTHING, NULL) /* it is no failure */ \
    WORD(DUE_TO_UNKNOWN, "unknown")                   \
    WORD(DUE_TO_CODE, "code")                         \
    WORD(DUE_TO_MEMORY, "memory")                     \
    WORD(DUE_TO_DISK, "disk")                         \
    WORD(DUE_TO_GPU, "gpu")                           \
    WORD(DUE_TO_NETWORK, "network")                   \
    WORD(DUE_TO_NODE, "node")                         \
    WORD(DUE_TO_SIGNAL, "signal")
ENUM(FailureCause, FAILURE_CAUSE_WORDS);

/* Weakest first. */
#define CONFIDENCE_WORDS(WORD)        \
    WORD(CONFIDENCE_UNSURE, "unsure") \
    WORD(CONFIDENCE_LIKELY, "likely") \
    WORD(CONFIDENCE_CERTAIN, "certain")
ENUM(Confidence, CONFIDENCE_WORDS);

#define INCIDENT_ACTION_WORDS(WORD) \
    WORD(WAS_REPORTED, "reported")  \
    WORD(WAS_STOPPED, "stopped")    \
    WORD(WAS_RESTARTED, "restarted")
ENUM(IncidentAction, INCIDENT_ACTION_WORDS);

#define CULPRIT_FIELDS(VALUE, LINK, _)     \
    VALUE(_, Natural, rank, REQUIRED)      \
    VALUE(_, Name, host, PROMISED)         \
    VALUE(_, MaybeInt, pid, PROMISED)      \
    VALUE(_, Code, file, PROMISED)         \
    VALUE(_, MaybeInteger, line, PROMISED) \
    VALUE(_, Code, function, PROMISED)     \
    VALUE(_, Text, source, ALWAYS)         \
    LINK(_, Frame, via, OPTIONAL)          \
    VALUE(_, Text, error, PROMISED)        \
    VALUE(_, TextList, evidence, PROMISED) \
    VALUE(_, TextList, output, ALWAYS)     \
    VALUE(_, FrameList, frames, OPTIONAL)  \
    VALUE(_, Name, frames_of, OPTIONAL)
RECORD(Culprit, CULPRIT_FIELDS);
LINK_LIST(CulpritList, Culprit);

#define PARTING_FIELDS(VALUE, LINK, _) \
    VALUE(_, Code, file, REQUIRED)     \
    VALUE(_, Natural, line, REQUIRED)  \
    VALUE(_, Text, source, ALWAYS)     \
    VALUE(_, Text, reason, ALWAYS)
RECORD(Parting, PARTING_FIELDS);
LINK_LIST(PartingList, Parting);

#define RANK_GROUP_FIELDS(VALUE, LINK, _) \
    VALUE(_, RankList, ranks, REQUIRED)   \
    VALUE(_, FrameList, frames, PROMISED) \
    VALUE(_, Name, state, OPTIONAL)
RECORD(RankGroup, RANK_GROUP_FIELDS);
LINK_LIST(RankGroupList, RankGroup);

#define TORN_SAVE_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, rank, REQUIRED)    \
    VALUE(_, Name, path, REQUIRED)       \
    VALUE(_, Natural, attempt, REQUIRED)
RECORD(TornSave, TORN_SAVE_FIELDS);
LINK_LIST(TornSaveList, TornSave);

#define SURVIVOR_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, pid, REQUIRED)    \
    VALUE(_, Name, host, OPTIONAL)      \
    VALUE(_, Name, name, OPTIONAL)      \
    VALUE(_, Name, state, REQUIRED)
RECORD(Survivor, SURVIVOR_FIELDS);
LINK_LIST(SurvivorList, Survivor);

#define STOP_COUNT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, ranks, REQUIRED)    \
    VALUE(_, Natural, others, REQUIRED)   \
    VALUE(_, SurvivorList, survivors, REQUIRED)
RECORD(StopCount, STOP_COUNT_FIELDS);

#define RESTART_COUNT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, number, REQUIRED)      \
    VALUE(_, Natural, limit, REQUIRED)       \
    VALUE(_, MaybeSeconds, delay_s, OPTIONAL)
RECORD(RestartCount, RESTART_COUNT_FIELDS);

#define LACK_KIND_WORDS(WORD)             \
    WORD(LACK_RANKS, "ranks")             \
    WORD(LACK_NUMBERS, "numbers")         \
    WORD(LACK_MEMORY, "memory")           \
    WORD(LACK_STEPS, "steps")             \
    WORD(LACK_COLLECTIVES, "collectives") \
    WORD(LACK_EXCEPTIONS, "exceptions")
ENUM(LackKind, LACK_KIND_WORDS);

/* Evidence that a verdict from outside had to do without. */
#define LACK_FIELDS(VALUE, LINK, _)     \
    VALUE(_, LackKind, what, REQUIRED)  \
    VALUE(_, RankList, ranks, OPTIONAL) \
    VALUE(_, Text, detail, REQUIRED)
RECORD(Lack, LACK_FIELDS);
LINK_LIST(LackList, Lack);

#define INCIDENT_FIELDS(VALUE, LINK, _)                                    \
    VALUE(_, IncidentKind, kind, REQUIRED)                                 \
    VALUE(_, Text, summary, REQUIRED)                                      \
    VALUE(_, Confidence, confidence, REQUIRED)                             \
    VALUE(_, CulpritList, culprits, REQUIRED)                              \
    VALUE(_, PartingList, parted, OPTIONAL)                                \
    VALUE(_, FailureCause, cause, OPTIONAL)                                \
    VALUE(_, Name, cause_detail, OPTIONAL)                                 \
    VALUE(_, MaybeFlag, restart_helps, OPTIONAL)                           \
    VALUE(_, RankGroupList, groups, PROMISED)                              \
    VALUE(_, MaybeByte, exit_code, OPTIONAL)                               \
    VALUE(_, Flag, proven, ALWAYS)                                         \
    VALUE(_, Flag, debugger, ALWAYS)                                       \
    VALUE(_, MaybeSeconds, patience_s, OPTIONAL)                           \
    VALUE(_, Text, advice, OPTIONAL)                                       \
    VALUE(_, Text, outlook, OPTIONAL)                                      \
    VALUE(_, LackList, lacks, OPTIONAL)                                    \
    VALUE(_, MaybeCount, world_size, OPTIONAL)                             \
    VALUE(_, StepNumber, step, OPTIONAL)                                   \
    VALUE(_, MaybeSeconds, quiet_s, OPTIONAL)                              \
    VALUE(_, MaybeInt, attempt, OPTIONAL)                                  \
    VALUE(_, Seconds, time, PROMISED)                                      \
    VALUE(_, IncidentAction, action, PROMISED)                             \
    LINK(_, Snapshot, snapshot, OPTIONAL)                                  \
    VALUE(_, TornSaveList, torn, OPTIONAL)                                 \
    LINK(_, TornSave, failed_on, OPTIONAL)                                 \
    VALUE(_, Natural, repeats, OPTIONAL)                                   \
    VALUE(_, MaybeCount, repeated_step, OPTIONAL)                          \
    LINK(_, StopCount, stopped, OPTIONAL)                                  \
    LINK(_, RestartCount, restart, OPTIONAL)                               \
    VALUE(_, Flag, abridged, OPTIONAL)                                     \
    VALUE(_, Name, report, OPTIONAL)               /* for --on-incident */ \
    VALUE(_, SeenProcessList, processes, OPTIONAL) /* in `heeler stacks` */
RECORD(Incident, INCIDENT_FIELDS);
LINK_LIST(IncidentList, Incident);

/* Whether it only tells of something, and is no failure. */
static inline bool incident_is_notice(const Incident *incident) {
    switch (incident->kind) {
    case INCIDENT_STALL:
    case INCIDENT_STRAGGLER:
    case INCIDENT_SLOWDOWN:
    case INCIDENT_MEMORY:
        return true;
    case INCIDENT_NONFINITE:
        return incident->action == WAS_REPORTED;
    case INCIDENT_CRASH:
    case INCIDENT_HANG:
    case INCIDENT_DEADLINE:
    case INCIDENT_NODE_LOST:
        break;
    }
    return false;
}
