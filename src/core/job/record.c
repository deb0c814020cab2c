#include "core/job/record.h"

#include <assert.h>

#include "core/job/injections.h"
#include "core/job/tallies.h"
#include "core/job/torn.h"

#define KEPT_INCIDENTS 200
#define KEPT_LEFT_OUT 64
#define KEPT_PROCESSES 1000
/* What an incident keeps once it has lost its snapshot. */
#define OLD_CULPRITS 16
#define OLD_GROUPS 8
#define OLD_GROUP_RANKS 256
/* A member does not know the job's rhythm. */
#define OWN_STALL_THRESHOLD (1 * MINUTE)

static const AttemptEnding ENDING_BY_OUTCOME[] = {
    [JOB_NONE] = ENDING_REGROUPED, [JOB_RUNNING] = ENDING_RUNNING,         [JOB_SUCCEEDED] = ENDING_SUCCEEDED,
    [JOB_FAILED] = ENDING_FAILED,  [JOB_INTERRUPTED] = ENDING_INTERRUPTED,
};

static const struct {
    size_t count_at;
    AttemptEnding ending;
} KINDS[] = {
    [INCIDENT_CRASH] = {offsetof(IncidentCounts, crash), ENDING_CRASH},
    [INCIDENT_HANG] = {offsetof(IncidentCounts, hang), ENDING_HANG},
    [INCIDENT_STALL] = {offsetof(IncidentCounts, stall), ENDING_HANG},
    [INCIDENT_DEADLINE] = {offsetof(IncidentCounts, deadline), ENDING_DEADLINE},
    [INCIDENT_STRAGGLER] = {offsetof(IncidentCounts, straggler), ENDING_FAILED},
    [INCIDENT_NODE_LOST] = {offsetof(IncidentCounts, node_lost), ENDING_NODE_LOST},
    [INCIDENT_SLOWDOWN] = {offsetof(IncidentCounts, slowdown), ENDING_FAILED},
    [INCIDENT_MEMORY] = {offsetof(IncidentCounts, memory), ENDING_FAILED},
    [INCIDENT_NONFINITE] = {offsetof(IncidentCounts, nonfinite), ENDING_NONFINITE},
};

void record_init(Record *record) {
    *record = (Record){0};
    timeline_init(&record->timeline);
}

void record_release(Record *record) {
    IncidentList_release(&record->incidents);
    SurvivorList_release(&record->survivors);
    SurvivorList_release(&record->left_running);
    SectionTallyList_release(&record->section_tallies);
    InjectionEntryList_release(&record->faults);
    LeftOutList_release(&record->left_out);
    model_unref(record->adopted_pace);
    timeline_release(&record->timeline);
    standings_release(&record->standings);
}

void record_begin_attempt(Record *record, int attempt, int node_count, int64_t world_size) {
    /* A report that tells of this attempt can come before the order to start it. */
    record->timeline.is_running &= record->timeline.attempt.attempt != attempt;
    timeline_begin_attempt(&record->timeline, attempt, node_count, world_size);
    standings_begin_attempt(&record->standings, node_count, world_size);
    MODEL_REPLACE(record->adopted_pace, NULL);
    record->own_progress = record->ranks_ended = record->others_ended = 0;
}

void record_resize_attempt(Record *record, int64_t world_size) {
    record->timeline.attempt.ranks = record->standings.world_size = world_size;
}

void record_stop_attempt(Record *record, JobOutcome outcome) {
    timeline_end_attempt(&record->timeline, ENDING_BY_OUTCOME[outcome], outcome == JOB_NONE);
}

void record_note_own_sample(Record *record, const Sample *sample) {
    if (!sample || sample->progress == record->own_progress)
        return;
    timeline_note_progress(&record->timeline, sample->steps > 0, OWN_STALL_THRESHOLD);
    record->own_progress = sample->progress;
}

