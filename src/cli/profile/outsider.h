/* Profiles a job that heeler did not start, in this process. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "model/profile.h"

/* `pid` is any process of the job. NULL on failure. */
Profile *profile_outsider(pid_t pid, Nanos duration, Error *error);
