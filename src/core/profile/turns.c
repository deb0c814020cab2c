/* A hold is a run of moments in which at least half of the ranks wait for the rest. What made those late may
 * be long over by then. But ranks are level when a hold ends, so the late ones are compared with the waiting
 * ones over the whole stretch since the hold before. */
#include "core/profile/turns.h"

#include "core/profile/compare.h"

/* Where steps are shorter than the gap between samples, holds are single moments, and stretches mean nothing.
 */
#define SHORTEST_HOLD 2
#define LEAST_SHARE_IN_LONG_HOLDS 0.65
#define FEWEST_HOLDS 3
#define LEAST_TURNS_COST 0.12
#define LEAST_OWN_RATIO 1.5
#define MOST_FOR_ONE_RANK 0.8

typedef struct {
    int64_t from, last;
    int64_t judged; /* tells who was late. By the last moment, some of the others may have been let go */
} Stretch;

typedef struct {
    const Tally *tally;
    int64_t *shifts; /* of each rank's moments from the first rank's */
    size_t moments;  /* in which ranks were seen */
    LIST_OF(Stretch) stretches;
} Course;

typedef enum {
    POSTURE_UNKNOWN,
    POSTURE_WAITS,
    POSTURE_WORKS,
} Posture;

typedef struct {
    size_t waiting, working;
    size_t still_working; /* of those that worked at the moment before */
} Census;

static void course_release(Course *course) {
    free(course->shifts);
    free(course->stretches.items);
}

/* Nodes begin at different times and their clocks may differ, but they make the same steps. */
static bool find_shift(const StepMarkList *first, const StepMarkList *other, int64_t *shift) {
    AUTO_FREE double *gaps = xcalloc(other->count + 1, sizeof *gaps);
    size_t count = 0, at = 0;
    FOR_EACH (mark, *other) {
        while (at < first->count && first->items[at].step < mark.step)
            at++;
        if (at < first->count && first->items[at].step == mark.step)
            gaps[count++] = (double)mark.moment - first->items[at].moment;
    }
    *shift = (int64_t)lower_median(gaps, count);
    return count >= FEWEST_HOLDS;
}

static bool align(Course *course) {
    const RankTally *ranks = course->tally->ranks.items;
    for (size_t i = 1; i < course->tally->ranks.count; i++) {
        course->shifts[i] = course->shifts[i - 1];
        if (ranks[i].part != ranks[i - 1].part &&
            !find_shift(&ranks[0].part->marks, &ranks[i].part->marks, &course->shifts[i]))
            return false;
    }
    return true;
}

static const Portion *portion_at(const Course *course, size_t rank, int64_t moment) {
    return tally_portion_at(&course->tally->ranks.items[rank], moment + course->shifts[rank]);
}

static Posture posture_at(const Course *course, size_t rank, int64_t moment) {
    const Portion *portion = portion_at(course, rank, moment);
    if (!portion || (portion->use == USE_OTHER && portion->time.own > 0))
        return POSTURE_UNKNOWN;
    return portion->use == USE_WAITING || portion->use == USE_DEVICE ? POSTURE_WAITS : POSTURE_WORKS;
}

static Census census_at(const Course *course, int64_t moment, int64_t before) {
    Census census = {0};
    for (size_t rank = 0; rank < course->tally->ranks.count; rank++) {
        Posture posture = posture_at(course, rank, moment);
        census.waiting += posture == POSTURE_WAITS;
        census.working += posture == POSTURE_WORKS;
        census.still_working += posture == POSTURE_WORKS && posture_at(course, rank, before) == POSTURE_WORKS;
    }
    return census;
}

/* The first has no known start, so the time counts from its end. */
static void close_stretch(Course *course, Stretch *open) {
    if (open->from > 0)
        LIST_ADD(course->stretches, *open);
    else
        course->moments = 1;
    open->from = open->last + 1;
}

static bool find_stretches(Course *course) {
    Stretch open = {0};
    size_t length = 0, held = 0, in_long_holds = 0;
    for (int64_t moment = 0; moment < RECORDING_MOMENTS_MAX; moment++) {
        Census census = census_at(course, moment, open.last);
        if (2 * (census.waiting + census.working) <= course->tally->ranks.count)
            continue;
        course->moments++;
        bool is_held = census.working > 0 && census.waiting >= census.working;
        if (length > 0 && !(is_held && census.still_working > 0)) {
            held += length;
            if (length >= SHORTEST_HOLD) {
                in_long_holds += length;
                close_stretch(course, &open);
            }
            length = 0;
        }
        length += is_held;
        if (is_held) {
            open.judged = open.last;
            open.last = moment;
        }
    }
    return course->stretches.count >= FEWEST_HOLDS &&
           (double)in_long_holds >= LEAST_SHARE_IN_LONG_HOLDS * (double)held;
}

/* The sample as a portion that stands for all of the time. */
static Portion as_whole(const Portion *portion) {
    double wall = MAX(portion->time.wall, 1e-9);
    return (Portion){portion->line, portion->use, {1, portion->time.own > 0, portion->time.queued / wall}};
}

