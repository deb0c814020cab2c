#include "core/job/growth.h"

#include <string.h>

#include "base/cleanup.h"

#define SHORTEST_STRETCH (1500 * MILLISECOND)
#define LEAST_KEPT_RATE 0.9
#define LEAST_GROWTH (INT64_C(32) << 20)
/* A peak that has passed must not hide later growth. */
#define MARK_LIFE (5 * MINUTE)

static double rate_between(const Stretch *earlier, const Stretch *later) {
    return (double)(later->least - earlier->least) / nanos_to_seconds(later->began - earlier->began);
}

/* A cache that fills slows down, and a jump has level stretches beside it. */
static Trend trend_at(const GrowthScale *scale) {
    const Stretch *first = &scale->stretches[0], *last = &scale->stretches[GROWTH_STRETCHES - 1];
    if (scale->count <= GROWTH_STRETCHES || last->least - first->least < LEAST_GROWTH)
        return (Trend){0};
    double rate = rate_between(first, last);
    for (const Stretch *stretch = first; stretch <= last; stretch++)
        if (rate_between(stretch, stretch + 1) < rate / 2)
            return (Trend){0};
    const Stretch *middle = first + GROWTH_STRETCHES / 2;
    if (rate_between(middle, last + 1) < LEAST_KEPT_RATE * rate_between(first, middle))
        return (Trend){0};
    return (Trend){rate, last->began - first->began};
}

void growth_note(Growth *growth, Nanos now, int64_t bytes) {
    for (int i = 0; i < GROWTH_SCALES; i++) {
        GrowthScale *scale = &growth->scales[i];
        Stretch *open = scale->count ? &scale->stretches[scale->count - 1] : NULL;
        if (open && now - open->began < SHORTEST_STRETCH << i) {
            open->least = MIN(open->least, bytes);
            continue;
        }
        scale->was_steady = trend_at(scale).rate > 0;
        if (scale->count > GROWTH_STRETCHES)
            memmove(scale->stretches, scale->stretches + 1, --scale->count * sizeof(Stretch));
        scale->stretches[scale->count++] = (Stretch){now, bytes};
    }
}

Trend growth_trend(const Growth *growth) {
    Trend found = {0};
    for (int i = 0; i < GROWTH_SCALES; i++) {
        Trend trend = growth->scales[i].was_steady ? trend_at(&growth->scales[i]) : (Trend){0};
        if (found.rate == 0)
            found = trend;
        else if (trend.rate >= found.rate / 2)
            found.span = trend.span;
    }
    return found;
}

bool high_water_is_passed(HighWater *water, Nanos now, int64_t bytes, int64_t rise) {
    bool is_passed = water->mark && bytes - water->mark > rise;
    water->highest = MAX(water->highest, bytes);
    if (is_passed || !water->mark || now - water->marked_at > MARK_LIFE)
        *water = (HighWater){.mark = water->highest, .marked_at = now};
    return is_passed;
}