Incident *incident_without_snapshot(const Incident *incident) {
    Incident *copy = model_copy(incident);
    MODEL_REPLACE(copy->snapshot, NULL);
    return copy;
}

/* A copy whose size does not depend on the number of ranks. */
static Incident *abridged(const Incident *incident) {
    Incident *copy = incident_without_snapshot(incident);
    list_remove(&CulpritList_type, &copy->culprits, OLD_CULPRITS, SIZE_MAX);
    RankGroupList_release(&copy->groups);
    FOR_EACH (group, incident->groups)
        if (copy->groups.count < OLD_GROUPS && group->ranks.count <= OLD_GROUP_RANKS)
            LIST_ADD(copy->groups, model_ref(group));
    copy->abridged |=
        copy->culprits.count < incident->culprits.count || copy->groups.count < incident->groups.count;
    return copy;
}

static void keep_incident(Record *record, Incident *incident) {
    LIST_ADD(record->incidents, model_ref(incident));
    if (record->incidents.count > KEPT_INCIDENTS) {
        list_remove(&IncidentList_type, &record->incidents, KEPT_EARLIEST, 1);
        record->incidents_dropped++;
    }
}

/* Only as an incident is added: those of an adopted report have been through this. */
static void abridge_next(Record *record) {
    if (record->incidents.count <= KEPT_SNAPSHOTS)
        return;
    Incident **old = &record->incidents.items[record->incidents.count - KEPT_SNAPSHOTS - 1];
    MODEL_REPLACE(*old, abridged(*old));
}

void record_add_incident(Record *record, Incident *incident) {
    keep_incident(record, incident);
    abridge_next(record);
    ++*(Count *)((char *)&record->incident_counts + KINDS[incident->kind].count_at);
    if (incident->action != WAS_REPORTED)
        timeline_end_attempt(&record->timeline, KINDS[incident->kind].ending,
                             incident->action == WAS_RESTARTED);
}

void record_adopt(Record *record, const Report *report) {
    IncidentList_release(&record->incidents);
    record->restarts = report->restarts;
    record->incidents_dropped = report->incidents_dropped;
    FOR_EACH (incident, report->incidents)
        keep_incident(record, incident);
    record->incident_counts = report->incident_counts;
    MODEL_REPLACE(record->adopted_pace, model_ref(report->pace));
    value_assign(&LeftOutList_type, &record->left_out, &report->left_out);
    injections_adopt(&record->faults, &report->faults);
    timeline_adopt(&record->timeline, report);
}

/* Reports share the incident, so a copy takes its place. */
static Incident *amend_last_incident(Record *record) {
    assert(record->incidents.count > 0);
    Incident **last = &record->incidents.items[record->incidents.count - 1];
    MODEL_REPLACE(*last, model_copy(*last));
    return *last;
}

static void keep_processes(SurvivorList *kept, const SurvivorList *processes) {
    FOR_EACH (process, *processes)
        if (kept->count < KEPT_PROCESSES)
            LIST_ADD(*kept, model_ref(process));
}

void record_add_stop(Record *record, const Stopped *stopped) {
    /* So that the sums over all nodes cannot overflow. */
    record->ranks_ended += MIN(stopped->ranks, MAX_WORKERS_PER_NODE);
    record->others_ended += MIN(stopped->others, INT32_MAX / MAX_NODES);
    keep_processes(&record->survivors, &stopped->survivors);
    keep_processes(&record->left_running, &stopped->left_running);
    record->cut_short |= stopped->cut_short;
    const Incident *last = LIST_LAST(record->incidents);
    if (stopped->torn.count > 0 && last && last->action != WAS_REPORTED &&
        KNOWN_OR(last->attempt, -1) >= stopped->torn.items[0]->attempt)
        torn_add(amend_last_incident(record), &stopped->torn);
    FOR_EACH (tally, stopped->sections)
        tallies_add(&record->section_tallies, tally);
}

