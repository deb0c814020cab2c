/* Writes the report, off the loop and atomically, to each of the places that docs/reference/report.md lists.
 */
#pragma once

#include "model/report.h"
#include "node/agent/config.h"

typedef struct {
    char *path; /* may be NULL */
    int result; /* of the last write */
    bool is_written;
} ReportPlace;

typedef struct {
    ReportPlace own;    /* named by the user, or in the job's own log folder */
    ReportPlace latest; /* at the top of --log-dir, where other jobs and the script may write too */
    ReportPlace state;  /* named at the first incident */
} ReportPlaces;

typedef struct {
    Loop *loop;
    const AgentConfig *config;
    Output *output;
    pid_t guardian;
    int lifeline;

    bool is_stream; /* --report takes one document, at the end */
    int console;    /* the standard stream that it is, or -1 */
    ReportPlaces places;
    const Report *latest;
    Timer timer;
    Nanos paid_until; /* each write moves it on, and writes wait while it is far ahead */

    /* The thread's, while there is a report in `writing`. */
    const Report *writing;
    ReportPlaces targets;
} ReportFile;

/* Sends each path of the job's own down the lifeline, after its length, for report_file_mark_failed(). */
void report_file_open(ReportFile *file, Loop *loop, const AgentConfig *config, Output *output, pid_t guardian,
                      int lifeline);

/* Keeps a reference. Only the newest report waits its turn, for a second at most. */
void report_file_write(ReportFile *file, const Report *report);

static inline bool report_file_is_busy(const ReportFile *file) {
    return file->writing || file->timer.position;
}

/* Whether the place that the user named has missed the latest report, unless by the job's or a reader's
 * choice. */
bool report_file_is_lost(const ReportFile *file);

/* Where to send the user for an incident, which may not have reached the report yet. May be NULL. */
const char *report_file_path(ReportFile *file, const Incident *incident);

/* For the guardian, when the agent has died: no report may say "running" for ever. `told` is what came down
 * the lifeline. Blocks. */
void report_file_mark_failed(const AgentConfig *config, const char *told, int exit_code);
