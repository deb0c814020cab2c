/* How a process ends, where wait() does not tell, or not yet. */
#pragma once

#include "base/process.h"

enum {
    STATUS_UNKNOWN = -1
};

/* A descriptor that becomes readable once the process has ended, or a negative errno, as before Linux 5.3. */
int ending_open(const ProcessInfo *process);

/* The status of one that has ended, as wait() would give it. Before Linux 6.15 it is unknown once the parent
 * has taken it. `fd` is from ending_open(), and may be its error. */
int ending_status(const ProcessInfo *process, int fd);

/* Opens such descriptors for up to `most` of a child's threads, the oldest after the main one. Returns how
 * many, or a negative errno, as before Linux 6.9. */
int ending_open_threads(pid_t child, int *fds, int most);

/* Whether SIGKILL has struck this child, which may be far from gone. */
bool ending_is_by_sigkill(pid_t child);
