#include "cli/drill/plan.h"

#include <errno.h>
#include <strings.h>

#include "base/alloc.h"
#include "core/injection/names.h"
#include "core/injection/spec.h"

#define KINDS "kill, segv, exit, raise, hang, spin, stop, preempt, save, lose-node or lose-leader"
#define PATIENCE_FACTOR 4
#define LEAST_PATIENCE 100

char *drill_spec_in_attempt(const char *spec, size_t attempt) {
    return xformat("%s,attempt=%zu", spec, attempt);
}

char *drill_patience_for(const char *spec) {
    Injection fault;
    Error ignored;
    if (fault_parse(spec, &fault, &ignored) < 0 || !fault.during_save || fault.time.first >= 0)
        return NULL;
    return xformat("slow:step=+%lld,by=0,count=1,attempt=all",
                   (long long)MAX(PATIENCE_FACTOR * fault.step.first, LEAST_PATIENCE));
}

bool drill_ends_job(const char *spec) {
    Injection fault;
    Error ignored;
    return fault_parse(spec, &fault, &ignored) == 0 && fault.kind == INJECT_PREEMPT;
}

bool drill_loses_node(const char *spec) {
    Injection fault;
    Error ignored;
    return fault_parse(spec, &fault, &ignored) == 0 && fault.kind == INJECT_LOSE_NODE;
}

int drill_plan_add_spec(StringList *plan, const char *spec, Error *error) {
    Injection fault;
    if (fault_parse(spec, &fault, error) < 0)
        return -EINVAL;
    if (fault.kind > INJECT_LOSE_NODE && fault.kind != INJECT_FAIL)
        return error_set(error, -EINVAL, "a drill needs faults that end an attempt, and %s is not one",
                         FAULT_KIND_NAMES[fault.kind]);
    if (fault.attempts.count != 1 || fault.attempts.spans[0].last != 0)
        return error_set(error, -EINVAL, "a drill chooses the attempts, so leave out attempt=");
    if (plan->count > 0 && fault.step.first >= 0 && !fault.step_is_relative)
        return error_set(error, -EINVAL,
                         "the job may resume beyond that step. Count from the restart, as in step=+25");
    if (plan->count == DRILL_MOST_FAULTS)
        return error_set(error, -EINVAL, "a drill takes at most %d faults", DRILL_MOST_FAULTS);
    AUTO_FREE char *whole = drill_spec_in_attempt(spec, DRILL_MOST_FAULTS);
    if (fault_parse(whole, &fault, error) < 0)
        return -EINVAL;
    string_list_add(plan, spec);
    return 0;
}

static char *spec_of_kind(const char *kind, int steps, size_t index, const JobConfig *job) {
    /* Rank 0 is the one that is sure to write. */
    if (strcasecmp(kind, "save") == 0)
        return xformat("kill:rank=0,step=+%d,during=save", steps);
    if (strcasecmp(kind, "preempt") == 0)
        return xformat("preempt:step=+%d", steps);
    if (strcasecmp(kind, "lose-node") == 0 || strcasecmp(kind, "lose-leader") == 0)
        return xformat("lose-node:node=%d,step=+%d", strcasecmp(kind, "lose-node") == 0, steps);
    size_t node = (index + 1) % (size_t)job->min_nodes;
    size_t local = (index + 1) / (size_t)job->min_nodes % (size_t)job->workers;
    return xformat("%s:rank=%zu,step=+%d", kind, node * (size_t)job->workers + local, steps);
}

int drill_plan_add_kind(StringList *plan, const char *kind, int steps, const JobConfig *job, Error *error) {
    AUTO_FREE char *spec = spec_of_kind(kind, steps, plan->count, job);
    Injection fault;
    if (fault_parse(spec, &fault, error) < 0 || fault.kind > INJECT_LOSE_NODE)
        return error_set(error, -EINVAL, "'%.100s' is not " KINDS, kind);
    return drill_plan_add_spec(plan, spec, error);
}

bool drill_plan_needs_hang_timeout(const StringList *plan, const JobConfig *job) {
    for (size_t i = 0; job->hang_timeout <= 0 && i < plan->count; i++) {
        Injection fault;
        Error ignored;
        if (fault_parse(plan->items[i], &fault, &ignored) == 0 && fault.kind >= INJECT_HANG &&
            fault.kind <= INJECT_STOP)
            return true;
    }
    return false;
}

void drill_plan_apply(const StringList *plan, size_t first, JobConfig *job) {
    if (drill_plan_needs_hang_timeout(plan, job))
        job->hang_timeout = DRILL_HANG_TIMEOUT;
    job->max_restarts = (int)(plan->count - first);
    string_list_release(&job->faults);
    string_list_add(&job->faults, DRILL_FIRST_STEP);
    string_list_add(&job->faults, DRILL_SECOND_STEP);
    for (size_t i = first; i < plan->count; i++) {
        AUTO_FREE char *spec = drill_spec_in_attempt(plan->items[i], i - first);
        string_list_add(&job->faults, spec);
        AUTO_FREE char *patience = drill_patience_for(plan->items[i]);
        Error ignored;
        /* It leaves out repeats, and room for the faults. */
        if (patience && job->faults.count + plan->count - i <= MAX_FAULTS)
            fault_parse_list(patience, &job->faults, &ignored);
        if (drill_ends_job(plan->items[i]) || drill_loses_node(plan->items[i]))
            break;
    }
}
