#include "core/profile/tally.h"

#include "core/profile/moments.h"

static void time_add(Time *sum, const Time *more, double weight) {
    sum->wall += more->wall * weight;
    sum->own += more->own * weight;
    sum->queued += more->queued * weight;
}

static Usage usage_of_counts(const StackCountList *counts, const StackTree *tree, const int *lines) {
    Usage usage = {0};
    FOR_EACH (count, *counts)
        usage.samples += count.samples;
    FOR_EACH (count, *counts) {
        double share = count.samples / MAX(usage.samples, 1);
        double queued = MIN(count.queued, count.samples) / MAX(usage.samples, 1);
        Portion portion = {
            lines[tree_clamp(tree, count.node)], count.use, {share, count.denied ? 0 : share, queued}};
        LIST_ADD(usage.portions, portion);
        time_add(&usage.totals[count.use], &portion.time, 1);
        usage.denied += count.denied ? share : 0;
        usage.stopped += count.denied && count.use == USE_OTHER ? share : 0;
    }
    return usage;
}

static void add_part(Tally *tally, const Recording *part, TreeBuilder *builder) {
    AUTO_FREE bool *own = xcalloc(part->tree.nodes.count + 1, sizeof *own);
    for (size_t i = 0; i < part->tree.nodes.count; i++)
        own[i] = part->tree.nodes.items[i].own;
    AUTO_FREE int *lines = tree_graft(builder, &part->tree, own);
    FOR_EACH (seen, part->ranks) {
        RankTally rank = {
            .part = part,
            .seen = seen,
            .usage = usage_of_counts(&seen->counts, &part->tree, lines),
            .suppliers = usage_of_counts(&seen->suppliers, &part->tree, lines),
            .moments = MIN(strlen(text_or(seen->moments, "")) / 2, RECORDING_MOMENTS_MAX),
        };
        rank.usage.running = MIN(seen->running / MAX(rank.usage.samples, 1), 1);
        LIST_ADD(tally->ranks, rank);
    }
}

static int compare_ranks(const void *left, const void *right) {
    return ((const RankTally *)left)->seen->rank - ((const RankTally *)right)->seen->rank;
}

Tally tally_make(const RecordingList *parts, TreeBuilder *lines) {
    Tally tally = {.lines = &lines->tree};
    FOR_EACH (part, *parts)
        add_part(&tally, part, lines);
    if (tally.ranks.count > 0)
        qsort(tally.ranks.items, tally.ranks.count, sizeof *tally.ranks.items, compare_ranks);
    AUTO_FREE double *steps = xcalloc(tally.ranks.count + 1, sizeof *steps);
    size_t count = 0;
    FOR_EACH (rank, tally.ranks)
        if (rank.seen->step_s.known)
            steps[count++] = rank.seen->step_s.value;
    tally.step_s = lower_median(steps, count);
    return tally;
}

void tally_release(Tally *tally) {
    FOR_EACH (rank, tally->ranks) {
        usage_release(&rank.usage);
        usage_release(&rank.suppliers);
    }
    free(tally->ranks.items);
}

bool tally_has_transfers(const Tally *tally) {
    FOR_EACH (rank, tally->ranks)
        if (rank.seen->transfers)
            return true;
    return false;
}

const Portion *tally_portion_at(const RankTally *rank, int64_t moment) {
    if (moment < 0 || (size_t)moment >= rank->moments)
        return NULL;
    size_t index = moments_at(rank->seen->moments, (size_t)moment);
    return index < rank->usage.portions.count ? &rank->usage.portions.items[index] : NULL;
}

Usage usage_new_sum(const StackTree *lines) {
    size_t count = lines->nodes.count * TIME_USE_COUNT;
    Usage sum = {.portions = {xcalloc(count, sizeof(Portion)), count, count}};
    for (size_t i = 0; i < count; i++)
        sum.portions.items[i] =
            (Portion){.line = (int)(i / TIME_USE_COUNT), .use = (TimeUse)(i % TIME_USE_COUNT)};
    return sum;
}

void usage_add_portion(Usage *sum, const Portion *portion, double weight) {
    time_add(&sum->portions.items[(size_t)portion->line * TIME_USE_COUNT + portion->use].time, &portion->time,
             weight);
    time_add(&sum->totals[portion->use], &portion->time, weight);
}

void usage_add(Usage *sum, const Usage *more, double weight) {
    FOR_EACH (portion, more->portions)
        usage_add_portion(sum, &portion, weight);
    sum->samples += more->samples;
    sum->running += more->running * weight;
    sum->denied += more->denied * weight;
    sum->stopped += more->stopped * weight;
}

void usage_compact(Usage *sum) {
    LIST_DROP_IF(sum->portions, portion, portion.time.wall <= 0);
}

void usage_release(Usage *usage) {
    free(usage->portions.items);
}

Time usage_within(const Usage *usage, TimeUse use, const bool *covered) {
    if (!covered)
        return usage->totals[use];
    Time time = {0};
    FOR_EACH (portion, usage->portions)
        if (portion.use == use && covered[portion.line])
            time_add(&time, &portion.time, 1);
    return time;
}

int usage_top_line(const Usage *usage, TimeUse use, const StackTree *lines) {
    AUTO_FREE double *shares = xcalloc(lines->nodes.count, sizeof *shares);
    int top = 0;
    FOR_EACH (portion, usage->portions)
        if (portion.use == use && portion.line && (shares[portion.line] += portion.time.wall) > shares[top])
            top = portion.line;
    return top;
}

static int compare_values(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double lower_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_values);
    return count ? values[(count - 1) / 2] : 0;
}
