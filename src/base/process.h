/* The handle on one process. Nothing here allocates, or reads a file that can block on a process in state D.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid;
    pid_t parent;
    pid_t group;
    pid_t session;
    char state; /* the kernel's letter */
    bool exiting;
    /* It was shown to descend from this process, or from a root that this process holds. Only src/node/proc
     * sets this, and without it no signal is sent. */
    bool is_descendant;
    int thread_count; /* above 1 for a "zombie" whose main thread alone has ended */
    uint64_t cpu_ticks;
    uint64_t start_time; /* with the pid, this names one process for good */
    char name[64];
} ProcessInfo;

/* A zombie shows as X while its parent reaps it. */
static inline bool process_is_zombie(const ProcessInfo *process) {
    return (process->state == 'Z' || process->state == 'X') && process->thread_count <= 1;
}

/* In a pid namespace that still shows the host's /proc, every pid read from it would be someone else's. */
bool proc_is_ours(void);

/* These return -ESRCH for one that has gone. They show `is_descendant` only of this process's children. */
int process_read(pid_t pid, ProcessInfo *info);
int process_read_thread(pid_t pid, pid_t tid, ProcessInfo *info);

/* Whether the id is that of a process's further thread. gVisor lists those among its parent's children. */
bool process_is_mere_thread(pid_t pid);

/* An open /proc/PID stays with the process that it was opened on. Returns it, or a negative errno. */
int process_open(pid_t pid, ProcessInfo *info);
int process_read_opened(int directory, ProcessInfo *info);

/* As process_read(), and follows the parents to find out whether it descends from this process. */
int process_read_lineage(pid_t pid, ProcessInfo *info);

/* A child that this process started and has not reaped, which keeps its pid until then. It needs no /proc,
 * and is safe in a signal handler. */
ProcessInfo process_of_child(pid_t pid);
bool process_is_unreaped_child(pid_t pid);

/* Whether that very process is still there, and not as a zombie. In doubt, it is. */
bool process_is_running(const ProcessInfo *process);
