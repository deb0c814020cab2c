#include "core/job/guarded.h"

#include "core/verdict/verdict.h"
#include "model/model.h"

/* Each function builds a record that borrows the fields which may be told, and returns a copy of that. */
#define COPY_OF(Record, picked) ((Record *)copy_of(&Record##_type, picked))

static void *copy_of(const Type *type, const void *picked) {
    void *copy = model_new(type);
    value_assign(type, copy, picked);
    return copy;
}

static Culprit *guarded_culprit(const Culprit *culprit, bool is_lost) {
    Culprit picked = {.rank = culprit->rank, .host = culprit->host, .pid = culprit->pid};
    if (is_lost)
        picked.evidence = culprit->evidence;
    return COPY_OF(Culprit, &picked);
}

static char *describe_blame(const Incident *incident) {
    AUTO_NUMBERS Numbers ranks = {0};
    FOR_EACH (culprit, incident->culprits)
        numbers_add(&ranks, culprit->rank % MAX_RANKS);
    numbers_sort(&ranks);
    return ranks.count ? xformat("%s %s to blame", ranks_text(&ranks).text, agree(&ranks, "is", "are"))
                       : xstrdup("no rank is blamed");
}

static Incident *guarded_incident(const Incident *incident) {
    Incident picked = {
        .kind = incident->kind,
        .attempt = incident->attempt,
        .time = incident->time,
        .action = incident->action,
        .confidence = incident->confidence,
        .exit_code = incident->exit_code,
        .proven = incident->proven,
        .world_size = incident->world_size,
        .step = incident->step,
        .quiet_s = incident->quiet_s,
        .cause = incident->cause,
        .restart_helps = incident->restart_helps,
        .repeats = incident->repeats,
        .repeated_step = incident->repeated_step,
        .stopped = incident->stopped,
        .restart = incident->restart,
    };
    Incident *guarded = COPY_OF(Incident, &picked);
    /* The verdict on a lost node is made of hosts, ranks and how the loss showed. */
    bool is_lost = incident->kind == INCIDENT_NODE_LOST;
    FOR_EACH (culprit, incident->culprits)
        LIST_ADD(guarded->culprits, guarded_culprit(culprit, is_lost));
    guarded->summary = is_lost ? text_new(incident->summary) : describe_blame(incident);
    if (!is_lost)
        guarded->advice = text_new(
            "node 0 has the whole verdict. To see it here too, give every node the same HEELER_TOKEN");
    return guarded;
}

Report *guarded_report(const Report *report) {
    Report picked = {
        .format = report->format,
        .heeler = report->heeler,
        .outcome = report->outcome,
        .exit_code = report->exit_code,
        .restarts = report->restarts,
        .run_id = report->run_id,
        .started = report->started,
        .time_spent = report->time_spent,
        .attempts = report->attempts,
        .attempts_dropped = report->attempts_dropped,
        .pace = report->pace,
        .incident_counts = report->incident_counts,
        .incidents_dropped = report->incidents_dropped,
        .sections = report->sections,
        .faults = report->faults,
        .survivors = report->survivors,
        .left_running = report->left_running,
        .left_out = report->left_out,
    };
    Report *guarded = COPY_OF(Report, &picked);
    FOR_EACH (incident, report->incidents)
        LIST_ADD(guarded->incidents, guarded_incident(incident));
    return guarded;
}

static JobStatus *guarded_status(const JobStatus *status) {
    JobStatus picked = {
        .state = status->state,
        .started = status->started,
        .restarts = status->restarts,
        .nodes = status->nodes,
        .world_size = status->world_size,
        .ranks = status->ranks,
        .outlook = status->outlook,
    };
    JobStatus *guarded = COPY_OF(JobStatus, &picked);
    const LastIncident *last = status->last_incident;
    if (last) {
        LastIncident brief = {.kind = last->kind, .time = last->time, .summary = "node 0 has the verdict"};
        guarded->last_incident = COPY_OF(LastIncident, &brief);
    }
    return guarded;
}

Answer *guarded_answer(const Answer *answer) {
    Answer *guarded = MODEL_NEW(Answer);
    guarded->incident = answer->incident ? guarded_incident(answer->incident) : NULL;
    guarded->status = answer->status ? guarded_status(answer->status) : NULL;
    guarded->done = text_new(answer->done);
    guarded->error = text_new(
        answer->profile
            ? "a profile shows source lines, so ask on node 0, or give every node the same HEELER_TOKEN"
            : answer->error);
    return guarded;
}

static Culprit *with_details(const Culprit *told, const Culprit *own) {
    Culprit picked = *told;
    picked.file = own->file;
    picked.line = own->line;
    picked.function = own->function;
    picked.source = own->source;
    picked.error = own->error;
    picked.output = own->output;
    return COPY_OF(Culprit, &picked);
}

Incident *guarded_restore_own(const Incident *incident, const Snapshot *own_part) {
    Incident *restored = model_copy(incident);
    if (incident->kind != INCIDENT_CRASH)
        return restored;
    AUTO_MODEL Snapshot *snapshot = model_copy(own_part);
    snapshot->trigger = TRIGGER_CRASH;
    snapshot->world_size = incident->world_size;
    AUTO_MODEL Incident *own_verdict = verdict_decide(snapshot);
    FOR_EACH (own, own_verdict->culprits) {
        for (size_t i = 0; i < restored->culprits.count; i++) {
            const Culprit *told = restored->culprits.items[i];
            if (told->rank == own->rank && value_equal(&MaybeInt_type, &told->pid, &own->pid))
                MODEL_REPLACE(restored->culprits.items[i], with_details(told, own));
        }
    }
    return restored;
}
