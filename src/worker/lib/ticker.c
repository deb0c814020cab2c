#include "worker/lib/ticker.h"

#include "base/cleanup.h"

void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, Nanos until) {
    struct timespec moment = {.tv_sec = until / SECOND, .tv_nsec = until % SECOND};
    return pthread_cond_timedwait(condition, lock, &moment) == 0;
}

Nanos tick_end(Nanos from, Nanos until) {
    return MAX(from, MIN(until, from + TICK));
}

Nanos tick_lost(Nanos from, Nanos until, Nanos now) {
    return now - tick_end(from, until) > TICK ? now - from : 0;
}
