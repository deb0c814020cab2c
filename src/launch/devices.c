#include "launch/devices.h"

#include <sched.h>

int cpu_count(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

int gpu_count(Error *why_none) {
    return error_set(why_none, 0, "heeler cannot count GPUs yet");
}
