/* A fork takes a fault at its first use of each page, and those are most of a warm worker's start. */
#pragma once

#include <sys/types.h>

/* Takes now the faults that `model`, an earlier fork of the same process, has taken. No content changes, so a
 * wrong model only wastes time. Does nothing before Linux 5.14. */
void prefault_like(pid_t model);
