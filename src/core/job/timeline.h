/* Keeps the books of a job's time: its attempts, and what each moment was spent on. */
#pragma once

#include "core/job/step.h"

/* Of attempts, and of incidents: the first failures often explain the later ones. */
#define KEPT_EARLIEST 20

typedef enum {
    SPENT_STARTUP, /* waiting for nodes the first time, and each attempt up to its first step */
    SPENT_STEPS,
    SPENT_STALLS,
    SPENT_RESTARTS, /* from the decision to stop an attempt to the start of the next */
    SPENT_SHUTDOWN,
    SPENT_KINDS
} Spent;

typedef struct {
    Moment at;
    double started; /* 0 until the first event */
    Spent stage;    /* what the time since `booked_until` counts as; SPENT_STEPS may yet prove a stall */
    Nanos booked_until;
    Nanos stall_threshold;
    Nanos spent[SPENT_KINDS];
    Nanos repeated; /* these two are parts of SPENT_STEPS */
    Nanos checkpoints;

    AttemptEntryList attempts; /* those that have ended */
    int64_t attempts_dropped;
    bool is_running;
    AttemptEntry attempt; /* the one that runs */
    Nanos attempt_spent[SPENT_KINDS];
    Nanos attempt_saved_for;
} Timeline;

void timeline_init(Timeline *timeline);
void timeline_release(Timeline *timeline);

/* Sets the moment at which the calls below happen. */
void timeline_advance(Timeline *timeline, Moment at);
void timeline_begin_attempt(Timeline *timeline, int number, int nodes, int64_t ranks);

/* Some rank made progress. From here a pause of `stall_threshold` is a stall, unless that is 0. */
void timeline_note_progress(Timeline *timeline, bool stepped, Nanos stall_threshold);

/* Some rank has spent this long in saves so far. That time is no stall. */
void timeline_note_saving(Timeline *timeline, Nanos total);

/* These amend the latest attempt, even if it has ended. */
void timeline_note_resumed(Timeline *timeline, Resumption *resumed);
void timeline_note_repeated(Timeline *timeline, int64_t steps, Nanos step_time);

/* Between attempts only `goes_on` has an effect. */
void timeline_end_attempt(Timeline *timeline, AttemptEnding ending, bool goes_on);

JobState timeline_state(const Timeline *timeline);

/* Adds "started", "time_spent" and "attempts". An attempt that runs gets `ending`. */
void timeline_add_to_report(const Timeline *timeline, AttemptEnding ending, Report *report);

/* Carries on from the books in a report, which is untrusted. */
void timeline_adopt(Timeline *timeline, const Report *report);
