#include "cli/drill/result.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/drill/plan.h"
#include "core/injection/spec.h"

static bool is_of_attempt(const Incident *incident, size_t attempt) {
    return KNOWN_OR(incident->attempt, -1) == (int64_t)attempt;
}

static const AttemptEntry *find_attempt(const Report *report, size_t attempt) {
    FOR_EACH (entry, OR_EMPTY(report)->attempts)
        if ((size_t)entry->attempt == attempt)
            return entry;
    return NULL;
}

static const Firing *find_firing(const Report *report, const char *spec, size_t attempt) {
    FOR_EACH (entry, OR_EMPTY(report)->faults)
        FOR_EACH (firing, entry->firings)
            if ((size_t)firing->attempt == attempt && text_equal(entry->spec, spec))
                return firing;
    return NULL;
}

static const Firing *find_planned_firing(const Report *report, const char *spec, size_t attempt) {
    AUTO_FREE char *whole = drill_spec_in_attempt(spec, attempt);
    return find_firing(report, whole, attempt);
}

static double time_of(const Firing *firing) {
    return firing ? firing->time : 0;
}

double drill_fired_at(const Report *report, const char *spec, size_t attempt) {
    return time_of(find_planned_firing(report, spec, attempt));
}

double drill_first_step_at(const Report *report, size_t attempt) {
    return time_of(find_firing(report, DRILL_FIRST_STEP, attempt));
}

int64_t drill_first_step(const Report *report, size_t attempt) {
    const Firing *firing = find_firing(report, DRILL_FIRST_STEP, attempt);
    if (!firing || !firing->numbered)
        firing = find_firing(report, DRILL_SECOND_STEP, attempt);
    return firing && firing->numbered ? firing->step : -1;
}

/* An attempt's last words may arrive after its incident, but not after the next attempt has begun. */
static bool attempt_is_over(const Report *report, size_t attempt) {
    JobOutcome outcome = OR_EMPTY(report)->outcome;
    return (outcome != JOB_NONE && outcome != JOB_RUNNING) || find_attempt(report, attempt + 1);
}

static const Incident *find_fatal_incident(const Report *report, size_t attempt) {
    FOR_EACH (incident, OR_EMPTY(report)->incidents)
        if (is_of_attempt(incident, attempt) && incident->action != WAS_REPORTED)
            return incident;
    return NULL;
}

static void explain_ending(DrillResult *result, const Report *report, size_t attempt, const char *when) {
    const Incident *incident = find_fatal_incident(report, attempt);
    result->problem = incident ? xformat("the job failed %s: %s", when, incident->summary)
                               : xformat("the job %s %s",
                                         report->outcome == JOB_SUCCEEDED ? "finished" : "was stopped", when);
}

/* Nodes' clocks differ, so the incident that ends the attempt counts even if it seems to come first. */
static void judge_noticing(DrillResult *result, const Report *report, size_t attempt, double fired_at) {
    FOR_EACH (incident, report->incidents) {
        bool is_of_health = incident_is_notice(incident) && incident->kind != INCIDENT_STALL;
        if (is_of_attempt(incident, attempt) && !is_of_health &&
            (incident->action != WAS_REPORTED || incident->time >= fired_at)) {
            SET_KNOWN(result->noticed_s, MAX(incident->time - fired_at, 0));
            return;
        }
    }
}

static void judge_verdict(DrillResult *result, const Incident *incident, const char *spec) {
    Injection fault;
    Error ignored;
    bool is_right = fault_parse(spec, &fault, &ignored) == 0 && incident->culprits.count > 0;
    result->blamed.known = true;
    FOR_EACH (culprit, incident->culprits) {
        is_right = is_right && number_set_has(&fault.ranks, culprit->rank);
        numbers_add(&result->blamed.value, culprit->rank);
    }
    if (drill_loses_node(spec))
        FOR_EACH (rank, result->ranks)
            is_right &= incident->kind == INCIDENT_NODE_LOST && numbers_contain(&result->blamed.value, rank);
    SET_KNOWN(result->right_culprit, is_right);
    SET_KNOWN(result->confidence, incident->confidence);
    text_set(&result->verdict, incident->summary);
}

/* A preempted job goes on until it has stopped. */
static int64_t last_step(const DrillResult *result, const Report *report) {
    int64_t last = result->step.value;
    if (result->preempted)
        FOR_EACH (step, OR_EMPTY(report->pace)->step)
            last = MAX(last, KNOWN_OR(step, 0));
    return last;
}

static MaybeCount steps_of(int64_t count) {
    return (MaybeCount){true, MAX(count, 0)};
}

