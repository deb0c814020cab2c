/* Processes as /proc shows them. Reads only files that cannot block on a process in state D. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"

typedef struct {
    pid_t pid;
    pid_t parent;
    pid_t group;
    pid_t session;
    char state; /* the kernel's letter */
    bool exiting;
    int thread_count; /* above 1 for a "zombie" whose main thread alone has ended */
    uint64_t cpu_ticks;
    uint64_t start_time; /* with the pid, this names one process for good */
    char name[64];
} ProcessInfo;

typedef struct {
    ProcessInfo *items;
    size_t count;
    size_t capacity;
} ProcessList;

static inline bool process_is_zombie(const ProcessInfo *process) {
    return process->state == 'Z' && process->thread_count <= 1;
}

/* Return -ESRCH for one that has gone. */
int process_read(pid_t pid, ProcessInfo *info);
int process_read_thread(pid_t pid, pid_t tid, ProcessInfo *info);

/* Whether that very process is still there, and not as a zombie. In doubt, it is. */
bool process_is_running(const ProcessInfo *process);

/* Signals that very process, and never another that has been given its pid since it was read. */
int process_signal(const ProcessInfo *process, int signal);

void process_list_add(ProcessList *list, const ProcessInfo *process);
bool process_list_has(const ProcessList *list, pid_t pid);
void process_list_release(ProcessList *list);

/* Calls `visit` with each child, zombies too, until it returns false. */
typedef bool ChildVisitor(void *context, pid_t child);
int process_visit_children(pid_t parent, ChildVisitor *visit, void *context);

/* Appends the descendants of every process in the list, parents before their children. */
int process_list_add_descendants(ProcessList *list);

/* Appends `root` and then its descendants to an empty list. */
int process_list_tree(pid_t root, ProcessList *list);
