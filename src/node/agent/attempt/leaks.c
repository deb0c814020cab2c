#include "node/agent/attempt/leaks.h"

#include <stdlib.h>

#include "node/probe/oom.h"
#include "node/probe/target.h"

#define SHORTEST_GAP (700 * MILLISECOND)
#define LONGEST_GAP (5 * SECOND)
#define READINGS_IN_A_LIFE 20
/* Growth that has been seen for a minute says little about the next day. */
#define FURTHEST_FORECAST 50

void leaks_add_rank(Leaks *leaks, const Rank *rank) {
    RankMemory *added = xcalloc(1, sizeof *added);
    added->rank = rank;
    LIST_ADD(leaks->list, added);
}

void leaks_remove_rank(Leaks *leaks, const Rank *rank) {
    AUTO_FREE RankMemory *removed = NULL;
    LIST_DROP_IF(leaks->list, followed, followed->rank == rank && (removed = followed));
}

void leaks_release(Leaks *leaks) {
    FOR_EACH (followed, leaks->list)
        free(followed);
    free(leaks->list.items);
    model_unref(leaks->leak);
}

/* Pages of files are left out, since the kernel drops them before it kills. This file takes none of the
 * process's locks. */
static int64_t memory_of_tree(pid_t root) {
    AUTO(process_list_release) ProcessList tree = {0};
    (void)process_list_tree(root, &tree);
    int64_t total = 0;
    FOR_EACH (process, tree) {
        AUTO_FREE char *path = xformat("/proc/%d/status", process.pid);
        AUTO_FREE char *status = proc_read(path);
        total += proc_field_integer(status, "RssAnon:", 0) + proc_field_integer(status, "RssShmem:", 0);
    }
    return total * 1024;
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
    FOR_EACH (followed, leaks->list)
        if (rank_is_running(followed->rank) && !followed->rank->is_launcher)
            growth_note(&followed->growth, now, memory_of_tree(followed->rank->pid));
    MODEL_REPLACE(leaks->leak, foresee(leaks));
    return leaks->leak;
}
