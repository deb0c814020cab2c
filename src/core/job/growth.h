/* Finds that an amount of memory grows steadily, over seconds or over days. It follows the least reading of
 * each stretch of time, so that what a step takes and gives back does not count. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"

enum {
    GROWTH_SCALES = 14, /* each with stretches twice as long as the one before */
    GROWTH_STRETCHES = 6
};

typedef struct {
    Nanos began;
    int64_t least;
} Stretch;

typedef struct {
    Stretch stretches[GROWTH_STRETCHES + 1]; /* oldest first; the last is still open */
    size_t count;
    bool was_steady; /* one stretch ago. Growth in jumps may look steady once, by chance */
} GrowthScale;

/* Starts zeroed. */
typedef struct {
    GrowthScale scales[GROWTH_SCALES];
} Growth;

typedef struct {
    double rate; /* bytes in a second; 0 where it does not grow steadily */
    Nanos span;  /* for which it has been seen to */
} Trend;

void growth_note(Growth *growth, Nanos now, int64_t bytes);

/* The latest rate, with the longest span over which the growth has been steady. */
Trend growth_trend(const Growth *growth);

/* Tells at once of an amount that is higher than it has been lately. Starts zeroed. */
typedef struct {
    int64_t mark;    /* from which a rise is counted */
    int64_t highest; /* since that was set */
    Nanos marked_at;
} HighWater;

/* Takes a reading, and returns whether it is more than `rise` above the mark, which then moves there. */
bool high_water_is_passed(HighWater *water, Nanos now, int64_t bytes, int64_t rise);
