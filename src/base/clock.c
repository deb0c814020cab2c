#include "base/clock.h"

#include <limits.h>
#include <time.h>

#include "base/cleanup.h"

static Nanos read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

Nanos clock_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

Nanos clock_thread_time(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

double clock_wall_seconds(void) {
    return nanos_to_seconds(read_clock(CLOCK_REALTIME));
}

int clock_poll_timeout(Nanos deadline) {
    if (deadline == NEVER)
        return -1;
    Nanos left = deadline - clock_now();
    return left <= 0 ? 0 : (int)MIN(left / MILLISECOND + 1, INT_MAX);
}
