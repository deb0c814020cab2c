#include "node/agent/attempt/leaks.h"

#include <stdlib.h>
#include <string.h>

#include "node/probe/oom.h"
#include "node/probe/target.h"
#include "node/proc/census.h"

#define SHORTEST_GAP (700 * MILLISECOND)
#define LONGEST_GAP (5 * SECOND)
#define READINGS_IN_A_LIFE 20
/* Growth that has been seen for a minute says little about the next day. */
#define FURTHEST_FORECAST 50
/* Copying slows down as fewer pages are left to copy, and is even only for the first fifth of them. */
#define FURTHEST_FORECAST_OF_COPIES 5
/* So many weighings would fill the memory that is left. A trend that matters then has several to a stretch.
 */
#define WEIGHINGS_TO_THE_LIMIT 100
#define REST_AFTER_WEIGHING 10 /* times what it cost */
/* A peak that has passed must not hide later growth. */
#define MARK_LIFE (5 * MINUTE)
/* In /proc/PID/stat. */
#define FLAGS_AFTER_NAME 7
#define PF_FORKNOEXEC 0x40

void leaks_add_rank(Leaks *leaks, const Rank *rank) {
    RankMemory *added = xcalloc(1, sizeof *added);
    added->rank = rank;
    LIST_ADD(leaks->list, added);
}

static void free_rank(RankMemory *followed) {
    free(followed->processes.items);
    free(followed);
}

void leaks_remove_rank(Leaks *leaks, const Rank *rank) {
    LIST_DROP_IF(leaks->list, followed, followed->rank == rank && (free_rank(followed), true));
}

void leaks_release(Leaks *leaks) {
    FOR_EACH (followed, leaks->list)
        free_rank(followed);
    free(leaks->list.items);
    weighing_free(leaks->scales.under_way);
    model_unref(leaks->leak);
}

static bool is_mere_fork(pid_t pid) {
    AUTO_FREE char *stat = proc_read_thread(pid, pid, "stat");
    const char *at = strrchr(stat, ')');
    for (int i = 0; at && i < FLAGS_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    return at && strtoul(at, NULL, 10) & PF_FORKNOEXEC;
}

static bool is_followed(const RankMemory *followed) {
    return rank_is_running(followed->rank) && !followed->rank->is_launcher;
}

static const ProcessMemory *find_process(const ProcessMemoryList *list, pid_t pid) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].pid == pid)
            return &list->items[i];
    return NULL;
}

/* Returns its anonymous memory. `statm` is the cheaper file, but does not tell files from shared memory.
 * Neither takes any of the process's locks. */
static int64_t read_process(ProcessMemory *process) {
    Target target = {.live_tid = process->pid};
    AUTO_FREE char *sizes = proc_read(target_path(&target, "statm").text);
    char *at = sizes + strcspn(sizes, " ");
    int64_t resident = strtoll(at, &at, 10) * getpagesize();
    int64_t backed = strtoll(at, NULL, 10) * getpagesize();
    if (backed && backed == process->backed)
        return resident - backed;
    AUTO_FREE char *status = proc_read(target_path(&target, "status").text);
    process->backed = backed;
    process->shared = proc_field_integer(status, "RssShmem:", 0) * 1024;
    return proc_field_integer(status, "RssAnon:", 0) * 1024;
}

/* Returns what the process has added itself. Each epoch's loader workers would otherwise count all of the
 * rank's memory once more. */
static int64_t add_process(RankMemory *followed, const ProcessMemoryList *before, pid_t pid) {
    const ProcessMemory *known = find_process(before, pid);
    ProcessMemory process = known ? *known : (ProcessMemory){.pid = pid};
    int64_t anonymous = read_process(&process);
    bool is_new_fork = !known && pid != followed->rank->pid && is_mere_fork(pid);
    process.inherited = is_new_fork ? anonymous : MIN(process.inherited, anonymous);
    followed->inherited += process.inherited;
    followed->mapped += process.shared;
    LIST_ADD(followed->processes, process);
    return anonymous - process.inherited;
}

static int64_t read_shared_on_host(void) {
    AUTO_FREE char *text = proc_read("/proc/meminfo");
    return proc_field_integer(text, "Shmem:", 0) * 1024;
}

/* Pages of files are left out, since the kernel drops them before it kills. So is shared memory that the host
 * had already, such as a data set in /dev/shm. `shared_now` is the host's, or -1 until a rank needs it. */
static int64_t read_rank(const Leaks *leaks, RankMemory *followed, const ProcessList *job,
                         int64_t *shared_now) {
    ProcessMemoryList before = followed->processes;
    int64_t mapped_before = followed->mapped;
    followed->processes = (ProcessMemoryList){0};
    followed->inherited = followed->mapped = 0;
    int64_t own = add_process(followed, &before, followed->rank->pid);
    FOR_EACH (process, *job)
        if (find_process(&followed->processes, process.parent))
            own += add_process(followed, &before, process.pid);
    free(before.items);
    if (followed->mapped != mapped_before && *shared_now < 0)
        *shared_now = read_shared_on_host();
    int64_t newly_shared = MAX(*shared_now - leaks->shared_on_host, 0);
    followed->made = MAX(followed->made + MIN(followed->mapped - mapped_before, newly_shared), 0);
    return own + followed->made;
}

