#include "core/job/hearing.h"

#include "core/verdict/verdict.h"
#include "model/merge.h"

/* All that counts of a command that has started no rank, where other nodes' have. */
static Snapshot *as_launcher(const Snapshot *part) {
    Snapshot *left = MODEL_NEW(Snapshot);
    const SeenRank *command = OR_EMPTY(LIST_AT(part->ranks, 0));
    if (command->exit && KNOWN_OR(command->exit->code, 1) != 0) {
        left->launcher = MODEL_NEW(SeenLauncher);
        *left->launcher = (SeenLauncher){text_new(command->host), model_ref(command->exit)};
    }
    return left;
}

/* A part has a size of its own where its ranks announced themselves. Their word outweighs the lineup's. */
static Snapshot *merge_parts(const Hearing *hearing) {
    AUTO(SnapshotList_release) SnapshotList parts = {0};
    MaybeCount size = {0};
    FOR_EACH (part, hearing->parts) {
        if (!part->world_size.known)
            continue;
        SET_KNOWN(size, MAX(size.value, part->world_size.value));
        LIST_ADD(parts, model_ref(part));
    }
    bool is_other_world = size.known && size.value != hearing->job->world_size.value;
    FOR_EACH (part, hearing->parts)
        if (!part->world_size.known)
            LIST_ADD(parts, is_other_world ? as_launcher(part) : model_ref(part));
    Snapshot *snapshot = snapshot_merge(&parts);
    snapshot->world_size = size.known ? size : hearing->job->world_size;
    return snapshot;
}

static Snapshot *assemble(const Hearing *hearing) {
    const Snapshot *job = hearing->job;
    Snapshot *snapshot = merge_parts(hearing);
    snapshot->trigger = job->trigger;
    snapshot->quiet_s = job->quiet_s;
    snapshot->step_s = job->step_s;
    snapshot->stepped = job->stepped;
    MODEL_REPLACE(snapshot->store, model_ref(job->store));
    value_assign(&LostNodeList_type, &snapshot->lost_nodes, &job->lost_nodes);
    value_assign(&StragglerList_type, &snapshot->stragglers, &job->stragglers);
    MODEL_REPLACE(snapshot->symptoms, model_ref(job->symptoms));
    return snapshot;
}

Incident *hearing_decide(const Hearing *hearing) {
    Snapshot *snapshot = assemble(hearing);
    Incident *incident = verdict_decide(snapshot);
    SET_KNOWN(incident->attempt, hearing->attempt);
    incident->time = hearing->time;
    incident->action = WAS_REPORTED;
    incident->snapshot = snapshot;
    return incident;
}
