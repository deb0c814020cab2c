/* Waiting that notices suspension. The monotonic clock runs on while a process is stopped or frozen, so a
 * thread that enforces limits sleeps in short steps, and takes a step that ends far too late as time lost. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/clock.h"

#define TICK (100 * MILLISECOND)

/* The end of the step that starts at `from`: one TICK later, or `until` if that is sooner. */
Nanos tick_end(Nanos from, Nanos until);

/* The time that the process spent suspended in that step, if it really ended at `now`. */
Nanos tick_lost(Nanos from, Nanos until, Nanos now);

/* Conditions on the monotonic clock. The wait returns false once `until` has passed. */
void condition_init(pthread_cond_t *condition);
bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, Nanos until);
