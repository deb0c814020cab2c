/* Preloaded, moves the wall clock by as many seconds as the target of the link $CLOCK_SHIFT says. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    const char *link = getenv("CLOCK_SHIFT");
    char shift[32] = "";
    if (result == 0 && link && (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE) &&
        readlink(link, shift, sizeof shift - 1) > 0)
        tp->tv_sec += strtol(shift, NULL, 10);
    return result;
}

time_t time(time_t *timer) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    if (timer)
        *timer = now.tv_sec;
    return now.tv_sec;
}
