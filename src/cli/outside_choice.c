#include "cli/outside_choice.h"

#include <limits.h>

#include "base/process.h"
#include "base/text.h"
#include "cli/jobs.h"
#include "cli/outside.h"

/* The live process that `name` is the number of, or 0. */
static pid_t process_named(const char *name) {
    int64_t id;
    ProcessInfo info;
    if (!name || text_parse_integer(name, 1, INT_MAX, &id) < 0 || !proc_is_ours())
        return 0;
    pid_t pid = outside_process_of((pid_t)id);
    return process_read(pid, &info) == 0 && !process_is_zombie(&info) ? pid : 0;
}

static bool has_run_id(const JobStatusList *jobs, const char *name) {
    FOR_EACH (job, *jobs)
        if (text_equal(job->run_id, name))
            return true;
    return false;
}

JobStatus *outside_choose(const char *name, pid_t *outsider, Error *error) {
    pid_t pid = process_named(name);
    *outsider = 0;
    AUTO(JobStatusList_release) JobStatusList around = pid ? jobs_around(pid) : (JobStatusList){0};
    if (around.count > 0)
        return model_ref(jobs_choose(&around, NULL, error));
    AUTO(JobStatusList_release) JobStatusList jobs = jobs_list(name);
    /* A run id may be a number too, as Slurm's is. */
    if (!pid || has_run_id(&jobs, name))
        return model_ref(jobs_choose(&jobs, name, error));
    *outsider = pid;
    return NULL;
}
