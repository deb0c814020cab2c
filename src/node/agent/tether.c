#include "node/agent/tether.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

#include "base/text.h"
#include "base/thread.h"
#include "node/proc/sweep.h"

/* Further rounds catch what was forked meanwhile. */
#define ROUNDS 8
#define LOOK_GAP (250 * MILLISECOND)

typedef struct {
    _Atomic Nanos deadline;
    atomic_bool has_stopped; /* set after the signals, so that whoever clears it wakes them all */
} Tether;

static Tether unshared = {.deadline = NEVER};
static Tether *tether = &unshared;

Nanos tether_clock(void) {
    struct timespec now;
    return clock_gettime(CLOCK_BOOTTIME, &now) < 0 ? clock_now() : now.tv_sec * SECOND + now.tv_nsec;
}

void tether_share(void) {
    Tether *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;
    shared->deadline = NEVER;
    tether = shared;
}

/* A child has the agent's name until its exec, which the agent waits for. Stopped, it would hold the agent
 * for good. */
static bool is_part_of(const ProcessInfo *agent, const ProcessInfo *process) {
    return process->pid == agent->pid ||
           (process->parent == agent->pid && text_equal(process->name, agent->name));
}

/* Signals this process's descendants, but for the agent if its pid is given. Returns how many it has. */
static size_t signal_tree(pid_t spared, int signal) {
    AUTO(process_list_release) ProcessList all = {0};
    sweep_list(&(Sweep){0}, &all);
    ProcessInfo agent = {.pid = spared};
    for (size_t i = 0; i < all.count; i++)
        agent = all.items[i].pid == spared ? all.items[i] : agent;
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (!is_part_of(&agent, &all.items[i]) && (signal == SIGCONT || all.items[i].state != 'T'))
            count += process_signal(&all.items[i], signal) == 0;
    return count;
}

static bool is_overdue(void) {
    return tether_clock() >= tether->deadline;
}

static void hold(pid_t spared) {
    for (int round = 0; round < ROUNDS && signal_tree(spared, SIGSTOP) > 0;)
        round++;
    tether->has_stopped = true;
}

static void *watch(void *context) {
    pid_t agent = *(const pid_t *)context;
    while (process_is_unreaped_child(agent)) {
        if (is_overdue())
            hold(agent);
        poll(NULL, 0, (int)(LOOK_GAP / MILLISECOND));
    }
    return NULL;
}

void tether_watch(pid_t agent) {
    static pid_t watched;
    watched = agent;
    if (tether != &unshared)
        (void)thread_start(NULL, watch, &watched);
}

bool tether_set(Nanos deadline) {
    tether->deadline = deadline;
    if (is_overdue()) {
        hold(0);
        return false;
    }
    if (!atomic_exchange(&tether->has_stopped, false))
        return false;
    signal_tree(0, SIGCONT);
    return true;
}

Nanos tether_time_left(void) {
    return MAX(tether->deadline - tether_clock(), 0);
}

bool tether_holds(void) {
    if (!is_overdue())
        return false;
    hold(0);
    return true;
}
