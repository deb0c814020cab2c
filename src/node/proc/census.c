#include "node/proc/census.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <time.h>

#include "model/model.h"
#include "node/proc/sweep.h"

/* A walk finds what the pids cannot show, as when they have gone all the way round. */
#define WALK_GAP MINUTE
#define WALK_GAP_WITHOUT_PIDS (2 * SECOND)
/* Callers in one tick share a look. */
#define FRESH_FOR (10 * MILLISECOND)

static Census census;
static int loadavg = -1;
static Nanos taken_at, next_walk, walk_cost;
/* As of the last two looks. A pid is given out a moment before its process can be seen, so each is tried
 * twice. */
static pid_t older_pid, newer_pid;

/* gVisor shows 0, and LXCFS puts a file of its own there. */
void census_open(void) {
    struct statfs system;
    loadavg = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    if (loadavg >= 0 && (fstatfs(loadavg, &system) < 0 || system.f_type != PROC_SUPER_MAGIC))
        fd_close(&loadavg);
    older_pid = newer_pid = getpid();
}

/* 0 where it is unknown. */
static pid_t read_last_pid(void) {
    char text[128] = "";
    const char *last = pread(loadavg, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

static void follow_groups(void) {
    for (size_t i = 0; i < census.processes.count; i++) {
        ProcessInfo *process = &census.processes.items[i];
        pid_t group = getpgid(process->pid);
        if (group == process->group)
            continue;
        process->group = group;
        process->session = getsid(process->pid);
        census.edition++;
    }
    LIST_DROP_IF(census.processes, process, process.group < 0);
}

/* Most pids are those of threads or of processes that have gone, and neither has such a clock. */
static void try_pid(pid_t pid) {
    clockid_t unused;
    ProcessInfo process = {0};
    if (clock_getcpuclockid(pid, &unused) != 0 || process_list_has(&census.processes, pid) ||
        process_read(pid, &process) < 0)
        return;
    if (!process.is_descendant && process_list_has(&census.processes, process.parent))
        (void)process_read_lineage(pid, &process);
    if (!process.is_descendant)
        return;
    process_list_add(&census.processes, &process);
    census.edition++;
}

/* Returns whether it got through. A busy host's pids cost more than a walk, so it gives up at that cost. */
static bool try_new_pids(pid_t last_pid) {
    if (older_pid > newer_pid || newer_pid > last_pid)
        return false;
    Nanos limit = older_pid < last_pid ? clock_thread_time() + walk_cost : 0;
    for (pid_t pid = older_pid + 1; pid <= last_pid; pid++) {
        try_pid(pid);
        if (pid < last_pid && clock_thread_time() > limit)
            return false;
    }
    return true;
}

/* It may miss a process whose parent ends meanwhile, so it only adds to those that are known. */
static void walk(void) {
    Nanos began = clock_thread_time();
    AUTO(process_list_release) ProcessList found = {0};
    (void)sweep_list(&(Sweep){0}, &found);
    LIST_DROP_IF(census.processes, process, !process_is_running(&process));
    FOR_EACH (process, found)
        if (!process_list_has(&census.processes, process.pid))
            process_list_add(&census.processes, &process);
    census.edition++;
    walk_cost = clock_thread_time() - began;
}

const Census *census_take(void) {
    if (clock_now() - taken_at < FRESH_FOR)
        return &census;
    pid_t last_pid = read_last_pid();
    follow_groups();
    if ((last_pid && !try_new_pids(last_pid)) || clock_now() >= next_walk) {
        walk();
        next_walk = clock_now() + (last_pid ? WALK_GAP : WALK_GAP_WITHOUT_PIDS);
    }
    older_pid = newer_pid;
    newer_pid = last_pid;
    taken_at = clock_now();
    return &census;
}

void census_expect_more(void) {
    if (!newer_pid)
        next_walk = 0;
}
