/* What has happened in a job so far, from which its report is made. */
#pragma once

#include "core/job/config.h"
#include "core/job/standing.h"
#include "core/job/timeline.h"

#define KEPT_SNAPSHOTS 3

typedef struct {
    const JobConfig *config; /* may be NULL */
    IncidentList incidents;
    SurvivorList survivors;
    SurvivorList left_running;
    bool cut_short; /* some of those were at work */
    SectionTallyList section_tallies;
    int64_t incidents_dropped;
    IncidentCounts incident_counts; /* with those dropped */
    InjectionEntryList faults;
    LeftOutList left_out;
    int restarts;
    int ranks_ended; /* these two by the last attempt's stop */
    int others_ended;
    Timeline timeline;
    Standings standings;     /* the leader's alone */
    PaceTable *adopted_pace; /* stands in for them elsewhere */
    int64_t own_progress;
} Record;

void record_init(Record *record);
void record_release(Record *record);

/* These happen at the moment last given to timeline_advance(). */
void record_begin_attempt(Record *record, int attempt, int node_count, int64_t world_size);
void record_resize_attempt(Record *record, int64_t world_size);

/* `outcome` is JOB_NONE where another attempt follows. An incident that ends the attempt does this itself. */
void record_stop_attempt(Record *record, JobOutcome outcome);

/* A member keeps the books from its own node's samples, in case the leader is lost with the real ones. */
void record_note_own_sample(Record *record, const Sample *sample);

/* The job's state and all its ranks, for `heeler status`. */
JobStatus *record_to_status(const Record *record);

/* Takes over the incidents, counts and times of an earlier report. */
void record_adopt(Record *record, const Report *report);

/* Keeps a reference. Old snapshots, and in time old incidents, make way, so that a long job does not grow. */
void record_add_incident(Record *record, Incident *incident);

/* Counts what a node says of its stopping. */
void record_add_stop(Record *record, const Stopped *stopped);

/* Adds to the last incident how its attempt was stopped, and counts the restart. Returns that incident, which
 * nothing shares yet. */
Incident *record_close_incident(Record *record, bool restarts);

/* Takes back the restart that the last incident was closed with. */
void record_call_off_restart(Record *record);

void record_leave_out(Record *record, const char *host, int attempt, const char *reason);

/* `outcome` is JOB_RUNNING until there is an exit code. */
Report *record_to_report(const Record *record, JobOutcome outcome, int exit_code);

/* The report of a job in which nothing has happened. */
Report *report_before_start(void);

/* A copy that leaves out most of its size. */
Incident *incident_without_snapshot(const Incident *incident);

/* A number that is the same for incidents whose culprits are at the same lines, and 0 where there is no line.
 */
uint64_t incident_place(const Incident *incident);
