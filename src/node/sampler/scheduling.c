#include "node/sampler/scheduling.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#include "node/probe/target.h"

static int open_file(pid_t pid, const char *name) {
    return open(target_path(&(Target){.live_tid = pid}, "task/%d/%s", pid, name).text, O_RDONLY | O_CLOEXEC);
}

static void read_start(int fd, char *text, size_t size) {
    ssize_t length = fd < 0 ? 0 : pread(fd, text, size - 1, 0);
    text[MAX(length, 0)] = '\0';
}

Scheduling scheduling_open(pid_t pid) {
    Scheduling scheduling = {.stat = open_file(pid, "stat"),
                             .schedstat = open_file(pid, "schedstat"),
                             .wchan = open_file(pid, "wchan")};
    scheduling_take_news(&scheduling);
    return scheduling;
}

void scheduling_close(Scheduling *scheduling) {
    fd_close(&scheduling->stat);
    fd_close(&scheduling->wchan);
    fd_close(&scheduling->schedstat);
}

char scheduling_state(const Scheduling *scheduling) {
    char text[96];
    read_start(scheduling->stat, text, sizeof text);
    const char *name_end = strrchr(text, ')');
    if (!name_end || !name_end[1] || name_end[2] == 'Z' || name_end[2] == 'X')
        return 0;
    return name_end[2];
}

bool scheduling_awaits_lock(const Scheduling *scheduling) {
    char text[96];
    read_start(scheduling->wchan, text, sizeof text);
    return strstr(text, "futex") != NULL;
}

SchedulingNews scheduling_take_news(Scheduling *scheduling) {
    char text[96], *rest;
    read_start(scheduling->schedstat, text, sizeof text);
    Scheduling before = *scheduling;
    scheduling->run_time = strtoll(text, &rest, 10);
    scheduling->delay = strtoll(rest, &rest, 10);
    scheduling->turns = strtoll(rest, NULL, 10);
    return (SchedulingNews){
        .delay = MAX(scheduling->delay - before.delay, 0),
        .may_have_run = !scheduling->turns || scheduling->turns != before.turns ||
                        scheduling->run_time != before.run_time,
    };
}

static int count_processors(pid_t pid) {
    cpu_set_t allowed;
    return sched_getaffinity(pid, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
}

bool scheduling_is_confined(pid_t pid) {
    AUTO_FREE char *theirs = proc_read_thread(pid, pid, "cgroup");
    AUTO_FREE char *own = proc_read("/proc/self/cgroup");
    return count_processors(pid) < count_processors(0) || sched_getscheduler(pid) == SCHED_IDLE ||
           getpriority(PRIO_PROCESS, (id_t)pid) > getpriority(PRIO_PROCESS, 0) ||
           (*theirs && strcmp(theirs, own) != 0);
}
