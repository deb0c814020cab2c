#include "core/job/straggler.h"

#include "base/alloc.h"

#define WINDOW (3 * SECOND)
#define WINDOW_STEPS 5
#define WINDOWS_IN_A_ROW 3
#define WINDOWS_BEYOND_DOUBT 12
/* A straggler works half as long again as the typical rank, and costs the job a fifth of its time. */
#define SLOW_RATIO 1.5
#define SLOW_SHARE 0.2

void stragglers_begin_attempt(Stragglers *stragglers, size_t world_size, Nanos now) {
    stragglers_release(stragglers);
    *stragglers = (Stragglers){
        .ranks = xcalloc(world_size, sizeof(RankTimes)), .count = world_size, .window_start = now};
    for (size_t i = 0; i < world_size; i++)
        stragglers->ranks[i].waiting = stragglers->ranks[i].window_waiting = -1;
}

void stragglers_release(Stragglers *stragglers) {
    free(stragglers->ranks);
    *stragglers = (Stragglers){0};
}

void stragglers_note(Stragglers *stragglers, size_t rank, Nanos at, Nanos waiting) {
    if (rank >= stragglers->count)
        return;
    stragglers->ranks[rank].at = at;
    stragglers->ranks[rank].waiting = waiting;
}

bool stragglers_claim(Stragglers *stragglers, int rank) {
    if (rank < 0 || (size_t)rank >= stragglers->count || stragglers->ranks[rank].reported)
        return false;
    return stragglers->ranks[rank].reported = true;
}

bool stragglers_doubt(Stragglers *stragglers, int rank) {
    RankTimes *times = &stragglers->ranks[rank];
    if (times->slow_windows >= WINDOWS_BEYOND_DOUBT)
        return false;
    times->reported = false;
    times->is_doubted = true;
    return true;
}

/* Negative where it is unknown. */
static double share_outside(const RankTimes *times) {
    if (times->window_waiting < 0 || times->waiting < times->window_waiting || times->at <= times->window_at)
        return -1;
    double inside = (double)(times->waiting - times->window_waiting) / (double)(times->at - times->window_at);
    return MAX(1 - inside, 0);
}

static int compare_shares(const void *a, const void *b) {
    double left = *(const double *)a;
    double right = *(const double *)b;
    return (left > right) - (left < right);
}

/* The lower median, which with two ranks is the quicker one. */
static double typical_share(const Stragglers *stragglers) {
    AUTO_FREE double *shares = xcalloc(stragglers->count, sizeof *shares);
    size_t count = 0;
    for (size_t i = 0; i < stragglers->count; i++)
        if ((shares[count] = share_outside(&stragglers->ranks[i])) >= 0)
            count++;
    qsort(shares, count, sizeof *shares, compare_shares);
    return count ? shares[(count - 1) / 2] : 1;
}

StragglerList stragglers_check(Stragglers *stragglers, Nanos now, uint64_t steps) {
    StragglerList found = {0};
    if (now - stragglers->window_start < WINDOW || steps < stragglers->window_steps + WINDOW_STEPS)
        return found;
    stragglers->window_start = now;
    stragglers->window_steps = steps;

    double typical = typical_share(stragglers);
    for (size_t i = 0; i < stragglers->count; i++) {
        RankTimes *times = &stragglers->ranks[i];
        double outside = share_outside(times);
        bool slow = outside >= typical * SLOW_RATIO && outside >= typical + SLOW_SHARE;
        times->slow_windows = slow ? times->slow_windows + 1 : 0;
        times->window_waiting = times->waiting;
        times->window_at = times->at;
        if (times->slow_windows < (times->is_doubted ? WINDOWS_BEYOND_DOUBT : WINDOWS_IN_A_ROW) ||
            !stragglers_claim(stragglers, (int)i))
            continue;
        Straggler *straggler = MODEL_NEW(Straggler);
        *straggler = (Straggler){.rank = (int)i, .outside = outside, .typical = typical};
        LIST_ADD(found, straggler);
    }
    return found;
}
