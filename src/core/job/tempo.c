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

static Nanos median(const Nanos ring[TEMPO_WINDOWS], size_t count) {
    Nanos sorted[TEMPO_WINDOWS];
    count = MIN(count, (size_t)TEMPO_WINDOWS);
    memcpy(sorted, ring, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, nanos_compare);
    return sorted[count / 2];
}

/* Once enough windows have been seen, the usual length only falls, so that a slow creep is noticed too. */
static void learn(Tempo *tempo, Nanos length) {
    tempo->lengths[tempo->length_count++ % TEMPO_WINDOWS] = length;
    Nanos middle = median(tempo->lengths, tempo->length_count);
    if (tempo->length_count >= FEWEST_USUAL_WINDOWS)
        tempo->usual = tempo->length_count <= TEMPO_WINDOWS / 2 ? middle : MIN(tempo->usual, middle);
}

static void close_window(Tempo *tempo, Nanos length) {
    tempo->latest = length;
    tempo->window_count++;
    if (tempo->usual && length / SLOW_PERCENT >= tempo->usual / 100) {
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
    size_t needed = MIN(MAX(tempo->length_count / 4, (size_t)FEWEST_SLOW_WINDOWS), (size_t)MOST_SLOW_WINDOWS);
    return tempo->slow_count >= needed ? median(tempo->slow, tempo->slow_count) : 0;
}

void tempo_accept(Tempo *tempo) {
    if (!tempo->slow_count)
        return;
    tempo->usual = median(tempo->slow, tempo->slow_count);
    for (size_t i = 0; i < TEMPO_WINDOWS; i++)
        tempo->lengths[i] = tempo->usual;
    tempo->length_count = MAX(tempo->length_count, (size_t)TEMPO_WINDOWS);
    tempo->slow_count = 0;
}
