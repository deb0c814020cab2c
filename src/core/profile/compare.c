#include "core/profile/compare.h"

#define DEVIATIONS 3
#define FEW_RANKS 8
#define FOR_EACH_DOUBLING 1.4 /* 2 ln 2, which halves the chance for each rank */
#define LEAST_RATIO 1.25
#define LEADING_RANKS 8 /* whose lines are searched; the others are only measured at what that finds */
#define LEAST_SPREAD_COST 0.2

/* The page's counters of an asynchronous backend are behind by up to this many seconds. */
#define COUNTERS_LAG 0.2

/* A busy machine is unfair by chance, so a rank that nothing confines must fare far worse than the others. */
#define CONFINED_RATIO 2
#define CONFINED_COST 0.12
#define FREE_RATIO 4
#define FREE_COST 0.3

static double variance(double share, double samples) {
    return MAX(share * (1 - share), 0.01) / MAX(samples, 1);
}

/* Among more ranks, chance alone takes one further. */
static bool is_sure(const Tally *tally, double mine, const Usage *of_mine, double theirs,
                    const Usage *of_theirs) {
    double squared_deviations = DEVIATIONS * DEVIATIONS;
    for (size_t ranks = tally->ranks.count; ranks > FEW_RANKS; ranks /= 2)
        squared_deviations += FOR_EACH_DOUBLING;
    double noise = variance(mine, of_mine->samples) + variance(theirs, of_theirs->samples);
    return mine >= theirs * LEAST_RATIO && (mine - theirs) * (mine - theirs) >= squared_deviations * noise;
}

static double lagging_share(const Tally *tally) {
    return tally->step_s > 0 ? COUNTERS_LAG / tally->step_s : 1;
}

double compare_hidden(const Tally *tally, double queued) {
    return queued > lagging_share(tally) ? queued : 0;
}

/* What the others do at the same lines may be the same, and only seem otherwise as their counters lag. */
static double doubt_of_device(const Tally *tally, const Usage *mine, const Usage *theirs) {
    AUTO_FREE bool *shared = xcalloc(tally->lines->nodes.count, sizeof *shared);
    FOR_EACH (portion, mine->portions)
        shared[portion.line] |= portion.use == USE_DEVICE && portion.time.wall >= LEAST_COST / 2;
    double doubt =
        usage_within(theirs, USE_WAITING, shared).wall - usage_within(mine, USE_WAITING, shared).wall;
    return MIN(MAX(doubt, 0), lagging_share(tally));
}

double compare_excess(const Tally *tally, const Usage *mine, const Usage *theirs, TimeUse use,
                      const bool *covered) {
    Time more = usage_within(mine, use, covered), less = usage_within(theirs, use, covered);
    if (!is_sure(tally, more.wall, mine, less.wall, theirs) ||
        !is_sure(tally, more.own, mine, less.own, theirs))
        return 0;
    double hidden = compare_hidden(tally, more.queued - less.queued);
    return more.wall - less.wall - (use == USE_DEVICE ? doubt_of_device(tally, mine, theirs) : hidden);
}

static const Usage *usage_of(const Comparison *comparison, const Candidate *candidate) {
    return &comparison->tally->ranks.items[candidate->member].usage;
}

static double denied_excess(const Comparison *comparison, const Candidate *candidate) {
    const Usage *mine = usage_of(comparison, candidate), *theirs = candidate->baseline;
    double stopped = is_sure(comparison->tally, mine->stopped, mine, theirs->stopped, theirs)
                         ? mine->stopped - theirs->stopped
                         : 0;
    /* A rank that has more to do queues more, on the same terms. */
    double queued = mine->denied - mine->stopped;
    double fair = mine->running * (theirs->denied - theirs->stopped) / MAX(theirs->running, 0.01);
    bool is_confined = comparison->tally->ranks.items[candidate->member].seen->confined;
    bool is_starved = is_confined ? queued >= fair * CONFINED_RATIO && queued - fair >= CONFINED_COST
                                  : queued >= fair * FREE_RATIO && queued - fair >= FREE_COST;
    return stopped + (is_starved ? queued - fair : 0);
}

static double cost_for(const Comparison *comparison, const Candidate *candidate, const Clue *clue) {
    if (clue->use == USE_OTHER)
        return denied_excess(comparison, candidate);
    return compare_excess(comparison->tally, usage_of(comparison, candidate), candidate->baseline, clue->use,
                          clue->hotspot.covered);
}

