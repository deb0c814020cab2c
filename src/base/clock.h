/* Time, as whole nanoseconds. Moments are on CLOCK_MONOTONIC, which all processes of a host share. */
#pragma once

#include <stdint.h>

typedef int64_t Nanos;

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define NEVER INT64_MAX

Nanos clock_now(void);

/* The CPU time that the calling thread has used. */
Nanos clock_thread_time(void);

/* Seconds since the epoch. For reports only: the wall clock may jump. */
double clock_wall_seconds(void);

/* The timeout for poll() that reaches `deadline`: rounded up, and -1 for NEVER. */
int clock_poll_timeout(Nanos deadline);

static inline double nanos_to_seconds(Nanos nanos) {
    return (double)nanos / (double)SECOND;
}

/* For qsort(). */
static inline int nanos_compare(const void *a, const void *b) {
    Nanos left = *(const Nanos *)a;
    Nanos right = *(const Nanos *)b;
    return (left > right) - (left < right);
}
