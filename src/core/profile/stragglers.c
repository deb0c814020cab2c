#include "core/profile/stragglers.h"

#include "base/text.h"
#include "core/profile/profile.h"

#define LEAST_SHARE 0.15
#define LEAST_MEAN_SHARE 0.2 /* over both profiles */
#define FEWEST_STEPS 2
#define LEAST_STEADINESS 0.65
#define NOTICEABLE 0.1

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

/* A server does not run its workers' lines, nor wait where they do. */
static bool has_usual_role(const Tally *tally, const RankTally *rank, const Usage *typical) {
    AUTO_FREE bool *mine = xcalloc(tally->lines->nodes.count, sizeof *mine);
    AUTO_FREE bool *theirs = xcalloc(tally->lines->nodes.count, sizeof *theirs);
    FOR_EACH (portion, rank->usage.portions)
        mine[portion.line] = true;
    FOR_EACH (portion, typical->portions)
        theirs[portion.line] = true;
    double work = typical->totals[USE_COMPUTE].wall, waits = rank->usage.totals[USE_WAITING].wall;
    double other_work = work - usage_within(typical, USE_COMPUTE, mine).wall;
    double other_waits = waits - usage_within(&rank->usage, USE_WAITING, theirs).wall;
    return other_work < MAX(work * 2 / 3, NOTICEABLE / 2) && other_waits < MAX(waits / 2, NOTICEABLE / 2);
}

/* On one host that is simply too busy, it is chance who loses. */
static bool is_singled_out(const Tally *tally, const RankTally *rank) {
    return rank->seen->confined || rank->usage.stopped >= LEAST_SHARE ||
           !text_equal(tally->ranks.items[0].part->host, tally->ranks.items[tally->ranks.count - 1].part->host);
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
        if (slack >= LEAST_SHARE && is_steady(rank, clue) && has_usual_role(tally, rank, typical) &&
            (clue->use != USE_OTHER || is_singled_out(tally, rank)))
            numbers_add(&ranks, rank->seen->rank);
    }
    numbers_sort(&ranks);
    return ranks;
}

HoldupList profile_find_stragglers(const Profile *earlier, const Profile *later) {
    HoldupList found = {0};
    FOR_EACH (now, later->findings) {
        AUTO_NUMBERS Numbers both = {0};
        FOR_EACH (then, earlier->findings) {
            if (!holdups_are_alike(then, now) || (then->share + now->share) / 2 < LEAST_MEAN_SHARE)
                continue;
            FOR_EACH (rank, now->steady)
                if (numbers_contain(&then->steady, rank))
                    numbers_add(&both, rank);
        }
        numbers_sort(&both);
        if (both.count > 0)
            LIST_ADD(found, holdup_narrow(now, &both));
    }
    return found;
}
