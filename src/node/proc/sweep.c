#include "node/proc/sweep.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#define ROUND_GAP (20 * MILLISECOND)
/* Their end raises SIGCHLD, and another round would only take a CPU from the kernel's clearing up. */
#define GAP_WHILE_EXITING (100 * MILLISECOND)

typedef struct {
    const Sweep *sweep;
    ProcessList *list;
    bool found;
    int failure;
} Search;

static bool is_spared(const Sweep *sweep, pid_t pid) {
    return sweep->spares && sweep->spares(sweep->context, pid);
}

static bool note_child(void *context, pid_t child) {
    Search *search = context;
    if (is_spared(search->sweep, child))
        return true;
    search->found = true;
    ProcessInfo info = {0};
    int result = search->list ? process_read(child, &info) : -ESRCH;
    if (result == 0)
        process_list_add(search->list, &info);
    else if (result != -ESRCH)
        search->failure = result;
    return search->list != NULL;
}

static int list_children(const Sweep *sweep, ProcessList *list) {
    Search search = {.sweep = sweep, .list = list};
    int result = process_visit_children(getpid(), note_child, &search);
    return MIN(result, search.failure);
}

bool sweep_finds_nothing(const Sweep *sweep) {
    siginfo_t unused;
    if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) < 0 && errno == ECHILD)
        return true;
    Search search = {.sweep = sweep};
    return sweep->spares && process_visit_children(getpid(), note_child, &search) == 0 && !search.found;
}

static void drop_zombies(ProcessList *list) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!process_is_zombie(&list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
}

int sweep_list(const Sweep *sweep, ProcessList *list) {
    int children = list_children(sweep, list);
    int descendants = process_list_add_descendants(list);
    drop_zombies(list);
    return MIN(children, descendants);
}

void sweep_count(Sweep *sweep, const ProcessList *list) {
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += !sweep->overlooks || !sweep->overlooks(sweep->context, list->items[i].pid);
    sweep->most_seen = MAX(sweep->most_seen, count);
}

void sweep_begin(Sweep *sweep, int signal, Nanos grace) {
    sweep->killing = false;
    sweep->waited = 0;
    sweep->kill_at = sweep->next_round = clock_now() + grace;
    if (grace == 0)
        return;
    AUTO(process_list_release) ProcessList list = {0};
    sweep_list(sweep, &list);
    sweep_count(sweep, &list);
    for (size_t i = 0; i < list.count; i++)
        process_signal(&list.items[i], signal);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].state == 'T')
            process_signal(&list.items[i], SIGCONT);
}

/* Returns whether all had begun to exit before. */
static bool kill_round(Sweep *sweep) {
    AUTO(process_list_release) ProcessList list = {0};
    list_children(sweep, &list);
    size_t child_count = list.count;
    process_list_add_descendants(&list);
    for (size_t i = 0; i < child_count; i++)
        if (!is_spared(sweep, list.items[i].group))
            process_kill_with_group(list.items[i].pid);
    drop_zombies(&list);
    sweep_count(sweep, &list);
    bool are_exiting = list.count > 0;
    for (size_t i = 0; i < list.count; i++) {
        process_signal(&list.items[i], SIGKILL);
        are_exiting &= list.items[i].exiting;
    }
    return are_exiting;
}

SweepState sweep_step(Sweep *sweep) {
    if (sweep_finds_nothing(sweep))
        return SWEEP_DONE;
    Nanos now = clock_now();
    if (!sweep->killing)
        sweep->next_round = sweep->kill_at;
    if (now < sweep->next_round)
        return SWEEP_WAITING;
    if (sweep->waited >= SWEEP_PATIENCE)
        return SWEEP_GAVE_UP;
    sweep->killing = true;
    Nanos gap = MAX(kill_round(sweep) ? GAP_WHILE_EXITING : ROUND_GAP, sweep->waited / 10);
    sweep->waited += gap;
    sweep->next_round = clock_now() + gap;
    return SWEEP_WAITING;
}

SweepState sweep_run(Sweep *sweep, int signal, Nanos grace) {
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sweep_begin(sweep, signal, grace);
    for (;;) {
        /* Bounded, since a job that forks and exits without end keeps supplying zombies. */
        for (int reaped = 0; reaped < 4096 && waitpid(-1, NULL, WNOHANG) > 0;)
            reaped++;
        SweepState state = sweep_step(sweep);
        if (state != SWEEP_WAITING)
            return state;
        Nanos wait = MAX(sweep->next_round - clock_now(), 0);
        sigtimedwait(&child_ended, NULL, &(struct timespec){wait / SECOND, wait % SECOND});
    }
}
