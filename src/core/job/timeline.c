#include "core/job/timeline.h"

#include <string.h>

#include "base/duration.h"
#include "base/number.h"

#define KEPT_ATTEMPTS 200

void timeline_init(Timeline *timeline) {
    *timeline = (Timeline){.booked_until = NEVER};
}

void timeline_release(Timeline *timeline) {
    AttemptEntryList_release(&timeline->attempts);
    AttemptEntry_release(&timeline->attempt);
}

void timeline_advance(Timeline *timeline, Moment at) {
    timeline->at = at;
    timeline->booked_until = MIN(timeline->booked_until, at.now);
    if (timeline->started == 0)
        timeline->started = at.wall;
}

static Nanos unbooked(const Timeline *timeline) {
    return MAX(timeline->at.now - timeline->booked_until, 0);
}

static Spent current_use(const Timeline *timeline) {
    bool is_long = timeline->stall_threshold && unbooked(timeline) >= timeline->stall_threshold;
    return timeline->stage == SPENT_STEPS && is_long ? SPENT_STALLS : timeline->stage;
}

static void book(Timeline *timeline, Spent use) {
    timeline->spent[use] += unbooked(timeline);
    timeline->attempt_spent[use] += unbooked(timeline);
    timeline->booked_until = timeline->at.now;
}

static double to_milliseconds(double seconds) {
    return number_round(seconds * 1000) / 1000;
}

static Seconds written(Nanos spent) {
    return to_milliseconds(nanos_to_seconds(spent));
}

static Nanos read_back(Seconds spent) {
    return (Nanos)number_round(MIN(spent, nanos_to_seconds(DURATION_MAX)) * (double)SECOND);
}

static AttemptEntry *describe_attempt(const Timeline *timeline, AttemptEnding ending) {
    AttemptEntry *attempt = MODEL_NEW(AttemptEntry);
    value_assign(&AttemptEntry_type, attempt, &timeline->attempt);
    attempt->startup_s = written(timeline->attempt_spent[SPENT_STARTUP]);
    attempt->steps_s = written(timeline->attempt_spent[SPENT_STEPS]);
    attempt->stalls_s = written(timeline->attempt_spent[SPENT_STALLS]);
    attempt->ending = ending;
    return attempt;
}

static void keep_attempt(Timeline *timeline, AttemptEntry *attempt) {
    LIST_ADD(timeline->attempts, attempt);
    if (timeline->attempts.count > KEPT_ATTEMPTS) {
        list_remove(&AttemptEntryList_type, &timeline->attempts, KEPT_EARLIEST, 1);
        timeline->attempts_dropped++;
    }
}

void timeline_begin_attempt(Timeline *timeline, int number, int nodes, int64_t ranks) {
    if (timeline->is_running)
        timeline_end_attempt(timeline, ENDING_REGROUPED, true);
    book(timeline, timeline->stage);
    memset(timeline->attempt_spent, 0, sizeof timeline->attempt_spent);
    timeline->attempt_saved_for = 0;
    timeline->stage = SPENT_STARTUP;
    timeline->is_running = true;
    AttemptEntry_release(&timeline->attempt);
    timeline->attempt = (AttemptEntry){
        .attempt = number, .started = to_milliseconds(timeline->at.wall), .nodes = nodes, .ranks = ranks};
}

void timeline_note_progress(Timeline *timeline, bool stepped, Nanos stall_threshold) {
    if (!timeline->is_running)
        return;
    book(timeline, current_use(timeline));
    timeline->stall_threshold = stall_threshold;
    if (stepped)
        timeline->stage = SPENT_STEPS;
}

void timeline_note_saving(Timeline *timeline, Nanos total) {
    Nanos more = total - timeline->attempt_saved_for;
    if (more <= 0)
        return;
    timeline->attempt_saved_for = total;
    if (timeline->stage != SPENT_STEPS)
        return;
    Nanos recent = MIN(more, unbooked(timeline));
    timeline->spent[SPENT_STEPS] += recent;
    timeline->attempt_spent[SPENT_STEPS] += recent;
    timeline->booked_until += recent;
    timeline->checkpoints =
        MIN(timeline->checkpoints + more, timeline->spent[SPENT_STEPS] - timeline->repeated);
}

/* Reports share an entry that has ended, so a copy takes its place. */
static AttemptEntry *amend_latest(Timeline *timeline) {
    if (timeline->is_running || timeline->attempts.count == 0)
        return &timeline->attempt;
    AttemptEntry **last = &timeline->attempts.items[timeline->attempts.count - 1];
    MODEL_REPLACE(*last, model_copy(*last));
    return *last;
}

