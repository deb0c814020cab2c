#include "node/agent/attempt/progress.h"

#include "base/exit_code.h"
#include "node/agent/secrets.h"
#include "page/read/sections.h"

/* The pace covers between one and two of these, or the last steps where they are longer. */
#define PACE_WINDOW (15 * SECOND)
/* After this, an exit that keeps the CPU busy is more likely to be spinning. */
#define LONGEST_WIND_DOWN MINUTE

typedef struct {
    Nanos at; /* 0 for none */
    int64_t step;
    Nanos waiting;
} StepSighting;

/* The pace is taken from `older` to `latest`; `newer` takes the place of `older` in time. */
struct RankProgress {
    const Rank *rank;
    uint64_t count;
    Nanos moved_at;
    bool numbered;
    int64_t loaded; /* its number before its first step, or 0 */
    StepSighting older;
    StepSighting newer;
    StepSighting latest;
};

void progress_add_rank(Progress *progress, const Rank *rank) {
    RankProgress *added = xcalloc(1, sizeof *added);
    added->rank = rank;
    size_t place = progress->list.count;
    while (place > 0 && progress->list.items[place - 1]->rank->rank > rank->rank)
        place--;
    LIST_INSERT(progress->list, place, added);
}

static void note_lasting(Progress *progress, const Rank *rank) {
    Nanos saved_for = rank->page->saves.spent;
    if (saved_for <= clock_now() - progress->ranks->started_at)
        progress->saved_for = MAX(progress->saved_for, saved_for);
    if (rank->page->progress.nonfinite == NONFINITE_MARK &&
        !numbers_contain(&progress->nonfinite, rank->rank)) {
        numbers_add(&progress->nonfinite, rank->rank);
        numbers_sort(&progress->nonfinite);
    }
}

void progress_remove_rank(Progress *progress, const Rank *rank) {
    note_lasting(progress, rank);
    AUTO_FREE RankProgress *removed = NULL;
    LIST_DROP_IF(progress->list, followed, followed->rank == rank && (removed = followed));
}

void progress_release(Progress *progress) {
    FOR_EACH (followed, progress->list)
        free(followed);
    free(progress->list.items);
    numbers_release(&progress->nonfinite);
}

static Count to_count(uint64_t number) {
    return (Count)MIN(number, (uint64_t)LARGEST_COUNT);
}

static void follow(RankProgress *followed, Nanos now) {
    const PulseProgress *counts = &followed->rank->page->progress;
    uint64_t steps = counts->steps;
    uint64_t beats = counts->beats;
    uint64_t count = steps + beats + counts->batches + counts->collectives;
    if (count != followed->count)
        followed->moved_at = now;
    followed->count = count;

    int64_t number = counts->step_number;
    Nanos waiting = counts->waiting;
    StepSighting seen = {now, number >= 0 ? number : to_count(MAX(steps, beats)), MAX(waiting, 0)};
    if (seen.step == followed->latest.step)
        return;
    /* A script that resumes from a checkpoint jumps to its number, and one that counts by epoch goes back. */
    if (!followed->latest.at || seen.step < followed->latest.step || followed->numbered != (number >= 0))
        followed->older = followed->newer = seen;
    if (now - followed->newer.at >= PACE_WINDOW) {
        followed->older = followed->newer;
        followed->newer = seen;
    }
    followed->numbered = number >= 0;
    followed->latest = seen;
}

static void measure_pace(const RankProgress *followed, StandingRow *row) {
    Nanos span = followed->latest.at - followed->older.at;
    int64_t steps = followed->latest.step - followed->older.step;
    if (span <= 0 || steps <= 0)
        return;
    row->step_time = (MAX(span / steps, 1) + MICROSECOND - 1) / MICROSECOND;
    double share = (double)(followed->latest.waiting - followed->older.waiting) / (double)span;
    if (followed->latest.waiting > 0)
        row->waiting = (int)(1000 * MIN(MAX(share, 0), 1));
}

static char *innermost_section(Secrets *secrets, const PulsePage *page, Nanos now) {
    AUTO(SeenSectionList_release) SeenSectionList sections = sections_open(page, now);
    for (size_t i = sections.count; i-- > 0;) {
        if (!sections.items[i]->name)
            continue;
        char *name = xstrdup(sections.items[i]->name);
        secrets_learn_from_page(secrets, page);
        secrets_redact(secrets, &Text_type, &name);
        return name;
    }
    return NULL;
}

