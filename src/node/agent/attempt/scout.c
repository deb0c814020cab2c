#include "node/agent/attempt/scout.h"

#include <time.h>

#include "base/task.h"
#include "base/text.h"

/* A new process has its launcher's variables until it calls exec. */
#define SETTLING (2 * SECOND)
/* Some kernels count CPU time coarsely. */
#define LONGEST_GAP (10 * SECOND)

/* Reading an environment can block, so a thread does it, and touches nothing but this. */
struct Search {
    Scout *scout; /* NULL once it is cancelled */
    Claims inherited;
    char *page;
    ProcessList processes;
    LIST_OF(Announcement) found;
};

static void search_environments(void *context) {
    Search *search = context;
    AUTO(process_list_release) ProcessList taken = {0};
    FOR_EACH (process, search->processes) {
        if (process_list_has(&taken, process.parent)) {
            process_list_add(&taken, &process);
            continue;
        }
        AUTO_FREE char **environment = environment_of_process(process.pid);
        Claims claims = claims_read(environment);
        const RankClaim *claim = claims_find_new(&claims, &search->inherited);
        /* With another page, it is a worker of a heeler inside this one. */
        if (!claim || !text_equal(environment_find(environment, PULSE_PAGE_VARIABLE), search->page))
            continue;
        process_list_add(&taken, &process);
        LIST_ADD(search->found,
                 {ANNOUNCED_BY_VARIABLES, process.pid, claim->rank, claim->world_size, claims});
    }
}

static void on_searched(void *context) {
    AUTO_FREE Search *search = context;
    for (size_t i = 0; search->scout && i < search->found.count; i++)
        search->scout->found(search->scout->context, &search->found.items[i]);
    if (search->scout)
        search->scout->search = NULL;
    free(search->found.items);
    free(search->page);
    process_list_release(&search->processes);
}

static bool is_needed(const Ranks *ranks) {
    const PulsePage *command = ranks->list.items[0]->page;
    FOR_EACH (rank, ranks->list)
        if (rank_is_announced_and_live(rank) && rank->page->owner)
            return false;
    return !command->place.joined && !command->evidence.trainer;
}

/* Below the command, and neither in the table nor below a rank. */
static ProcessList list_candidates(const Scout *scout, bool *is_childless) {
    const Rank *command = scout->ranks->list.items[0];
    AUTO(process_list_release) ProcessList all = {0};
    AUTO(process_list_release) ProcessList open = {0};
    ProcessList candidates = {0};
    *is_childless = process_list_tree(command->pid, &all) == 0 && all.count == 1;
    FOR_EACH (process, all) {
        if (process.pid != command->pid && !process_list_has(&open, process.parent))
            continue;
        const Rank *known = NULL;
        FOR_EACH (rank, scout->ranks->list)
            known = rank->pid == process.pid ? rank : known;
        if (!known || known == command || known->is_launcher)
            process_list_add(&open, &process);
        if (!known)
            process_list_add(&candidates, &process);
    }
    return candidates;
}

/* 0 if it is not known. */
static Nanos cpu_time_of(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    bool is_known = clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0;
    return is_known ? time.tv_sec * SECOND + time.tv_nsec : 0;
}

void scout_look(Scout *scout) {
    const Rank *command = scout->ranks->list.items[0];
    if (scout->search || !rank_is_running(command) || !is_needed(scout->ranks))
        return;
    /* A command that has not run since it had no children has none now. */
    Nanos time = cpu_time_of(command->pid);
    if (time && time == scout->commands_time && clock_now() - scout->looked_at < LONGEST_GAP)
        return;
    bool is_childless;
    ProcessList candidates = list_candidates(scout, &is_childless);
    scout->commands_time = is_childless ? time : 0;
    scout->looked_at = clock_now();
    uint64_t pids = 0;
    FOR_EACH (process, candidates)
        pids = pids * 31 + (uint64_t)process.pid + pulse_hash(process.name);
    if (pids != scout->pids)
        scout->changed_at = clock_now();
    scout->pids = pids;
    if (candidates.count == 0 || clock_now() - scout->changed_at > SETTLING) {
        process_list_release(&candidates);
        return;
    }
    scout->search = xmalloc(sizeof *scout->search);
    *scout->search = (Search){.scout = scout,
                              .inherited = command->page->place.claims,
                              .page = rank_page_path(command),
                              .processes = candidates};
    task_start(scout->loop, search_environments, on_searched, scout->search);
}

void scout_cancel(Scout *scout) {
    if (scout->search)
        scout->search->scout = NULL;
    scout->search = NULL;
}