/* Once one rank has shown that the thing is there, another that has much of it needs no proof of its own. */
static bool is_member(const Comparison *comparison, const Candidate *candidate, const Clue *clue) {
    if (cost_for(comparison, candidate, clue) >= MAX(clue->cost / 3, LEAST_COST))
        return true;
    if (clue->use == USE_OTHER || clue->use == USE_DEVICE)
        return false;
    Time more = usage_within(usage_of(comparison, candidate), clue->use, clue->hotspot.covered);
    Time less = usage_within(candidate->baseline, clue->use, clue->hotspot.covered);
    return more.wall - less.wall >= MAX(clue->cost / 2, LEAST_COST) &&
           more.own - less.own >= (more.wall - less.wall) / 2;
}

static double share_for(const Usage *usage, const Clue *clue) {
    return clue->use == USE_OTHER ? usage->denied
                                  : usage_within(usage, clue->use, clue->hotspot.covered).wall;
}

/* The figures are those of the rank that it costs most, since the job waits for that one. */
static bool examine(const Comparison *comparison, Clue clue, double least) {
    clue.against = comparison->against;
    FOR_EACH (candidate, comparison->candidates) {
        double cost = cost_for(comparison, &candidate, &clue);
        if (cost > clue.cost) {
            clue.cost = cost;
            clue.mine = share_for(usage_of(comparison, &candidate), &clue);
            clue.theirs = share_for(candidate.baseline, &clue);
        }
    }
    if (clue.cost < least)
        return false;
    FOR_EACH (candidate, comparison->candidates)
        if (is_member(comparison, &candidate, &clue))
            numbers_add(&clue.members, candidate.member);
    comparison->found(comparison, &clue);
    clue_release(&clue);
    return true;
}

void compare_use(const Comparison *comparison, TimeUse use) {
    examine(comparison, (Clue){.use = use}, LEAST_COST);
}

void compare_processors(const Comparison *comparison) {
    examine(comparison, (Clue){.use = USE_OTHER}, LEAST_COST);
}

/* The one with the most excess of computing at the lines that are `left`. */
static const Candidate *leader_among(const Comparison *comparison, const bool *left, const bool *searched) {
    const Candidate *leader = NULL;
    double most = LEAST_COST / 2;
    for (size_t i = 0; i < comparison->candidates.count; i++) {
        const Candidate *candidate = &comparison->candidates.items[i];
        double excess = usage_within(usage_of(comparison, candidate), USE_COMPUTE, left).wall -
                        usage_within(candidate->baseline, USE_COMPUTE, left).wall;
        if (!searched[i] && excess > most) {
            most = excess;
            leader = candidate;
        }
    }
    return leader;
}

void compare_code(const Comparison *comparison) {
    const StackTree *lines = comparison->tally->lines;
    AUTO_FREE bool *searched = xcalloc(comparison->candidates.count + 1, sizeof *searched);
    AUTO_FREE bool *left = memset(xmalloc(lines->nodes.count), true, lines->nodes.count);
    int found = 0, first_line = 0;
    const Candidate *leader;
    for (int round = 0; round < LEADING_RANKS && (leader = leader_among(comparison, left, searched));
         round++) {
        searched[leader - comparison->candidates.items] = true;
        AUTO_FREE bool *taken = xcalloc(lines->nodes.count, sizeof *taken);
        for (size_t i = 0; i < lines->nodes.count; i++)
            taken[i] = !left[i];
        for (int tries = 0; tries < HOLDUPS_MAX / 2; tries++) {
            AUTO(hotspot_release)
            Hotspot hotspot = hotspot_find(lines, usage_of(comparison, leader), leader->baseline, taken);
            first_line = first_line ? first_line : hotspot.line;
            if (!hotspot.covered ||
                !examine(comparison, (Clue){.use = USE_COMPUTE, .hotspot = hotspot}, LEAST_COST))
                continue;
            found++;
            for (size_t i = 0; i < lines->nodes.count; i++)
                left[i] &= !hotspot.covered[i];
        }
    }
    /* A rank may be slower at everything. */
    if (!found && first_line)
        examine(comparison, (Clue){.use = USE_COMPUTE, .hotspot.line = first_line}, LEAST_SPREAD_COST);
}