Incident *record_close_incident(Record *record, bool restarts) {
    Incident *incident = amend_last_incident(record);
    incident->action = restarts ? WAS_RESTARTED : WAS_STOPPED;
    MODEL_REPLACE(incident->stopped, MODEL_NEW(StopCount));
    *incident->stopped = (StopCount){.ranks = record->ranks_ended, .others = record->others_ended};
    value_assign(&SurvivorList_type, &incident->stopped->survivors, &record->survivors);
    record->restarts += restarts;
    return incident;
}

void record_call_off_restart(Record *record) {
    Incident *incident = amend_last_incident(record);
    incident->action = WAS_STOPPED;
    MODEL_REPLACE(incident->restart, NULL);
    record->restarts--;
}

void record_leave_out(Record *record, const char *host, int attempt, const char *reason) {
    LeftOut *entry = MODEL_NEW(LeftOut);
    *entry = (LeftOut){text_new(host), attempt, text_new(reason)};
    LIST_ADD(record->left_out, entry);
    if (record->left_out.count > KEPT_LEFT_OUT)
        list_remove(&LeftOutList_type, &record->left_out, KEPT_EARLIEST, 1);
}

Report *record_to_report(const Record *record, JobOutcome outcome, int exit_code) {
    PaceTable *pace = standings_to_pace(&record->standings);
    Report *report = MODEL_NEW(Report);
    *report = (Report){
        .format = REPORT_FORMAT,
        .heeler = text_new(HEELER_VERSION),
        .outcome = outcome,
        .exit_code = {outcome != JOB_RUNNING, exit_code},
        .restarts = record->restarts,
        .sections = tallies_summarise(&record->section_tallies),
        .incidents_dropped = record->incidents_dropped,
        .incident_counts = record->incident_counts,
        .pace = pace ? pace : model_ref(record->adopted_pace),
    };
    if (record->config) {
        value_assign(&TextList_type, &report->command, &record->config->command);
        report->run_id = text_new(record->config->run_id);
    }
    value_assign(&IncidentList_type, &report->incidents, &record->incidents);
    value_assign(&SurvivorList_type, &report->survivors, &record->survivors);
    value_assign(&SurvivorList_type, &report->left_running, &record->left_running);
    value_assign(&InjectionEntryList_type, &report->faults, &record->faults);
    value_assign(&LeftOutList_type, &report->left_out, &record->left_out);
    timeline_add_to_report(&record->timeline, ENDING_BY_OUTCOME[outcome], report);
    return report;
}

Report *report_before_start(void) {
    AUTO(record_release) Record record;
    record_init(&record);
    return record_to_report(&record, JOB_RUNNING, 0);
}

JobStatus *record_to_status(const Record *record) {
    const Timeline *timeline = &record->timeline;
    JobStatus *status = MODEL_NEW(JobStatus);
    *status = (JobStatus){.state = timeline_state(timeline),
                          .started = {true, timeline->started},
                          .restarts = {true, record->restarts},
                          .nodes = {true, record->standings.node_count},
                          .world_size = {true, record->standings.world_size}};
    if (timeline->is_running || timeline->stage == SPENT_SHUTDOWN)
        status->ranks = standings_to_ranks(&record->standings, timeline->at.now);
    const Incident *last = LIST_LAST(record->incidents);
    if (last) {
        status->last_incident = MODEL_NEW(LastIncident);
        *status->last_incident =
            (LastIncident){.kind = last->kind, .summary = text_new(last->summary), .time = last->time};
    }
    return status;
}

uint64_t incident_place(const Incident *incident) {
    uint64_t lowest = 0;
    FOR_EACH (culprit, incident->culprits) {
        uint64_t place = (uint64_t)KNOWN_OR(culprit->line, 0);
        if (place == 0)
            continue;
        for (const char *at = text_or(culprit->file, ""); *at; at++)
            place = place * 1099511628211U + (unsigned char)*at;
        lowest = lowest && lowest < place ? lowest : place;
    }
    return lowest;
}
