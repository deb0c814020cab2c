/* A job's report. docs/reference/report.md says what each field means. */
#pragma once

#include "model/incident.h"

#define REPORT_FORMAT 1
INTEGER(ReportFormat, int, 1, REPORT_FORMAT);

#define JOB_OUTCOME_WORDS(WORD)      \
    WORD(JOB_NONE, NULL)             \
    WORD(JOB_RUNNING, "running")     \
    WORD(JOB_SUCCEEDED, "succeeded") \
    WORD(JOB_FAILED, "failed")       \
    WORD(JOB_INTERRUPTED, "interrupted")
ENUM(JobOutcome, JOB_OUTCOME_WORDS);

#define ATTEMPT_ENDING_WORDS(WORD)          \
    WORD(ENDING_RUNNING, "running")         \
    WORD(ENDING_SUCCEEDED, "succeeded")     \
    WORD(ENDING_FAILED, "failed")           \
    WORD(ENDING_INTERRUPTED, "interrupted") \
    WORD(ENDING_REGROUPED, "regrouped")     \
    WORD(ENDING_CRASH, "crash")             \
    WORD(ENDING_HANG, "hang")               \
    WORD(ENDING_DEADLINE, "deadline")       \
    WORD(ENDING_NODE_LOST, "node_lost")     \
    WORD(ENDING_NONFINITE, "nonfinite")
ENUM(AttemptEnding, ATTEMPT_ENDING_WORDS);

#define TIME_SPENT_FIELDS(VALUE, LINK, _)                                        \
    VALUE(_, Seconds, startup_s, REQUIRED)                                       \
    VALUE(_, Seconds, steps_s, REQUIRED)                                         \
    VALUE(_, Seconds, stalls_s, REQUIRED)                                        \
    VALUE(_, Seconds, restarts_s, REQUIRED)                                      \
    VALUE(_, Seconds, shutdown_s, REQUIRED)                                      \
    VALUE(_, Seconds, repeated_s, ALWAYS) /* these two are parts of `steps_s` */ \
    VALUE(_, Seconds, checkpoints_s, ALWAYS)
RECORD(TimeSpent, TIME_SPENT_FIELDS);

/* Nearest first. */
#define RESUME_SOURCE_WORDS(WORD) \
    WORD(FROM_MEMORY, "memory")   \
    WORD(FROM_PEER, "peer")       \
    WORD(FROM_DISK, "disk")
ENUM(ResumeSource, RESUME_SOURCE_WORDS);

#define RESUMPTION_FIELDS(VALUE, LINK, _)  \
    VALUE(_, Count, step, REQUIRED)        \
    VALUE(_, ResumeSource, from, REQUIRED) \
    VALUE(_, Flag, exact, REQUIRED)        \
    VALUE(_, Text, reason, ALWAYS)
RECORD(Resumption, RESUMPTION_FIELDS);

#define ATTEMPT_ENTRY_FIELDS(VALUE, LINK, _)  \
    VALUE(_, Natural, attempt, REQUIRED)      \
    VALUE(_, Seconds, started, REQUIRED)      \
    VALUE(_, Natural, nodes, REQUIRED)        \
    VALUE(_, Count, ranks, REQUIRED)          \
    VALUE(_, Seconds, startup_s, REQUIRED)    \
    VALUE(_, Seconds, steps_s, REQUIRED)      \
    VALUE(_, Seconds, stalls_s, REQUIRED)     \
    VALUE(_, AttemptEnding, ending, REQUIRED) \
    LINK(_, Resumption, resumed, OPTIONAL)    \
    VALUE(_, MaybeCount, steps_repeated, OPTIONAL)
RECORD(AttemptEntry, ATTEMPT_ENTRY_FIELDS);
LINK_LIST(AttemptEntryList, AttemptEntry);

#define INCIDENT_COUNTS_FIELDS(VALUE, LINK, _) \
    VALUE(_, Count, crash, OPTIONAL)           \
    VALUE(_, Count, hang, OPTIONAL)            \
    VALUE(_, Count, stall, OPTIONAL)           \
    VALUE(_, Count, deadline, OPTIONAL)        \
    VALUE(_, Count, straggler, OPTIONAL)       \
    VALUE(_, Count, node_lost, OPTIONAL)       \
    VALUE(_, Count, slowdown, OPTIONAL)        \
    VALUE(_, Count, memory, OPTIONAL)          \
    VALUE(_, Count, nonfinite, OPTIONAL)
