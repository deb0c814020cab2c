#include "core/profile/stragglers.h"

#include "base/text.h"

#define LEAST_SHARE 0.15
#define FEWEST_STEPS 2
#define LEAST_STEADINESS 0.65
#define NOTICEABLE 0.04

/* It is there in most steps. Where steps are too short to be seen one by one, its samples are scattered. */
static bool is_steady(const RankTally *rank, const Clue *clue) {
    const StepMarkList *marks = &rank->part->marks;
    size_t samples = 0, steps = 0, mark = 0, last_mark = SIZE_MAX;
    for (size_t moment = 0; moment < rank->moments; moment++) {
        while (mark < marks->count && (size_t)marks->items[mark].moment <= moment)
            mark++;
        const Portion *portion = tally_portion_at(rank, (int64_t)moment);
        if (!portion || !clue_covers(clue, portion))
            continue;
        samples++;
        steps += mark != last_mark;
        last_mark = mark;
    }
    return marks->count >= FEWEST_STEPS && steps >= FEWEST_STEPS &&
           (double)steps >= LEAST_STEADINESS * (double)MIN(samples, marks->count);
}

/* The share that `one` spends on that use below calls that `other` was never seen in. Chance accounts for
 * those that take little. */
static double unshared(const StackTree *lines, const Usage *one, const Usage *other, TimeUse use) {
    AUTO_FREE bool *seen = xcalloc(lines->nodes.count, sizeof *seen);
    AUTO_FREE double *shares = xcalloc(lines->nodes.count, sizeof *shares);
    FOR_EACH (portion, other->portions)
        for (int line = portion.line; !seen[line]; line = tree_parent(lines, line))
            seen[line] = true;
    FOR_EACH (portion, one->portions)
        shares[portion.line] += portion.use == use ? portion.time.wall : 0;
    double total = 0;
    for (int line = (int)lines->nodes.count - 1; line > 0; line--) {
        int parent = tree_parent(lines, line);
        shares[parent] += shares[line];
        total += !seen[line] && seen[parent] && shares[line] >= NOTICEABLE ? shares[line] : 0;
    }
    return total;
}

/* A server does not run its workers' lines, nor wait where they do. */
static bool has_usual_role(const Tally *tally, const Usage *usage, const Usage *typical) {
    return unshared(tally->lines, typical, usage, USE_COMPUTE) <= typical->totals[USE_COMPUTE].wall / 2 &&
           unshared(tally->lines, usage, typical, USE_WAITING) <= usage->totals[USE_WAITING].wall / 2;
}

/* On one host that is simply too busy, it is chance who loses. */
static bool is_singled_out(const Tally *tally, const RankTally *rank) {
    return rank->seen->confined || rank->usage.stopped >= LEAST_SHARE ||
           !text_equal(tally->ranks.items[0].part->host,
                       tally->ranks.items[tally->ranks.count - 1].part->host);
}

Numbers stragglers_among(const Tally *tally, const Clue *clue, const Usage *typical) {
    Numbers ranks = {0};
    bool is_work = clue->use != USE_GC && clue->use != USE_OTHER;
    if (clue->against != AGAINST_OTHERS || clue->use == USE_CHECKPOINT || clue->cost < LEAST_SHARE ||
        (is_work && tally_has_transfers(tally)))
        return ranks;
    FOR_EACH (member, clue->members) {
        const RankTally *rank = &tally->ranks.items[member];
        const Time *waiting = &rank->usage.totals[USE_WAITING];
        double slack = typical->totals[USE_WAITING].wall - (is_work ? waiting->wall : waiting->own);
        if (slack >= LEAST_SHARE && is_steady(rank, clue) && has_usual_role(tally, &rank->usage, typical) &&
            (clue->use != USE_OTHER || is_singled_out(tally, rank)))
            numbers_add(&ranks, rank->seen->rank);
    }
    numbers_sort(&ranks);
    return ranks;
}
