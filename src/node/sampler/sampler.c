#include "node/sampler/sampler.h"

#include <errno.h>
#include <time.h>

#include "node/probe/errand.h"
#include "node/sampler/fold.h"

#define SOURCE_PATIENCE SECOND

static void sleep_until(Nanos moment) {
    struct timespec until = errand_timespec(moment);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

/* Each moment is at a random point of its own period, so the samples cannot fall in with the job's rhythm.
 * Returns how many there were. */
static int sample_tracks(Track *tracks, size_t count, Nanos period, Nanos duration) {
    Nanos start = clock_now();
    unsigned seed = (unsigned)start;
    int moments = (int)(MAX(duration, period) / period), moment = 0;
    for (bool any_left = true; moment < moments && any_left; moment++) {
        sleep_until(start + moment * period + rand_r(&seed) % period);
        Nanos now = clock_now();
        /* To catch up with a burst would count one instant many times. */
        moment = (int)MIN(MAX(moment, (now - start) / period - 1), moments - 1);
        any_left = false;
        for (size_t i = 0; i < count; i++) {
            track_sample(&tracks[i], moment, now);
            any_left |= !tracks[i].has_ended;
        }
    }
    return moment;
}

static void record(Errand *errand, void *context) {
    AUTO_MODEL ProbeRequest *request = context;
    Nanos period = SECOND / (request->record_rate ? request->record_rate : SAMPLER_USUAL_RATE);
    AUTO(stacks_release) Stacks stacks = stacks_new();
    size_t count = request->ranks.count;
    AUTO_FREE Track *tracks = xcalloc(count + 1, sizeof *tracks);
    for (size_t i = 0; i < count; i++)
        track_begin(&tracks[i], &request->ranks.items[i], request, &stacks);
    int moments = sample_tracks(tracks, count, period, request->record_for);
    stacks_read_sources(&stacks, tracks[0].pid, clock_now() + SOURCE_PATIENCE);
    errand_offer(errand, fold_tracks(tracks, count, &stacks, period, moments));
    for (size_t i = 0; i < count; i++)
        track_release(&tracks[i]);
}

Recording *sampler_record(const ProbeRequest *request) {
    Nanos deadline = clock_now() + request->record_for + SAMPLER_OVERTIME;
    return errand_collect(errand_start(record, model_copy(request)), deadline);
}
