#include "job/config.h"

#include "base/cleanup.h"

Nanos job_pulse_gap(const JobConfig *config) {
    const Nanos limits[] = {config->stall_after, config->hang_timeout, config->startup_timeout,
                            config->node_timeout};
    Nanos gap = PULSE_GAP_MAX;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (limits[i] > 0)
            gap = MIN(gap, limits[i] / 10);
    return MAX(gap, PULSE_GAP_MIN);
}
