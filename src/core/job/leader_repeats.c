/* What an attempt does as the one before did: the steps that it makes again, and a failure at the same line,
 * and at the same step or before any. */
#include <signal.h>

#include "base/signal_name.h"
#include "core/job/leader_state.h"

#define MOST_REPEATS 3
/* Where the cause may lie outside the job, or the user has asked to wait for it to pass. */
#define MOST_DOUBTFUL_REPEATS 10

void repeats_begin_attempt(Leader *leader) {
    Mileage *mileage = &leader->mileage;
    const StandingRow *row = standings_hindmost(&leader->record.standings);
    if (row && leader->pace.steps)
        *mileage = (Mileage){{mileage->is_numbered, row->step}, row->step_time * MICROSECOND, false};
    mileage->is_numbered = false;
}

void repeats_hear_sample(Leader *leader, const Sample *sample) {
    Mileage *mileage = &leader->mileage;
    if (!sample->origin.known || mileage->is_numbered)
        return;
    mileage->is_numbered = true;
    int64_t origin = MAX(sample->origin.value, -1);
    int64_t reached = MIN(mileage->reached.value, LARGEST_COUNT - 1);
    if (mileage->reached.known && !sample->has_new_optimizer && !leader->keeping.session.repeated.known)
        timeline_note_repeated(&leader->record.timeline, MAX(reached - origin, 0), mileage->step_time);
}

/* The step that the first culprit had finished, if the job has numbers of its own and has made one. */
static MaybeCount numbered_step(const Incident *incident) {
    FOR_EACH (rank, OR_EMPTY(incident->snapshot)->ranks)
        if (incident->culprits.count > 0 && rank->rank == incident->culprits.items[0]->rank)
            return (MaybeCount){rank->step_number.value > 0, MIN(rank->step_number.value, LARGEST_COUNT)};
    return (MaybeCount){0};
}

void repeats_count(Leader *leader, Incident *incident) {
    uint64_t place = incident_place(incident);
    MaybeCount step = keep_failing_step(leader, incident);
    if (!step.known)
        step = numbered_step(incident);
    bool is_known = step.known || !leader->pace.stepped;
    bool is_alike = place == leader->last_failure_place && (place || step.known) &&
                    value_equal(&MaybeCount_type, &step, &leader->last_failure_step);
    leader->repeats = is_known && is_alike ? leader->repeats + 1 : is_known;
    leader->failures_without_headway =
        !leader->pace.stepped || leader->repeats > 1 ? leader->failures_without_headway + 1 : step.known;
    leader->last_failure_place = place;
    leader->last_failure_step = step;
    if (leader->repeats > 1) {
        incident->repeats = leader->repeats;
        incident->repeated_step = step;
    }
}

static bool was_injected(const Leader *leader) {
    FOR_EACH (entry, leader->record.faults)
        FOR_EACH (firing, entry->firings)
            if (firing->attempt == leader->attempt)
                return true;
    return false;
}

/* Only kept state brings a job back to the very step, so only with that is a repeat bound to come again. */
bool repeats_end_job(Leader *leader, const Incident *incident) {
    int signal = incident->exit_code.value - EXIT_SIGNAL_BASE;
    bool is_doubtful = signal == SIGKILL || signal_is_request(signal) || leader->config->restart_backoff;
    if (!incident->repeated_step.known || !keep_failing_step(leader, incident).known ||
        incident->kind == INCIDENT_NODE_LOST || was_injected(leader) ||
        incident->repeats < (is_doubtful ? MOST_DOUBTFUL_REPEATS : MOST_REPEATS))
        return false;
    leader_note(
        leader,
        "not starting again, since %d attempts in a row have failed at the same step, after step %lld",
        incident->repeats, (long long)incident->repeated_step.value);
    return true;
}
