/* How the kernel's scheduler treats a process's main thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"

/* The open files stay with the thread, whoever gets its id later. */
typedef struct {
    int stat;
    int schedstat;
    int wchan;
    Nanos run_time;
    Nanos delay;
    int64_t turns;
} Scheduling;

typedef struct {
    /* For which it was ready and did not run, in a queue or in a throttled cgroup. The kernel adds a wait
     * when that ends. */
    Nanos delay;
    bool may_have_run;
} SchedulingNews;

#define SCHEDULING_CLOSED ((Scheduling){.stat = -1, .schedstat = -1, .wchan = -1})

Scheduling scheduling_open(pid_t pid);
void scheduling_close(Scheduling *scheduling);

/* The kernel's letter, or 0 once it has ended. */
char scheduling_state(const Scheduling *scheduling);

/* Whether it sleeps on a futex. */
bool scheduling_awaits_lock(const Scheduling *scheduling);

/* Since the last call. */
SchedulingNews scheduling_take_news(Scheduling *scheduling);

/* Whether it has fewer processors or a lower priority than this process, or another cgroup. */
bool scheduling_is_confined(pid_t pid);
