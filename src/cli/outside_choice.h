/* Says whether a command's JOB is one of heeler's. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "model/status.h"

/* The job that `name` means, as jobs_choose() finds it or by any of its processes. Failing that it returns
 * NULL, and gives either the pid of a process that is in no job of heeler's, or 0 and an error. */
JobStatus *outside_choose(const char *name, pid_t *outsider, Error *error);