RECORD(IncidentCounts, INCIDENT_COUNTS_FIELDS);

VALUE_LIST(MaybeStepNumberList, MaybeStepNumber);
VALUE_LIST(MaybeSecondsList, MaybeSeconds);
VALUE_LIST(MaybeShareList, MaybeShare);

#define PACE_TABLE_FIELDS(VALUE, LINK, _)         \
    VALUE(_, MaybeStepNumberList, step, REQUIRED) \
    VALUE(_, MaybeSecondsList, step_s, REQUIRED)  \
    VALUE(_, MaybeShareList, waiting, REQUIRED)
RECORD(PaceTable, PACE_TABLE_FIELDS);

#define SECTION_SUMMARY_FIELDS(VALUE, LINK, _) \
    VALUE(_, Text, name, REQUIRED)             \
    VALUE(_, Count, count, REQUIRED)           \
    VALUE(_, Seconds, longest_s, REQUIRED)     \
    VALUE(_, Seconds, typical_s, REQUIRED)
RECORD(SectionSummary, SECTION_SUMMARY_FIELDS);
KEYED_LIST(SectionSummaryList, SectionSummary);

#define FIRING_FIELDS(VALUE, LINK, _)    \
    VALUE(_, Natural, attempt, REQUIRED) \
    VALUE(_, Name, fault, REQUIRED)      \
    VALUE(_, Numbers, ranks, REQUIRED)   \
    VALUE(_, Seconds, time, REQUIRED)    \
    VALUE(_, StepNumber, step, REQUIRED) \
    VALUE(_, Flag, numbered, REQUIRED)
RECORD(Firing, FIRING_FIELDS);
LINK_LIST(FiringList, Firing);

#define INJECTION_ENTRY_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, spec, REQUIRED)             \
    VALUE(_, Flag, fired, REQUIRED)            \
    VALUE(_, FiringList, firings, REQUIRED)    \
    VALUE(_, MaybeInteger, seed, OPTIONAL)
RECORD(InjectionEntry, INJECTION_ENTRY_FIELDS);
LINK_LIST(InjectionEntryList, InjectionEntry);

#define LEFT_OUT_FIELDS(VALUE, LINK, _)                                                     \
    VALUE(_, Name, host, REQUIRED)                                                          \
    VALUE(_, Natural, attempt, REQUIRED) /* the first that ran without it, or would have */ \
    VALUE(_, Text, reason, REQUIRED)
RECORD(LeftOut, LEFT_OUT_FIELDS);
LINK_LIST(LeftOutList, LeftOut);

/* report_is_own() knows a report by its first two fields. */
#define REPORT_FIELDS(VALUE, LINK, _)                 \
    VALUE(_, ReportFormat, format, REQUIRED)          \
    VALUE(_, Name, heeler, OPTIONAL)                  \
    VALUE(_, JobOutcome, outcome, PROMISED)           \
    VALUE(_, MaybeByte, exit_code, PROMISED)          \
    VALUE(_, SmallCount, restarts, PROMISED)          \
    VALUE(_, SurvivorList, survivors, PROMISED)       \
    VALUE(_, SectionSummaryList, sections, ALWAYS)    \
    VALUE(_, IncidentList, incidents, REQUIRED)       \
    VALUE(_, SurvivorList, left_running, OPTIONAL)    \
    VALUE(_, Count, incidents_dropped, OPTIONAL)      \
    VALUE(_, IncidentCounts, incident_counts, ALWAYS) \
    VALUE(_, InjectionEntryList, faults, OPTIONAL)    \
    VALUE(_, TextList, command, OPTIONAL)             \
    VALUE(_, Text, run_id, OPTIONAL)                  \
    VALUE(_, MaybeSeconds, started, OPTIONAL)         \
    LINK(_, TimeSpent, time_spent, OPTIONAL)          \
    VALUE(_, AttemptEntryList, attempts, ALWAYS)      \
    VALUE(_, Count, attempts_dropped, OPTIONAL)       \
    VALUE(_, LeftOutList, left_out, OPTIONAL)         \
    LINK(_, PaceTable, pace, OPTIONAL)
RECORD(Report, REPORT_FIELDS);
