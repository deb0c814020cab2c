/* Finds this user's running jobs on this host, and asks them questions. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"

/* The status of each, with the name of its control socket under "socket". Where `name` is the pid of a job,
 * the others are left out. */
json_t *jobs_list(const char *name);

/* The status of the job whose heeler has this pid, or NULL. */
json_t *job_status(int64_t pid);

/* The job that `name` means (heeler's pid, a run id or a program), or with NULL the only one. */
json_t *jobs_choose(const json_t *jobs, const char *name, Error *error);

/* Returns the job's answer, or NULL. */
json_t *job_ask(const json_t *job, const char *question, Nanos patience, Error *error);