/* The weights come first, as the counts can go on without them. */
static MaybeCount count_lost(const DrillResult *result, const DrillEvidence *evidence, const Firing *fault,
                             const AttemptEntry *next, Weights weights) {
    MaybeCount before = evidence->lost_before;
    int64_t last = last_step(result, evidence->report);
    if (weights.fate == WEIGHTS_RESTORED)
        return steps_of(weights.lost_steps);
    if (weights.fate == WEIGHTS_LOST)
        return before.known ? steps_of(weights.steps_made - before.value) : before;
    if (next->steps_repeated.known)
        return next->steps_repeated;
    if (fault->numbered && result->first_step.known)
        return steps_of(last - result->first_step.value + 1);
    bool has_begun_again = !KNOWN_OR(result->resumed, true);
    return has_begun_again && !fault->numbered ? steps_of(last) : (MaybeCount){0};
}

static void judge_resuming(DrillResult *result, const DrillEvidence *evidence, const Firing *fault,
                           const AttemptEntry *next, Beginning beginning, int64_t step) {
    Weights weights = notes_trace_weights(evidence->notes, beginning);
    bool is_restored = weights.fate == WEIGHTS_RESTORED;
    const char *file = notes_find_file(evidence->notes, beginning,
                                       is_restored ? weights.trained_at : evidence->first_step_at);
    bool is_numbered = step >= 0 && evidence->first_step >= 0;
    text_set(&result->checkpoint, file);
    if (step >= 0)
        SET_KNOWN(result->first_step, step);
    MODEL_REPLACE(result->kept, model_ref(next->resumed));
    /* A script can keep its count or read a file and still lose its model, so those can only say no. */
    if (weights.fate == WEIGHTS_UNKNOWN && result->kept)
        SET_KNOWN(result->resumed, true);
    else if (weights.fate != WEIGHTS_UNKNOWN ||
             (is_numbered ? step <= evidence->first_step : evidence->notes && !file))
        SET_KNOWN(result->resumed, is_restored);
    result->counted_on = is_numbered && step > evidence->first_step;
    result->lost_steps = count_lost(result, evidence, fault, next, weights);
}

/* Returns whether that is settled. `report` and `attempt` are those after the fault's. */
static bool judge_recovery(DrillResult *result, const DrillEvidence *evidence, const Report *report,
                           size_t attempt, const Firing *fault) {
    /* A lost node that returns may end an attempt before its first step. */
    while (OR_EMPTY(find_attempt(report, attempt))->ending == ENDING_REGROUPED &&
           !find_firing(report, DRILL_FIRST_STEP, attempt))
        attempt++;
    const AttemptEntry *next = OR_EMPTY(find_attempt(report, attempt));
    const Firing *first = find_firing(report, DRILL_FIRST_STEP, attempt);
    const Firing *second = find_firing(report, DRILL_SECOND_STEP, attempt);
    Beginning beginning = {next->started, MAX(time_of(first), time_of(second))};
    if (first)
        SET_KNOWN(result->recovered_s, MAX(time_of(first) - fault->time, 0));
    if (!(first && second) && !attempt_is_over(report, attempt))
        return false;
    if (first)
        judge_resuming(result, evidence, fault, next, beginning, drill_first_step(report, attempt));
    else if (find_attempt(report, attempt))
        explain_ending(result, report, attempt, "after the restart, before a step");
    else
        text_set(&result->problem, "the job was not restarted");
    return true;
}

static bool judge(DrillResult *result, const DrillEvidence *evidence, const char *spec, size_t attempt) {
    const Report *report = evidence->report;
    const Firing *firing = find_planned_firing(report, spec, attempt);
    const Incident *incident = find_fatal_incident(report, attempt);
    result->fired = firing;
    if (firing) {
        numbers_add_all(&result->ranks, &firing->ranks);
        SET_KNOWN(result->step, firing->step);
    }
    if (firing && drill_ends_job(spec)) {
        result->preempted = true;
        return judge_recovery(result, evidence, evidence->sequel, 0, firing);
    }
    if (firing)
        judge_noticing(result, report, attempt, time_of(firing));
    AUTO_FREE char *patience = drill_patience_for(spec);
    if (!firing && patience && find_firing(report, patience, attempt)) {
        result->skipped = true;
        text_set(&result->problem, "heeler saw no save to strike, so it gave up waiting");
        return true;
    }
    if (firing && incident) {
        judge_verdict(result, incident, spec);
        return judge_recovery(result, evidence, report, attempt + 1, firing);
    }
    if (!attempt_is_over(report, attempt))
        return false;
    explain_ending(result, report, attempt, firing ? "with no verdict on the fault" : "before the fault");
    return true;
}

MaybeCount drill_lost_steps(const DrillResultList *results) {
    MaybeCount sum = {true, 0};
    FOR_EACH (result, *results) {
        sum.known &= result->lost_steps.known;
        sum.value += result->lost_steps.value;
    }
    return sum;
}

DrillResult *drill_result(const DrillEvidence *evidence, const char *spec, size_t attempt) {
    DrillResult *result = MODEL_NEW(DrillResult);
    text_set(&result->fault, spec);
    result->settled = judge(result, evidence, spec, attempt);
    return result;
}
