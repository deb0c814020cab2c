#include "core/verdict/verdict.h"

#include <signal.h>

#include "base/duration.h"
#include "base/exit_code.h"
#include "base/signal_name.h"
#include "core/verdict/ailment.h"
#include "core/verdict/aside.h"
#include "core/verdict/blame.h"
#include "core/verdict/collective.h"
#include "core/verdict/culprit.h"
#include "core/verdict/explain.h"
#include "core/verdict/fault.h"
#include "core/verdict/focus.h"
#include "core/verdict/groups.h"
#include "core/verdict/notice.h"
#include "core/verdict/parting.h"
#include "core/verdict/proof.h"
#include "core/verdict/remnant.h"
#include "core/verdict/summary.h"
#include "core/verdict/teardown.h"
#include "core/verdict/unended.h"
#include "core/verdict/waits.h"
#include "model/merge.h"

/* A job that made progress this recently, or within two of its usual steps, is not standing still. */
#define PROGRESS_SECONDS 2.0

typedef struct {
    Scene scene;
    WaitGraph graph;
    Finding finding;
    Buffer summary;
    IncidentKind kind;
    int exit_code;
    bool proven;
} Trial;

static void summarise(Trial *trial, bool is_final, const char *without_culprit) {
    parting_review(&trial->finding);
    numbers_sort(&trial->finding.culprits);
    explain_finding(&trial->finding);
    if (trial->finding.tally)
        finding_say(&trial->finding, "%s", trial->finding.tally);
    if (trial->finding.culprits.count > 0)
        summary_append(&trial->summary, &trial->finding, is_final);
    else
        buffer_append_text(&trial->summary, without_culprit);
}

static int exit_code_of(const Rank *rank) {
    int code =
        rank->exit ? rank_exit_code(rank) : OR_EMPTY(failure_find_fresh(rank, FAILURE_EXIT))->code.value;
    if (code > 0 && code <= UINT8_MAX)
        return code;
    return rank_signal(rank) ? EXIT_SIGNAL_BASE + rank_signal(rank) : 0;
}

static void try_crash(Trial *trial) {
    if (!teardown_blame_launcher(&trial->finding, &trial->summary)) {
        blame_crash(&trial->finding);
        summarise(trial, true, "a rank failed, and nothing shows which");
    }
    const Numbers *culprits = &trial->finding.culprits;
    const RankExit *launcher = OR_EMPTY(OR_EMPTY(trial->scene.snapshot->launcher)->exit);
    trial->exit_code = launcher->signal.value > 0 && launcher->signal.value < NSIG
                           ? EXIT_SIGNAL_BASE + launcher->signal.value
                           : launcher->code.value & UINT8_MAX;
    for (size_t i = 0; i < culprits->count && !trial->exit_code; i++)
        trial->exit_code = exit_code_of(&trial->scene.ranks[culprits->items[i]]);
    trial->exit_code = MAX(trial->exit_code, 1);
}

static void try_standstill(Trial *trial) {
    blame_standstill(&trial->finding);
    summarise(trial, trial->kind == INCIDENT_HANG, "the job is making no progress, and nothing shows why");
    trial->proven =
        trial->scene.snapshot->quiet_s.value >= PROGRESS_SECONDS && deadlock_is_proven(&trial->graph);
    /* Some thread may yet break it. */
    if (trial->finding.cause == CAUSE_CYCLE && !trial->proven)
        trial->finding.confidence = MIN(trial->finding.confidence, CONFIDENCE_LIKELY);
}

/* For a job that heeler did not launch, where no one has counted progress. */
static bool looks_active(const Trial *trial) {
    bool any_still = false;
    for (int i = 0; i < trial->scene.size; i++) {
        const Rank *rank = &trial->scene.ranks[i];
        bool moving = spot_is_moving(&rank->focus);
        if (moving && trial->graph.grips[i] != GRIP_NONE)
            return true;
        any_still |= !moving;
    }
    return !any_still && trial->scene.size > 0;
}

static void try_question(Trial *trial) {
    const Snapshot *snapshot = trial->scene.snapshot;
    bool counted = snapshot->quiet_s.known;
    if (counted && snapshot->quiet_s.value < MAX(PROGRESS_SECONDS, 2 * snapshot->step_s.value)) {
        buffer_append_text(&trial->summary, "the job is making progress");
        trial->finding.confidence = CONFIDENCE_CERTAIN;
    } else if (!counted && looks_active(trial)) {
        buffer_append_text(&trial->summary, "the ranks are running");
    } else {
        try_standstill(trial);
        if (!counted)
            trial->finding.confidence = MIN(trial->finding.confidence, CONFIDENCE_LIKELY);
    }
}