static int exit_code_of(const RankExit *exit) {
    if (!exit)
        return STILL_RUNNING;
    return exit->signal.known ? EXIT_SIGNAL_BASE + exit->signal.value : KNOWN_OR(exit->code, UINT8_MAX);
}

StandingList progress_standings(Progress *progress) {
    StandingList rows = {0};
    Nanos now = clock_now();
    FOR_EACH (followed, progress->list) {
        if (followed->rank->is_launcher)
            continue;
        follow(followed, now);
        StandingRow row = {
            .step = followed->latest.step,
            .waiting = -1,
            .quiet = (now - MAX(followed->moved_at, progress->ranks->started_at)) / MILLISECOND,
            .exit_code = exit_code_of(followed->rank->exit),
            .section = innermost_section(progress->secrets, followed->rank->page, now),
        };
        measure_pace(followed, &row);
        LIST_ADD(rows, row);
    }
    return rows;
}

/* Several optimizers count more steps than the job does, so a number that was loaded is the surer one. */
static void find_origin(Progress *progress, RankProgress *followed) {
    const PulseProgress *counts = &followed->rank->page->progress;
    Count made = to_count(MAX(counts->steps, counts->beats));
    int64_t number = counts->step_number;
    if (progress->origin.known || number < 0 || made != to_count(MAX(counts->steps, counts->beats)))
        return;
    if (!made) {
        followed->loaded = number;
        return;
    }
    SET_KNOWN(progress->origin, followed->loaded ? followed->loaded : MAX(number - made, -1));
    progress->has_new_optimizer = counts->numberer == NUMBERER_OPTIMIZER && progress->origin.value <= 0;
}

/* Freeing PyTorch takes a rank a second of CPU time, and on a crowded node that outlasts a short limit. */
static bool is_winding_down(const Rank *rank, Nanos now) {
    Nanos began = rank->page->wind_down.began;
    if (rank->exit || began > now || began <= MAX(now - LONGEST_WIND_DOWN, 0))
        return false;
    char state = evidence_glance(rank->page->wind_down.pid).state;
    return state == 'R' || state == 'D';
}

void progress_sample(Progress *progress, Sample *sample) {
    Nanos now = clock_now();
    uint64_t total = 0;
    bool is_unseen = false;
    FOR_EACH (followed, progress->list) {
        const Rank *rank = followed->rank;
        const PulseProgress *counts = &rank->page->progress;
        uint64_t steps = counts->steps;
        uint64_t beats = counts->beats;
        uint64_t collectives = counts->collectives;
        uint64_t events = counts->batches + collectives;
        total += steps + beats + events;
        sample->steps = MAX(sample->steps, to_count(MAX(steps, beats)));
        sample->events = MAX(sample->events, to_count(events));
        Nanos waiting = collectives && !rank->exit ? counts->waiting : -1;
        if (!rank->is_launcher)
            LIST_ADD(sample->waiting, MIN(MAX(waiting, -1), LARGEST_COUNT));
        SectionState sections = rank->exit ? (SectionState){0} : sections_state(rank->page, now);
        sample->limited |= sections.limited || is_winding_down(rank, now);
        sample->overdue |= sections.overdue;
        sample->watchdog |= watchdogs_await_look(&rank->page->watchdogs);
        is_unseen |= rank->page_fd < 0;
        note_lasting(progress, rank);
        find_origin(progress, followed);
    }
    /* To an outer job, this one's progress is its rank's, and so is the time in a section with a limit. */
    PulsePage *outer = progress->outer_page;
    if (outer && (total != progress->total || sample->limited))
        pulse_count(sample->steps ? &outer->progress.beats : &outer->progress.batches);
    progress->total = total;
    progress->stepped |= sample->steps > 0;
    sample->progress = (Integer)total;
    /* A lack of progress means nothing where a rank has no shared page, or all have finished. */
    sample->limited |= is_unseen || ranks_are_done_with(progress->ranks);
    sample->origin = progress->origin;
    sample->has_new_optimizer = progress->has_new_optimizer;
    sample->saved_for = progress->saved_for;
    numbers_add_all(&sample->nonfinite, &progress->nonfinite);
    sample->roll = ranks_roll(progress->ranks);
    sample->standings = progress_standings(progress);
}
