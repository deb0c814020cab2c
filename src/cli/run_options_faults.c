/* The option of `heeler run` that injects faults. */
#include <errno.h>
#include <sys/random.h>

#include "cli/run_settings.h"
#include "core/injection/spec.h"

#define SEEDS 1000000

static int set_inject(Settings *settings, const char *value, Error *error) {
    return fault_parse_list(value, &settings->config->job.faults, error);
}

const Option RUN_FAULT_OPTIONS[] = {
    {"inject", "SPEC", NULL, set_inject, "Cause a fault, as in kill:rank=1,step=50; repeatable",
     OPTION_REPEATS, 0},
    {0},
};

static int check_fault(const Settings *settings, const char *spec, Error *error) {
    const JobConfig *job = &settings->config->job;
    Injection fault;
    if (fault_parse(spec, &fault, error) < 0)
        return -EINVAL;
    if (fault_is_for_messages(&fault) && settings_require_hooks(settings, error) < 0)
        return -EINVAL;
    /* Other nodes may have more workers, so there the leader checks, before it starts any. */
    return fault_check_place(&fault, job->max_nodes == 1 && !job->watches ? job->workers : MAX_RANKS,
                             job->max_nodes, error);
}

int faults_resolve(Settings *settings, Error *error) {
    JobConfig *job = &settings->config->job;
    for (size_t i = 0; i < job->faults.count; i++) {
        Error cause;
        if (check_fault(settings, job->faults.items[i], &cause) < 0)
            return error_set(error, -EINVAL, "--inject '%s': %.500s", job->faults.items[i], cause.text);
    }
    uint64_t seed = (uint64_t)clock_now();
    if (job->faults.count > 0)
        (void)!getrandom(&seed, sizeof seed, GRND_NONBLOCK);
    job->fault_seed = (int64_t)(seed % SEEDS);
    return 0;
}