static int64_t room_in(const MemoryGauge *gauge) {
    return MAX(gauge->limit - gauge->used, 0);
}

static void collect_weights(Leaks *leaks) {
    Scales *scales = &leaks->scales;
    Nanos took;
    const WeightList *weights = scales->under_way ? weighing_result(scales->under_way, &took) : NULL;
    if (!weights)
        return;
    int64_t copyable = 0;
    FOR_EACH (followed, leaks->list) {
        int64_t share = 0;
        FOR_EACH (weight, *weights) {
            share += weight.owner == followed->rank->pid ? weight.share : 0;
            copyable += weight.owner == followed->rank->pid ? weight.copyable : 0;
        }
        if (share)
            growth_note(&followed->weighed, scales->began, share);
    }
    scales->can_fill = copyable >= scales->room;
    scales->not_before = scales->began + REST_AFTER_WEIGHING * took;
    weighing_free(scales->under_way);
    scales->under_way = NULL;
}

static void weigh_if_growing(Leaks *leaks, Nanos now) {
    Scales *scales = &leaks->scales;
    int64_t inherited = 0;
    FOR_EACH (followed, leaks->list)
        inherited += is_followed(followed) ? followed->inherited : 0;
    if (!inherited || scales->under_way || now < scales->not_before)
        return;
    AUTO_MODEL MemoryGauge *gauge = oom_tightest_under("");
    if (!gauge || inherited < room_in(gauge))
        return;
    bool has_grown = scales->mark && gauge->used - scales->mark > room_in(gauge) / WEIGHINGS_TO_THE_LIMIT;
    if (has_grown || !scales->mark || now - scales->marked_at > MARK_LIFE) {
        scales->mark = gauge->used;
        scales->marked_at = now;
    }
    if (!has_grown)
        return;
    WeightList weights = {0};
    FOR_EACH (followed, leaks->list)
        if (is_followed(followed) && followed->inherited)
            FOR_EACH (process, followed->processes)
                LIST_ADD(weights, {.owner = followed->rank->pid, .pid = process.pid});
    scales->under_way = weighing_start(weights);
    scales->began = now;
    scales->room = room_in(gauge);
}

/* `weighed_ago` is NEVER to leave copies out. Weighing stops when the total does, and its trend then ages. */
static Trend trend_of(const RankMemory *followed, Nanos weighed_ago) {
    if (!is_followed(followed))
        return (Trend){0};
    Trend resident = growth_trend(&followed->resident);
    Trend weighed = followed->inherited ? growth_trend(&followed->weighed) : (Trend){0};
    return weighed.rate > resident.rate && weighed_ago < weighed.span ? weighed : resident;
}

static Leak *foresee(const Leaks *leaks, Nanos weighed_ago) {
    double rate = 0, resident_rate = 0;
    Trend fastest = {0};
    FOR_EACH (followed, leaks->list) {
        Trend trend = trend_of(followed, weighed_ago);
        rate += trend.rate;
        resident_rate += trend_of(followed, NEVER).rate;
        fastest = trend.rate > fastest.rate ? trend : fastest;
    }
    AUTO_MODEL MemoryGauge *gauge = rate >= 1 ? oom_tightest_under("") : NULL;
    if (!gauge)
        return NULL;
    double left_s = (double)room_in(gauge) / rate;
    double furthest = weighed_ago == NEVER ? FURTHEST_FORECAST : FURTHEST_FORECAST_OF_COPIES;
    if (left_s > furthest * nanos_to_seconds(fastest.span))
        return NULL;
    Leak *leak = MODEL_NEW(Leak);
    *leak = (Leak){.rate = (Count)rate,
                   .used = gauge->used,
                   .limit = gauge->limit,
                   .of_host = gauge->of_host,
                   .left_s = left_s,
                   .is_copied = resident_rate < rate / 2};
    FOR_EACH (followed, leaks->list)
        if (trend_of(followed, weighed_ago).rate >= fastest.rate / 4)
            numbers_add(&leak->ranks, followed->rank->rank);
    numbers_sort(&leak->ranks);
    return leak;
}

Leak *leaks_follow(Leaks *leaks, Nanos now) {
    if (now < leaks->next_reading)
        return leaks->leak;
    leaks->began = leaks->began ? leaks->began : now;
    leaks->next_reading =
        now + MIN(MAX((now - leaks->began) / READINGS_IN_A_LIFE, SHORTEST_GAP), LONGEST_GAP);
    const ProcessList *job = &census_take()->processes;
    int64_t shared_now = -1;
    FOR_EACH (followed, leaks->list)
        if (is_followed(followed))
            growth_note(&followed->resident, now, read_rank(leaks, followed, job, &shared_now));
    if (shared_now >= 0)
        leaks->shared_on_host = shared_now;
    collect_weights(leaks);
    Leak *with_copies = leaks->scales.can_fill ? foresee(leaks, now - leaks->scales.began) : NULL;
    MODEL_REPLACE(leaks->leak, with_copies ? with_copies : foresee(leaks, NEVER));
    weigh_if_growing(leaks, now);
    return leaks->leak;
}