static bool is_overdue(const Rank *rank) {
    return rank_overdue_section(rank) != NULL;
}

static void try_deadline(Trial *trial) {
    AUTO_NUMBERS Numbers overdue = ranks_where(&trial->scene, is_overdue);
    if (overdue.count == 0) {
        blame_standstill(&trial->finding);
        summarise(trial, true, "a section ran past its limit");
        return;
    }
    const SeenSection *section = rank_overdue_section(&trial->scene.ranks[overdue.items[0]]);
    const char *name = text_or(section->name, "");
    AUTO_BUFFER Buffer what = {0};
    buffer_printf(&what, *name ? "section '%.80s'" : "a section%s", name);
    finding_say(&trial->finding, "rank %d has been in %s for %s; its limit is %s", overdue.items[0],
                what.data, seconds_text(section->elapsed_s).text, seconds_text(section->limit_s.value).text);
    /* A section can be late through no fault of its own, if it waits for another rank. */
    blame_waits_from(&trial->finding, &overdue);
    buffer_printf(&trial->summary, "%s ran past its limit: ", what.data);
    summarise(trial, true, "nothing shows why");
}

static bool has_watchdog_fired(const Rank *rank) {
    return rank->seen->watchdog != NULL;
}

static void try_watchdog(Trial *trial) {
    AUTO_NUMBERS Numbers fired = ranks_where(&trial->scene, has_watchdog_fired);
    if (fired.count == 0) {
        try_standstill(trial);
        return;
    }
    const SeenWatchdog *watchdog = trial->scene.ranks[fired.items[0]].seen->watchdog;
    double quiet = watchdog->quiet_s;
    int signal = watchdog->signal;
    finding_say(&trial->finding, "rank %d's watchdog had no beat for %s, and then %s%s", fired.items[0],
                seconds_text(quiet).text, signal ? "sent it " : "ran its callback",
                signal ? signal_name(signal).text : "");
    /* Where the whole job stands still, which watchdog fired first says nothing. */
    if (trial->scene.snapshot->quiet_s.value >= quiet / 2)
        blame_standstill(&trial->finding);
    else
        blame_waits_from(&trial->finding, &fired);
    summarise(trial, true, "a watchdog fired, and nothing shows why");
}

static void try_notice(Trial *trial) {
    notice_explain(&trial->finding, &trial->summary);
    trial->exit_code = trial->kind == INCIDENT_NONFINITE ? 1 : trial->exit_code;
}

/* Gives each lost rank the little that is known of it, in place of what its node did not send. */
static void mark_lost(Scene *scene, const LostNode *node, Numbers *lost) {
    for (int i = node->first_rank;
         i >= 0 && i < scene->size && i - node->first_rank < node->workers && lost->count < MAX_RANKS; i++) {
        numbers_add(lost, i);
        if (!scene->ranks[i].answered)
            scene_amend_rank(scene, &scene->ranks[i])->host = text_new(node->host);
    }
}

static void try_lost_nodes(Trial *trial) {
    const LostNodeList *nodes = &trial->scene.snapshot->lost_nodes;
    AUTO_NUMBERS Numbers lost = {0};
    bool ran_out_of_memory = false;
    FOR_EACH (node, *nodes) {
        mark_lost(&trial->scene, node, &lost);
        ran_out_of_memory |= node->out_of_memory;
        finding_say(&trial->finding, "node %d (%.80s): %.200s", node->node,
                    text_or(node->host, "unknown host"), text_or(node->reason, "it stopped answering"));
    }
    numbers_sort(&lost);
    finding_blame(&trial->finding, CAUSE_OWN, lost.count ? CONFIDENCE_CERTAIN : CONFIDENCE_UNSURE, &lost);
    if (nodes->count > 1)
        buffer_printf(&trial->summary, "%zu nodes were lost", nodes->count);
    else
        buffer_printf(&trial->summary, "%.80s was lost",
                      text_or(OR_EMPTY(LIST_AT(*nodes, 0))->host, "a node"));
    if (lost.count > 0)
        buffer_printf(&trial->summary, ", with %s", ranks_text(&lost).text);
    if (ran_out_of_memory)
        buffer_append_text(&trial->summary, ", most likely by running out of memory");
    trial->exit_code = EXIT_SUPERVISOR;
}

