#include "core/job/config.h"

#include "base/alloc.h"
#include "base/duration.h"
#include "base/text.h"

/* The largest job whose nodes always pulse at the full rate. */
#define NODES_AT_FULL_RATE 128
/* With a pulse in each of the stragglers' windows, and well before a job that is quiet gets a look. */
#define CALM_GAP_MAX (3 * SECOND)

static void add_limit(LimitSettingList *limits, const char *option, Nanos limit) {
    char *value = text_new(limit == DURATION_AUTO ? "auto" : limit ? duration_format(limit).text : "off");
    LIST_ADD(*limits, (LimitSetting){text_new(option), value});
}

LimitSettingList job_describe_limits(const JobConfig *config) {
    LimitSettingList limits = {0};
    LIST_ADD(limits, (LimitSetting){text_new("--max-restarts"), xformat("%d", config->max_restarts)});
    add_limit(&limits, "--stall-after", config->stall_after);
    add_limit(&limits, "--hang-timeout", config->hang_timeout);
    add_limit(&limits, "--startup-timeout", config->startup_timeout);
    add_limit(&limits, "--node-timeout", config->node_timeout);
    return limits;
}

bool job_has_id(const JobConfig *config, const char *run_id) {
    AUTO_FREE char *as_sent = text_new(config->run_id);
    return text_equal(run_id, as_sent);
}

bool job_is_named(const JobConfig *config, const char *run_id, int min_nodes, int max_nodes) {
    return job_has_id(config, run_id) && min_nodes == config->min_nodes && max_nodes == config->max_nodes;
}

static Nanos within_limits(const JobConfig *config, Nanos gap) {
    const Nanos limits[] = {config->stall_after, config->hang_timeout, config->startup_timeout,
                            config->node_timeout};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (limits[i] > 0)
            gap = MIN(gap, limits[i] / 10);
    return MAX(gap, PULSE_GAP_MIN);
}

Nanos job_pulse_gap(const JobConfig *config) {
    return within_limits(config, PULSE_GAP_MAX);
}

Nanos job_calm_gap(const JobConfig *config) {
    Nanos gap =
        within_limits(config, MIN(PULSE_GAP_MAX * config->min_nodes / NODES_AT_FULL_RATE, CALM_GAP_MAX));
    return gap > PULSE_GAP_MAX ? gap : 0;
}