void timeline_note_resumed(Timeline *timeline, Resumption *resumed) {
    AttemptEntry *attempt = amend_latest(timeline);
    MODEL_REPLACE(attempt->resumed, model_ref(resumed));
}

void timeline_note_repeated(Timeline *timeline, int64_t steps, Nanos step_time) {
    amend_latest(timeline)->steps_repeated = (MaybeCount){true, steps};
    Nanos lost = read_back((double)steps * nanos_to_seconds(step_time));
    timeline->repeated = MIN(timeline->repeated + lost, timeline->spent[SPENT_STEPS] - timeline->checkpoints);
}

void timeline_end_attempt(Timeline *timeline, AttemptEnding ending, bool goes_on) {
    bool was_stuck = ending == ENDING_HANG || ending == ENDING_DEADLINE;
    book(timeline, was_stuck && timeline->stage == SPENT_STEPS ? SPENT_STALLS : current_use(timeline));
    timeline->stage = goes_on ? SPENT_RESTARTS : SPENT_SHUTDOWN;
    if (timeline->is_running)
        keep_attempt(timeline, describe_attempt(timeline, ending));
    timeline->is_running = false;
}

JobState timeline_state(const Timeline *timeline) {
    static const JobState STATES[SPENT_KINDS] = {[SPENT_STARTUP] = STATE_STARTING,
                                                 [SPENT_STEPS] = STATE_RUNNING,
                                                 [SPENT_STALLS] = STATE_STALLED,
                                                 [SPENT_RESTARTS] = STATE_RESTARTING,
                                                 [SPENT_SHUTDOWN] = STATE_STOPPING};
    return timeline->stage == SPENT_STARTUP && !timeline->is_running ? STATE_WAITING
                                                                     : STATES[current_use(timeline)];
}

void timeline_add_to_report(const Timeline *timeline, AttemptEnding ending, Report *report) {
    Timeline closed = *timeline;
    book(&closed, current_use(timeline));
    report->time_spent = MODEL_NEW(TimeSpent);
    *report->time_spent = (TimeSpent){.startup_s = written(closed.spent[SPENT_STARTUP]),
                                      .steps_s = written(closed.spent[SPENT_STEPS]),
                                      .stalls_s = written(closed.spent[SPENT_STALLS]),
                                      .restarts_s = written(closed.spent[SPENT_RESTARTS]),
                                      .shutdown_s = written(closed.spent[SPENT_SHUTDOWN]),
                                      .repeated_s = written(MAX(closed.repeated, 0)),
                                      .checkpoints_s = written(MAX(closed.checkpoints, 0))};
    value_assign(&AttemptEntryList_type, &report->attempts, &timeline->attempts);
    if (timeline->is_running)
        LIST_ADD(report->attempts, describe_attempt(&closed, ending));
    report->attempts_dropped = timeline->attempts_dropped;
    if (timeline->started > 0)
        SET_KNOWN(report->started, to_milliseconds(timeline->started));
}

static void resume_attempt(Timeline *timeline, const AttemptEntry *attempt) {
    Nanos *spent = timeline->attempt_spent;
    timeline->is_running = true;
    value_assign(&AttemptEntry_type, &timeline->attempt, attempt);
    spent[SPENT_STARTUP] = read_back(attempt->startup_s);
    spent[SPENT_STEPS] = read_back(attempt->steps_s);
    spent[SPENT_STALLS] = read_back(attempt->stalls_s);
    timeline->stage = spent[SPENT_STEPS] || spent[SPENT_STALLS] ? SPENT_STEPS : SPENT_STARTUP;
}

void timeline_adopt(Timeline *timeline, const Report *report) {
    if (report->attempts.count == 0)
        return;
    const TimeSpent *spent = OR_EMPTY(report->time_spent);
    timeline_release(timeline);
    *timeline = (Timeline){
        .at = timeline->at,
        .started = KNOWN_OR(report->started, timeline->started),
        .stage = SPENT_RESTARTS,
        .booked_until = timeline->at.now,
        .stall_threshold = timeline->stall_threshold,
        .spent = {[SPENT_STARTUP] = read_back(spent->startup_s),
                  [SPENT_STEPS] = read_back(spent->steps_s),
                  [SPENT_STALLS] = read_back(spent->stalls_s),
                  [SPENT_RESTARTS] = read_back(spent->restarts_s),
                  [SPENT_SHUTDOWN] = read_back(spent->shutdown_s)},
        .repeated = read_back(spent->repeated_s),
        .checkpoints = read_back(spent->checkpoints_s),
        .attempts_dropped = report->attempts_dropped,
    };
    FOR_EACH (attempt, report->attempts) {
        if (attempt->ending == ENDING_RUNNING)
            resume_attempt(timeline, attempt);
        else
            keep_attempt(timeline, model_ref(attempt));
    }
}
