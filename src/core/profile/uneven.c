#include "core/profile/uneven.h"

#include "core/profile/compare.h"
#include "core/profile/stragglers.h"

#define FEWEST_SAMPLES 20
#define LEAST_SLACK 0.06 /* by which the others wait more than a rank that holds them back */

/* From these shares on they are a finding, whatever the other ranks do. */
static const struct {
    TimeUse use;
    double share;
} LOSSES[] = {{USE_DATA, 0.2}, {USE_GC, 0.1}, {USE_CHECKPOINT, 0.1}};

typedef double Measure(const Usage *usage, TimeUse use);

static double busy_share(const Usage *usage, TimeUse use) {
    return use == USE_DEVICE ? 1 - usage->totals[USE_WAITING].wall : 1 - usage_idle(usage);
}

static double used_share(const Usage *usage, TimeUse use) {
    return usage->totals[use].wall;
}

/* A rank that ended early, or cannot be read, is no measure for the others. */
static bool is_known(const RankTally *rank) {
    return rank->usage.samples >= FEWEST_SAMPLES && rank->usage.totals[USE_OTHER].own < 0.5;
}

/* The mean of the ranks up to the median of that measure. */
static Usage typical_usage(const Tally *tally, Measure *measure, TimeUse use, double *median) {
    AUTO_FREE double *values = xcalloc(tally->ranks.count + 1, sizeof *values);
    size_t count = 0, below = 0;
    FOR_EACH (rank, tally->ranks)
        if (is_known(&rank))
            values[count++] = measure(&rank.usage, use);
    *median = lower_median(values, count);
    while (below < count && values[below] <= *median)
        below++;
    Usage typical = usage_new_sum(tally->lines);
    FOR_EACH (rank, tally->ranks)
        if (is_known(&rank) && measure(&rank.usage, use) <= *median)
            usage_add(&typical, &rank.usage, 1 / (double)below);
    usage_compact(&typical);
    return typical;
}

static void add_holdup(const Comparison *comparison, const Clue *clue) {
    Holdup *holdup = holdup_new(comparison->tally, clue);
    holdup->steady = stragglers_among(comparison->tally, clue, comparison->candidates.items[0].baseline);
    HoldupList *holdups = comparison->context;
    LIST_ADD(*holdups, holdup);
}

static void comparison_release(Comparison *comparison) {
    free(comparison->candidates.items);
}

static Comparison new_comparison(const Tally *tally, HoldupList *holdups) {
    return (Comparison){.tally = tally, .against = AGAINST_OTHERS, .found = add_holdup, .context = holdups};
}

static void find_common_loss(const Tally *tally, TimeUse use, double least, HoldupList *holdups) {
    AUTO(clue_release) Clue clue = {.against = AGAINST_NOTHING, .use = use};
    double hidden = 0;
    for (size_t i = 0; i < tally->ranks.count; i++) {
        const Time *time = &tally->ranks.items[i].usage.totals[use];
        if (is_known(&tally->ranks.items[i]) && time->wall >= least / 2) {
            numbers_add(&clue.members, (int)i);
            clue.mine += time->wall;
            hidden += compare_hidden(tally, time->queued);
        }
    }
    clue.cost = (clue.mine - hidden) / (double)clue.members.count;
    clue.mine /= (double)clue.members.count;
    if (clue.cost >= least / 2)
        LIST_ADD(*holdups, holdup_new(tally, &clue));
}

static void find_loss(const Tally *tally, TimeUse use, double least, double typical_busy,
                      HoldupList *holdups) {
    double median;
    AUTO(usage_release) Usage typical = typical_usage(tally, used_share, use, &median);
    if (median >= least)
        find_common_loss(tally, use, least, holdups);
    AUTO(comparison_release) Comparison comparison = new_comparison(tally, holdups);
    for (size_t i = 0; i < tally->ranks.count; i++) {
        const Usage *usage = &tally->ranks.items[i].usage;
        if (is_known(&tally->ranks.items[i]) && (busy_share(usage, use) - typical_busy >= LEAST_SLACK ||
                                                 used_share(usage, use) - median >= least))
            LIST_ADD(comparison.candidates, {(int)i, &typical});
    }
    compare_use(&comparison, use);
}

/* Returns the typical share of time that a rank is busy. */
static double find_slow_ranks(const Tally *tally, TimeUse use, HoldupList *holdups) {
    double median;
    AUTO(usage_release) Usage typical = typical_usage(tally, busy_share, use, &median);
    AUTO(comparison_release) Comparison comparison = new_comparison(tally, holdups);
    for (size_t i = 0; i < tally->ranks.count; i++)
        if (is_known(&tally->ranks.items[i]) &&
            busy_share(&tally->ranks.items[i].usage, use) - median >= LEAST_SLACK)
            LIST_ADD(comparison.candidates, {(int)i, &typical});
    if (use == USE_DEVICE)
        compare_use(&comparison, use);
    else
        compare_code(&comparison);
    return median;
}

static double denied_ratio(const Usage *usage, TimeUse use) {
    (void)use;
    return usage->denied / MAX(usage->denied + usage->running, 0.01);
}

/* A rank may be denied the processor inside a collective, so only the time that it had counts as waiting. */
static void find_starved_ranks(const Tally *tally, double typical_busy, HoldupList *holdups) {
    double median;
    AUTO(usage_release) Usage typical = typical_usage(tally, denied_ratio, USE_OTHER, &median);
    AUTO(comparison_release) Comparison comparison = new_comparison(tally, holdups);
    if (tally->ranks.count == 1) {
        usage_release(&typical);
        typical = (Usage){.samples = tally->ranks.items[0].usage.samples};
        comparison.against = AGAINST_NOTHING;
    }
    for (size_t i = 0; i < tally->ranks.count; i++) {
        const RankTally *rank = &tally->ranks.items[i];
        double busy = 1 - rank->usage.totals[USE_WAITING].own - rank->usage.totals[USE_DEVICE].own;
        bool is_held = rank->seen->confined || rank->usage.stopped >= LEAST_COST;
        if (rank->usage.samples >= FEWEST_SAMPLES &&
            (is_held || (tally->ranks.count > 1 && busy - typical_busy >= LEAST_SLACK)))
            LIST_ADD(comparison.candidates, {(int)i, &typical});
    }
    compare_processors(&comparison);
}

void uneven_find(const Tally *tally, HoldupList *holdups) {
    double typical_busy = find_slow_ranks(tally, USE_COMPUTE, holdups);
    find_slow_ranks(tally, USE_DEVICE, holdups);
    for (size_t i = 0; i < COUNT_OF(LOSSES); i++)
        find_loss(tally, LOSSES[i].use, LOSSES[i].share, typical_busy, holdups);
    find_starved_ranks(tally, typical_busy, holdups);
}