static const struct {
    IncidentKind kind;
    void (*run)(Trial *trial);
} TRIGGERS[] = {
    [TRIGGER_NONE] = {INCIDENT_STALL, try_question},
    [TRIGGER_WHY] = {INCIDENT_STALL, try_question},
    [TRIGGER_CRASH] = {INCIDENT_CRASH, try_crash},
    [TRIGGER_HANG] = {INCIDENT_HANG, try_standstill},
    [TRIGGER_WATCHDOG] = {INCIDENT_HANG, try_watchdog},
    [TRIGGER_STALL] = {INCIDENT_STALL, try_standstill},
    [TRIGGER_DEADLINE] = {INCIDENT_DEADLINE, try_deadline},
    [TRIGGER_STRAGGLER] = {INCIDENT_STRAGGLER, try_notice},
    [TRIGGER_SLOWDOWN] = {INCIDENT_SLOWDOWN, try_notice},
    [TRIGGER_MEMORY] = {INCIDENT_MEMORY, try_notice},
    [TRIGGER_NONFINITE] = {INCIDENT_NONFINITE, try_notice},
    [TRIGGER_NODE_LOST] = {INCIDENT_NODE_LOST, try_lost_nodes},
};

static int64_t furthest_step(const Scene *scene) {
    int64_t furthest = 0;
    for (int i = 0; i < scene->size; i++) {
        int64_t step = KNOWN_OR(scene->ranks[i].seen->step_number, rank_steps(&scene->ranks[i]));
        furthest = MAX(furthest, step);
    }
    return furthest;
}

static Incident *incident_of(const Trial *trial) {
    const Scene *scene = &trial->scene;
    const Finding *finding = &trial->finding;
    /* The advice for ranks that are out of step is to look for that place. */
    const char *advice = finding->parted.count > 0 && finding->cause != CAUSE_ASTRAY ? NULL : finding->advice;
    if (!advice && finding->culprits.count > 0)
        advice = ailment_advice(scene, &scene->ranks[finding->culprits.items[0]]);
    Incident *incident = MODEL_NEW(Incident);
    *incident = (Incident){.kind = trial->kind,
                           .summary = text_new(buffer_text(&trial->summary)),
                           .confidence = finding->confidence,
                           .groups = groups_describe(finding),
                           .exit_code = {true, trial->exit_code},
                           .proven = trial->proven,
                           .debugger = debugger_is_present(scene),
                           .advice = text_new(advice),
                           .world_size = {true, scene->size},
                           .step = furthest_step(scene),
                           .quiet_s = scene->snapshot->quiet_s};
    FOR_EACH (culprit, finding->culprits)
        LIST_ADD(incident->culprits, culprit_describe(finding, &scene->ranks[culprit]));
    list_extend(&PartingList_type, &incident->parted, &finding->parted);
    double patience = remnants_patience(scene);
    if (patience >= 0)
        SET_KNOWN(incident->patience_s, patience);
    /* No leader will ever call a standstill a hang in a job that is seen from outside. */
    bool is_from_outside = trial->kind == INCIDENT_STALL && scene->snapshot->trigger != TRIGGER_STALL &&
                           !scene->snapshot->stepped.known;
    if (!incident_is_notice(incident) || (is_from_outside && incident->culprits.count > 0))
        ailment_record(incident, ailment_of_finding(finding));
    return incident;
}

Incident *verdict_decide(const Snapshot *snapshot) {
    AUTO_MODEL Snapshot *merged = NULL;
    if (snapshot->stacks.count == 0)
        snapshot = merged =
            snapshot_merge(&(SnapshotList){.items = (Snapshot *[]){(Snapshot *)snapshot}, .count = 1});
    Trial trial = {.kind = TRIGGERS[snapshot->trigger].kind, .exit_code = EXIT_HANG};
    scene_read(&trial.scene, snapshot);
    unended_mark_all(&trial.scene);
    sites_find_all(&trial.scene);
    focus_find_all(&trial.scene);
    aside_find_all(&trial.scene);
    fault_find_all(&trial.scene);
    if (snapshot->trigger == TRIGGER_CRASH)
        teardown_forgive(&trial.scene);
    waits_build(&trial.graph, &trial.scene, WAITS_NEAREST);
    finding_init(&trial.finding, &trial.graph);

    TRIGGERS[snapshot->trigger].run(&trial);
    Incident *incident = incident_of(&trial);
    notice_place_culprits(incident, snapshot);

    buffer_release(&trial.summary);
    finding_release(&trial.finding);
    waits_release(&trial.graph);
    scene_release(&trial.scene);
    return incident;
}

void verdict_note_action(Incident *incident, IncidentAction action) {
    incident->action = action;
    if (incident->kind == INCIDENT_NONFINITE)
        ailment_record(incident, incident_is_notice(incident) ? AILMENT_NONE : AILMENT_NONFINITE);
}
