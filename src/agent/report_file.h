/* Writes the report, off the loop and atomically. Without --report, a job that has had an incident also gets
 * a file in the user's state folder, since the one in the log folder gives way to the next job's. */
#pragma once

#include "agent/config.h"

typedef struct {
    Loop *loop;
    char *path;       /* named by the user, or in the log folder; may be NULL */
    char *state_path; /* may be NULL */
    json_t *latest;
    json_t *writing; /* what the thread has; NULL when it is idle */
    int result;
    const char *failed_path;
    bool failing;
    bool is_own; /* the file at `path` is this job's */
} ReportFile;

/* Where the copies go, or NULL for a user with no home. The caller frees it. */
char *report_state_folder(void);

/* `run_folder` is the job's own log folder, or NULL. */
void report_file_open(ReportFile *file, Loop *loop, const AgentConfig *config, const char *run_folder);

/* Keeps a reference. While a write is under way, only the newest report waits its turn. */
void report_file_write(ReportFile *file, json_t *report);

static inline bool report_file_is_busy(const ReportFile *file) {
    return file->writing != NULL;
}

/* Where to send the user, or NULL if there is no such file. */
const char *report_file_path(const ReportFile *file);

/* For the guardian, when the agent has died: the report must not say "running" for ever. Blocks. */
void report_file_mark_failed(const AgentConfig *config, int exit_code);
