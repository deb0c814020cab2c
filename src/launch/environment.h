/* The variables that workers get. */
#pragma once

#include "launch/launch.h"

/* What all workers share: heeler's own environment, with the job's settings and the hooks. */
void environment_for_job(const LaunchConfig *config, StringList *environment);

/* Adds what is one worker's alone. */
void environment_add_placement(const LaunchConfig *config, const Placement *placement,
                               StringList *environment);

/* For --virtual-local-rank: the entry of CUDA_VISIBLE_DEVICES that is this worker's, or NULL if there are too
 * few. The caller frees it. */
char *environment_virtual_device(int local_rank);
