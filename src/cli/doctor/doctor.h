/* Tries what heeler needs of this host. */
#pragma once

#include "model/doctor.h"

/* Each check runs in a process of its own, since trying may block, as on a dead mount, or be fatal, as under
 * a strict seccomp filter. A quick look has only those that can find the host unfit to run a job. */
CheckResultList doctor_examine(bool is_quick);
