/* Finds this user's running jobs on this host, and asks them questions. */
#pragma once

#include "base/error.h"
#include "base/process.h"
#include "model/status.h"

/* The status of each, with the name of its control socket. Where `name` is the pid of a job, the others are
 * left out. */
JobStatusList jobs_list(const char *name);

/* The job that has this process in it, or failing that all jobs that run below the process. */
JobStatusList jobs_around(pid_t pid);

/* False for a job in another pid namespace, whose pid means something else here. */
bool job_find_guardian(const JobStatus *job, ProcessInfo *guardian);

/* The status of the job whose heeler has this pid, or NULL. */
JobStatus *job_status(int64_t pid);

/* The job that `name` means (heeler's pid, a run id or a program), or with NULL the only one. */
JobStatus *jobs_choose(const JobStatusList *jobs, const char *name, Error *error);

/* Returns the job's answer, a new record of this type, or NULL. */
void *job_ask(const JobStatus *job, const char *question, const Type *type, Nanos patience, Error *error);

/* Asks the job to act. Returns an answer that has `done`, or NULL with an error such as "job 7 was not
 * `deed`". */
Answer *job_order(const JobStatus *job, const char *order, const char *deed, Nanos patience, Error *error);
