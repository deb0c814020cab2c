#include "node/agent/attempt/leaks.h"

#include <stdlib.h>
#include <string.h>

#include "node/probe/oom.h"
#include "node/probe/target.h"

#define SHORTEST_GAP (700 * MILLISECOND)
#define LONGEST_GAP (5 * SECOND)
#define READINGS_IN_A_LIFE 20
/* Growth that has been seen for a minute says little about the next day. */
#define FURTHEST_FORECAST 50
/* In /proc/PID/stat. */
#define FLAGS_AFTER_NAME 7
#define PF_FORKNOEXEC 0x40

void leaks_add_rank(Leaks *leaks, const Rank *rank) {
    RankMemory *added = xcalloc(1, sizeof *added);
    added->rank = rank;
    LIST_ADD(leaks->list, added);
}

static void free_rank(RankMemory *followed) {
    free(followed->inheritances.items);
    free(followed);
}

void leaks_remove_rank(Leaks *leaks, const Rank *rank) {
    LIST_DROP_IF(leaks->list, followed, followed->rank == rank && (free_rank(followed), true));
}

void leaks_release(Leaks *leaks) {
    FOR_EACH (followed, leaks->list)
        free_rank(followed);
    free(leaks->list.items);
    model_unref(leaks->leak);
}

static bool is_mere_fork(pid_t pid) {
    AUTO_FREE char *stat = proc_read_thread(pid, pid, "stat");
    const char *at = strrchr(stat, ')');
    for (int i = 0; at && i < FLAGS_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    return at && strtoul(at, NULL, 10) & PF_FORKNOEXEC;
}

/* Each epoch's loader workers would otherwise count all of the rank's memory once more. */
static int64_t inheritance_of(const RankMemory *followed, pid_t pid, int64_t bytes) {
    FOR_EACH (known, followed->inheritances)
        if (known.pid == pid)
            return MIN(known.bytes, bytes);
    return pid != followed->rank->pid && is_mere_fork(pid) ? bytes : 0;
}

/* Pages of files are left out, since the kernel drops them before it kills. So is shared memory that the host
 * had already, such as a data set in /dev/shm. These files take none of the process's locks. */
static int64_t read_rank(RankMemory *followed, int64_t newly_shared) {
    AUTO(process_list_release) ProcessList tree = {0};
    (void)process_list_tree(followed->rank->pid, &tree);
    InheritanceList inheritances = {0};
    int64_t own = 0, mapped = 0;
    FOR_EACH (process, tree) {
        AUTO_FREE char *path = xformat("/proc/%d/status", process.pid);
        AUTO_FREE char *status = proc_read(path);
        int64_t anonymous = proc_field_integer(status, "RssAnon:", 0) * 1024;
        int64_t inherited = inheritance_of(followed, process.pid, anonymous);
        LIST_ADD(inheritances, {process.pid, inherited});
        own += anonymous - inherited;
        mapped += proc_field_integer(status, "RssShmem:", 0) * 1024;
    }
    free(followed->inheritances.items);
    followed->inheritances = inheritances;
    followed->made = MAX(followed->made + MIN(mapped - followed->mapped, newly_shared), 0);
    followed->mapped = mapped;
    return own + followed->made;
}

static int64_t read_newly_shared(Leaks *leaks) {
    AUTO_FREE char *text = proc_read("/proc/meminfo");
    int64_t before = leaks->shared_on_host;
    leaks->shared_on_host = proc_field_integer(text, "Shmem:", 0) * 1024;
    return MAX(leaks->shared_on_host - before, 0);
}

static Leak *foresee(const Leaks *leaks) {
    AUTO_MODEL Leak *leak = MODEL_NEW(Leak);
    double rate = 0, fastest = 0;
    Nanos span = 0;
    FOR_EACH (followed, leaks->list) {
        Trend trend = rank_is_running(followed->rank) ? growth_trend(&followed->growth) : (Trend){0};
        rate += trend.rate;
        span = trend.rate > fastest ? trend.span : span;
        fastest = MAX(fastest, trend.rate);
    }
    AUTO_MODEL MemoryGauge *gauge = rate >= 1 ? oom_tightest_under("") : NULL;
    double left_s = gauge ? (double)MAX(gauge->limit - gauge->used, 0) / rate : 0;
    if (!gauge || left_s > FURTHEST_FORECAST * nanos_to_seconds(span))
        return NULL;
    *leak = (Leak){.rate = (Count)rate,
                   .used = gauge->used,
                   .limit = gauge->limit,
                   .of_host = gauge->of_host,
                   .left_s = left_s};
    FOR_EACH (followed, leaks->list)
        if (rank_is_running(followed->rank) && growth_trend(&followed->growth).rate >= fastest / 4)
            numbers_add(&leak->ranks, followed->rank->rank);
    numbers_sort(&leak->ranks);
    return model_ref(leak);
}

Leak *leaks_follow(Leaks *leaks, Nanos now) {
    if (now < leaks->next_reading)
        return leaks->leak;
    leaks->began = leaks->began ? leaks->began : now;
    leaks->next_reading =
        now + MIN(MAX((now - leaks->began) / READINGS_IN_A_LIFE, SHORTEST_GAP), LONGEST_GAP);
    int64_t newly_shared = read_newly_shared(leaks);
    FOR_EACH (followed, leaks->list)
        if (rank_is_running(followed->rank) && !followed->rank->is_launcher)
            growth_note(&followed->growth, now, read_rank(followed, newly_shared));
    MODEL_REPLACE(leaks->leak, foresee(leaks));
    return leaks->leak;
}