static void add_stretch(const Course *course, const Stretch *stretch, Usage *late, Usage *waiting) {
    Census census = census_at(course, stretch->judged, stretch->judged);
    for (size_t rank = 0; rank < course->tally->ranks.count; rank++) {
        Posture posture = posture_at(course, rank, stretch->judged);
        bool is_late = posture == POSTURE_WORKS;
        for (int64_t moment = stretch->from; posture != POSTURE_UNKNOWN && moment <= stretch->last;
             moment++) {
            const Portion *portion = portion_at(course, rank, moment);
            if (!portion)
                continue;
            Portion whole = as_whole(portion);
            usage_add_portion(is_late ? late : waiting, &whole,
                              1 / (double)course->moments /
                                  (double)(is_late ? census.working : census.waiting));
        }
    }
}

static size_t count_at_clue(const Course *course, size_t rank, const Stretch *stretch, const Clue *clue) {
    size_t count = 0;
    for (int64_t moment = stretch->from; moment <= stretch->last; moment++) {
        const Portion *portion = portion_at(course, rank, moment);
        count += portion && clue_covers(clue, portion);
    }
    return count;
}

/* Those that were late for this reason. It names none where it is always the same ones. */
static void find_members(const Course *course, Clue *clue) {
    size_t ranks = course->tally->ranks.count;
    AUTO_FREE double *gains = xcalloc(ranks, sizeof *gains);
    AUTO_FREE double *counts = xcalloc(ranks, sizeof *counts);
    double total = 0, most = 0;
    FOR_EACH (stretch, course->stretches) {
        double usual = 0, greatest = 0;
        double waiting = (double)census_at(course, stretch.judged, stretch.judged).waiting;
        for (size_t rank = 0; rank < ranks; rank++) {
            counts[rank] = (double)count_at_clue(course, rank, &stretch, clue);
            usual += posture_at(course, rank, stretch.judged) == POSTURE_WAITS ? counts[rank] / waiting : 0;
        }
        for (size_t rank = 0; rank < ranks; rank++) {
            double gain =
                posture_at(course, rank, stretch.judged) == POSTURE_WORKS ? MAX(counts[rank] - usual, 0) : 0;
            gains[rank] += gain;
            greatest = MAX(greatest, gain);
            most = MAX(most, gains[rank]);
        }
        total += greatest;
    }
    for (size_t rank = 0; rank < ranks && most <= total * MOST_FOR_ONE_RANK; rank++)
        if (gains[rank] >= MAX(most / 10, SHORTEST_HOLD))
            numbers_add(&clue->members, (int)rank);
}

static void examine(const Course *course, const Usage *late, const Usage *waiting, Clue clue,
                    HoldupList *holdups) {
    Time mine = usage_within(late, clue.use, clue.hotspot.covered);
    Time theirs = usage_within(waiting, clue.use, clue.hotspot.covered);
    clue.against = AGAINST_OTHERS_IN_TURN;
    clue.mine = mine.wall;
    clue.theirs = theirs.wall;
    clue.cost = compare_excess(course->tally, late, waiting, clue.use, clue.hotspot.covered);
    /* Some rank is always the last, if only by chance. */
    if (clue.cost < LEAST_TURNS_COST || mine.own < theirs.own * LEAST_OWN_RATIO)
        return;
    find_members(course, &clue);
    if (clue.members.count > 1)
        holdups_offer(holdups, holdup_new(course->tally, &clue));
    clue_release(&clue);
}

void turns_find(const Tally *tally, HoldupList *holdups) {
    AUTO(course_release)
    Course course = {.tally = tally, .shifts = xcalloc(tally->ranks.count + 1, sizeof(int64_t))};
    /* The stages of a pipeline take turns by design. */
    if (tally_has_transfers(tally) || !align(&course) || !find_stretches(&course))
        return;
    AUTO(usage_release) Usage late = usage_new_sum(tally->lines);
    AUTO(usage_release) Usage waiting = usage_new_sum(tally->lines);
    late.samples = waiting.samples = (double)course.moments;
    FOR_EACH (stretch, course.stretches)
        add_stretch(&course, &stretch, &late, &waiting);
    static const TimeUse USES[] = {USE_DATA, USE_GC, USE_CHECKPOINT};
    for (size_t i = 0; i < COUNT_OF(USES); i++)
        examine(&course, &late, &waiting, (Clue){.use = USES[i]}, holdups);
    AUTO_FREE bool *taken = xcalloc(tally->lines->nodes.count, sizeof *taken);
    for (int tries = 0; tries < HOLDUPS_MAX / 2; tries++) {
        AUTO(hotspot_release) Hotspot hotspot = hotspot_find(tally->lines, &late, &waiting, taken);
        if (hotspot.covered)
            examine(&course, &late, &waiting, (Clue){.use = USE_COMPUTE, .hotspot = hotspot}, holdups);
    }
}
