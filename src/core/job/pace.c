#include "core/job/pace.h"

#include <string.h>

#include "base/cleanup.h"

#define QUICK_STALL (10 * SECOND)
#define UNKNOWN_RHYTHM_STALL (60 * SECOND)
#define AUTO_HANG (30 * MINUTE)
#define PAUSE_FACTOR 5
#define STEPS_FOR_RHYTHM 3

/* A deadlock that forms just after a look is still stopped within 15 s. */
#define FIRST_PROOF (5 * SECOND)
#define PROOF_GAP (9 * SECOND)
#define CONFIRMATION_GAP (2 * SECOND)

static void begin_pause(Pace *pace, Nanos now) {
    pace->last_progress = now;
    pace->next_notice = 0;
    pace->noticed = false;
    pace->next_proof = now + FIRST_PROOF;
    pace->proven_once = false;
    for (size_t i = 0; i < MIN(pace->known_count, PACE_PLACES); i++)
        pace->known[i].in_this_pause = false;
}

void pace_begin_attempt(Pace *pace, const JobConfig *config, Nanos now) {
    pace->config = config;
    pace->renewed = now;
    pace->stepped = false;
    pace->steps = pace->events = pace->gap_count = 0;
    begin_pause(pace, now);
}

/* The given percentile of the last `count` gaps. */
static Nanos recent_gap(const Pace *pace, size_t count, size_t percent) {
    Nanos sorted[PACE_GAPS];
    count = MIN(count, pace->gap_count);
    if (count == 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        sorted[i] = pace->gaps[(pace->gap_count - 1 - i) % PACE_GAPS];
    qsort(sorted, count, sizeof *sorted, nanos_compare);
    return sorted[MIN(count * percent / 100, count - 1)];
}

/* Setting up makes a few events in bursts. A loop makes many, or makes them evenly. */
static bool has_steady_rhythm(const Pace *pace) {
    size_t needed = pace->events >= 20 ? 3 : 8;
    return pace->gap_count >= needed && recent_gap(pace, needed, 100) <= 4 * recent_gap(pace, needed, 0);
}

static void learn_rhythm(Pace *pace, Nanos now, uint64_t steps, uint64_t events) {
    uint64_t before = steps || pace->steps ? pace->steps : pace->events;
    bool beat = steps || pace->steps ? steps > pace->steps : events > pace->events;
    if (beat && before == 0)
        pace->gap_count = 0;
    else if (beat)
        pace->gaps[pace->gap_count++ % PACE_GAPS] = now - pace->last_beat;
    if (beat)
        pace->last_beat = now;
    pace->steps = MAX(pace->steps, steps);
    pace->events = MAX(pace->events, events);
    pace->stepped = pace->stepped || pace->steps > 0 || has_steady_rhythm(pace);
}

Nanos pace_progress(Pace *pace, Nanos now, uint64_t steps, uint64_t events) {
    Nanos pause = now - pace->last_progress;
    Nanos reported = pace->noticed ? pause : 0;
    pace->longest_pause = MAX(pace->longest_pause, pause);
    for (size_t i = 0; i < MIN(pace->known_count, PACE_PLACES); i++)
        if (pace->known[i].in_this_pause)
            pace->known[i].length = MAX(pace->known[i].length, pause);
    learn_rhythm(pace, now, steps, events);
    begin_pause(pace, now);
    return reported;
}

void pace_renew(Pace *pace, Nanos now) {
    pace->renewed = now;
    pace->next_proof = now + FIRST_PROOF;
    pace->proven_once = false;
}

void pace_hold(Pace *pace, Nanos now) {
    pace->held = now;
    pace_renew(pace, now);
}

Nanos pace_usual_gap(const Pace *pace) {
    return recent_gap(pace, PACE_GAPS, 90);
}

Nanos pace_stall_threshold(const Pace *pace) {
    if (pace->config->stall_after != DURATION_AUTO)
        return pace->config->stall_after;
    bool known = pace->stepped && (pace->steps ? pace->steps : pace->events) >= STEPS_FOR_RHYTHM;
    Nanos learned = pace->stepped ? PAUSE_FACTOR * pace_usual_gap(pace) : 0;
    return MAX(known ? QUICK_STALL : UNKNOWN_RHYTHM_STALL, learned);
}

static Nanos hang_limit(const Pace *pace) {
    if (!pace->stepped)
        return pace->config->startup_timeout;
    if (pace->config->hang_timeout == DURATION_AUTO)
        return MAX(AUTO_HANG, PAUSE_FACTOR * pace->longest_pause);
    return pace->config->hang_timeout;
}

Nanos pace_hang_due(const Pace *pace) {
    Nanos limit = hang_limit(pace);
    return limit ? MAX(pace->last_progress, pace->renewed) + limit : NEVER;
}

PaceFinding pace_check(const Pace *pace, Nanos now) {
    if (now >= pace_hang_due(pace))
        return PACE_HANG;
    if (pace->config->hang_timeout == DURATION_AUTO && now >= pace->next_proof)
        return PACE_PROOF;
    Nanos threshold = pace_stall_threshold(pace);
    if (threshold && now - pace->last_progress >= MAX(threshold, pace->next_notice) &&
        now - pace->held >= threshold)
        return PACE_STALL;
    return PACE_FINE;
}

static KnownPause *find_pause(Pace *pace, uint64_t place) {
    for (size_t i = 0; i < MIN(pace->known_count, PACE_PLACES); i++)
        if (pace->known[i].place == place)
            return &pace->known[i];
    KnownPause *oldest = &pace->known[pace->known_count++ % PACE_PLACES];
    *oldest = (KnownPause){.place = place};
    return oldest;
}

bool pace_judge_stall(Pace *pace, Nanos now, uint64_t place) {
    Nanos quiet = now - pace->last_progress;
    KnownPause *known = find_pause(pace, place);
    known->in_this_pause = true;
    Nanos usual = known->length + known->length / 2;
    if (quiet < usual && !pace->noticed) {
        pace->next_notice = usual;
        return false;
    }
    pace->next_notice = 3 * quiet;
    pace->noticed = true;
    return true;
}

bool pace_judge_proof(Pace *pace, Nanos now, bool proven) {
    bool confirmed = proven && pace->proven_once;
    pace->proven_once = proven;
    pace->next_proof = now + (proven ? CONFIRMATION_GAP : PROOF_GAP);
    return confirmed;
}
