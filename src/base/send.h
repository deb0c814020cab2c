/* Every signal that heeler sends leaves through this file, and `make lint` allows no other way. */
#pragma once

#include <signal.h>

#include "base/process.h"

/* Signals that very process. Returns -EPERM for a pid of 1 or less and for one that was not shown to be
 * heeler's own, and -ESRCH if it has gone, also where another has been given its pid. */
int process_signal(const ProcessInfo *process, int signal);

/* For a child that has not been reaped. Safe in a signal handler. */
static inline int process_signal_child(pid_t pid, int signal) {
    ProcessInfo child = process_of_child(pid);
    return process_signal(&child, signal);
}

/* Kills a child that has not been reaped and, if its session holds only this process's descendants, its whole
 * group, however fast that forks. */
int process_kill_with_group(pid_t pid);

/* Whether it is in a group that a descendant of this process began. */
bool process_is_in_own_group(const ProcessInfo *process);

/* Has the kernel kill such a group when the other end of this pipe is closed. F_SETOWN with 0 undoes it. */
int process_kill_group_on_hangup(const ProcessInfo *member, int pipe_end);

/* The only safe setsid() for a process that has children, whose session it must not take for its own. */
void session_leave_children_behind(void);

/* Whether this kernel and sandbox let a signal go through an open /proc/PID. */
bool signal_has_pidfd(void);

/* These stay inside this process, and are safe in a signal handler. */
void signal_own_process(int signal);
int signal_own_thread(pid_t tid, int signal);
int signal_own_thread_again(pid_t tid, siginfo_t *info);
