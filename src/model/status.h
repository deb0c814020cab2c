/* What `heeler status` and `heeler why` are told. docs/reference/operating.md says what each field means. */
#pragma once

#include "model/attempt.h"

#define JOB_STATE_WORDS(WORD)            \
    WORD(STATE_WAITING, "waiting")       \
    WORD(STATE_STARTING, "starting")     \
    WORD(STATE_RUNNING, "running")       \
    WORD(STATE_STALLED, "stalled")       \
    WORD(STATE_RESTARTING, "restarting") \
    WORD(STATE_STOPPING, "stopping")     \
    WORD(STATE_SILENT, "silent")
ENUM(JobState, JOB_STATE_WORDS);

#define RANK_STATUS_FIELDS(VALUE, LINK, _) \
    VALUE(_, Natural, rank, REQUIRED)      \
    VALUE(_, Name, host, ALWAYS)           \
    VALUE(_, StepNumber, step, ALWAYS)     \
    VALUE(_, MaybeSeconds, step_s, ALWAYS) \
    VALUE(_, MaybeShare, waiting, ALWAYS)  \
    VALUE(_, Text, section, ALWAYS)        \
    VALUE(_, Seconds, quiet_s, ALWAYS)     \
    VALUE(_, MaybeByte, exit_code, ALWAYS)
RECORD(RankStatus, RANK_STATUS_FIELDS);
LINK_LIST(RankStatusList, RankStatus);

/* Adds one for each of a node's rows, which are `age` old. */
void rank_statuses_add(RankStatusList *ranks, const StandingList *rows, const Roll *roll, int first_rank,
                       const char *host, Nanos age);

#define LAST_INCIDENT_FIELDS(VALUE, LINK, _) \
    VALUE(_, IncidentKind, kind, REQUIRED)   \
    VALUE(_, Text, summary, REQUIRED)        \
    VALUE(_, Seconds, time, ALWAYS)
RECORD(LastIncident, LAST_INCIDENT_FIELDS);

/* A node fills in what it knows itself, and the leader the state, the ranks and the fields from `started` on,
 * `nodes` again.
 */
#define JOB_STATUS_FIELDS(VALUE, LINK, _)          \
    VALUE(_, Int, pid, OPTIONAL)                   \
    VALUE(_, Name, run_id, OPTIONAL)               \
    VALUE(_, Name, program, OPTIONAL)              \
    VALUE(_, Name, host, OPTIONAL)                 \
    VALUE(_, JobState, state, REQUIRED)            \
    VALUE(_, MaybeNatural, restarts, OPTIONAL)     \
    VALUE(_, MaybeNatural, max_restarts, OPTIONAL) \
    VALUE(_, Name, report, OPTIONAL)               \
    VALUE(_, RankStatusList, ranks, ALWAYS)        \
    VALUE(_, Flag, this_node_only, OPTIONAL)       \
    VALUE(_, MaybeSeconds, started, OPTIONAL)      \
    VALUE(_, MaybeNatural, nodes, OPTIONAL)        \
    VALUE(_, MaybeCount, world_size, OPTIONAL)     \
    LINK(_, LastIncident, last_incident, OPTIONAL) \
    VALUE(_, Text, outlook, OPTIONAL)              \
    VALUE(_, Name, socket, INTERNAL)
RECORD(JobStatus, JOB_STATUS_FIELDS);
LINK_LIST(JobStatusList, JobStatus);

/* One of these is set. */
#define ANSWER_FIELDS(VALUE, LINK, _)                             \
    LINK(_, Incident, incident, OPTIONAL)                         \
    LINK(_, JobStatus, status, OPTIONAL)                          \
    LINK(_, Profile, profile, OPTIONAL)                           \
    VALUE(_, Text, done, OPTIONAL) /* what was done on request */ \
    VALUE(_, Text, error, OPTIONAL)
RECORD(Answer, ANSWER_FIELDS);
