#include "core/job/tempo.h"

#include <string.h>

#include "base/cleanup.h"

#define WINDOW (2 * SECOND)
#define WINDOW_STEPS 5
#define FEWEST_USUAL_WINDOWS 2
#define SLOW_PERCENT 130
/* A long job has more chances of a bad patch, so it must be slow for longer. */
#define FEWEST_SLOW_WINDOWS 3
#define MOST_SLOW_WINDOWS 12
#define MOST_CHANCE_PAUSES 2

static Nanos quartile(const Nanos ring[TEMPO_WINDOWS], size_t count, size_t which) {
    Nanos sorted[TEMPO_WINDOWS];
    count = MIN(count, (size_t)TEMPO_WINDOWS);
    memcpy(sorted, ring, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, nanos_compare);
    return sorted[count * which / 4];
}

static Nanos median(const Nanos ring[TEMPO_WINDOWS], size_t count) {
    return quartile(ring, count, 2);
}

static bool is_slow(const Tempo *tempo, Nanos length) {
    return tempo->usual && length / SLOW_PERCENT >= tempo->usual / 100;
}

static void remember(Tempo *tempo, Nanos length) {
    if (tempo->history_count == TEMPO_WINDOWS) {
        tempo->history_count /= 2;
        for (size_t i = 0; i < tempo->history_count; i++)
            tempo->history[i] = tempo->history[2 * i];
        tempo->thinnings++;
    }
    tempo->history[tempo->history_count++] = length;
}

/* Once enough windows have been seen, the usual length only falls, so that a slow creep is noticed too. It
 * falls only to what most of the job's life has been, since a quick phase ends in the old pace. */
static void learn(Tempo *tempo, Nanos length) {
    if (tempo->learnt++ % ((size_t)1 << tempo->thinnings) == 0)
        remember(tempo, length);
    if (tempo->learnt > TEMPO_WINDOWS / 2)
        tempo->usual = MIN(tempo->usual, quartile(tempo->history, tempo->history_count, 3));
    else if (tempo->learnt >= FEWEST_USUAL_WINDOWS)
        tempo->usual = median(tempo->history, tempo->history_count);
}

static void close_window(Tempo *tempo, Nanos length) {
    tempo->latest = length;
    tempo->window_count++;
    if (is_slow(tempo, length)) {
        tempo->slow_since = tempo->slow_count ? tempo->slow_since : tempo->window_began;
        tempo->slow[tempo->slow_count++ % TEMPO_WINDOWS] = length;
        return;
    }
    /* A slow patch that has passed is part of the job's usual life. */
    for (size_t i = 0; i < MIN(tempo->slow_count, (size_t)TEMPO_WINDOWS); i++)
        learn(tempo, tempo->slow[i]);
    tempo->slow_count = 0;
    learn(tempo, length);
}

void tempo_note(Tempo *tempo, Nanos now, uint64_t steps) {
    if (steps <= tempo->steps)
        return;
    tempo->steps = steps;
    uint64_t made = steps - tempo->window_steps;
    if (tempo->window_steps && (now - tempo->window_began < WINDOW || made < WINDOW_STEPS))
        return;
    if (tempo->window_steps)
        close_window(tempo, MAX((now - tempo->window_began) / (Nanos)made, 1));
    tempo->window_began = now;
    tempo->window_steps = steps;
}

Nanos tempo_slow_step(const Tempo *tempo) {
    size_t needed = MIN(MAX(tempo->learnt / 4, (size_t)FEWEST_SLOW_WINDOWS), (size_t)MOST_SLOW_WINDOWS);
    return tempo->slow_count >= needed ? median(tempo->slow, tempo->slow_count) : 0;
}

void tempo_accept(Tempo *tempo) {
    if (!tempo->slow_count)
        return;
    tempo->usual = tempo->marked = median(tempo->slow, tempo->slow_count);
    for (tempo->history_count = 0; tempo->history_count < TEMPO_WINDOWS / 2;)
        remember(tempo, tempo->usual);
    tempo->thinnings = 0;
    tempo->learnt = MAX(tempo->learnt, (size_t)TEMPO_WINDOWS);
    tempo->slow_count = 0;
}

void tempo_mark(Tempo *tempo) {
    tempo->marked = tempo->marked ? tempo->usual : tempo->latest;
}

bool tempo_has_quickened(const Tempo *tempo) {
    return !tempo->slow_count && is_slow(tempo, tempo->marked);
}

bool tempo_weigh_look(Tempo *tempo, bool has_pause) {
    tempo->pauses = has_pause ? tempo->pauses + 1 : 0;
    if (!has_pause || tempo->pauses > MOST_CHANCE_PAUSES)
        return true;
    tempo->resumes_after = tempo->window_count + 1;
    return false;
}

bool tempo_is_paused(const Tempo *tempo) {
    return tempo->window_count < tempo->resumes_after;
}
