/* Acts on a verdict. The job has run on since it was looked at, so this goes by how it stands now. */
#include "core/job/leader_state.h"
#include "core/job/restart.h"
#include "core/job/torn.h"
#include "core/verdict/verdict.h"

/* A node is blamed only where the verdict is confident, and names no rank elsewhere. */
static void blame_node(Leader *leader, const Incident *incident) {
    if (incident->culprits.count == 0 || incident->confidence == CONFIDENCE_UNSURE)
        return;
    int lowest = INT32_MAX;
    int highest = -1;
    FOR_EACH (culprit, incident->culprits) {
        lowest = MIN(lowest, culprit->rank);
        highest = MAX(highest, culprit->rank);
    }
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        if (node->in_attempt && node_holds(node, lowest) && node_holds(node, highest))
            node_blame(node, incident->cause);
    }
}

static void fail_attempt(Leader *leader, Incident *verdict, bool is_crash) {
    int exit_code =
        is_crash && leader->fall.exit_code ? leader->fall.exit_code : MAX(verdict->exit_code.value, 1);
    bool restart = restart_is_allowed(leader->restart_policy, &leader->record, exit_code, leader->warning);
    if (trial_absorb_failure(leader, verdict, exit_code, !restart))
        return;
    AUTO_MODEL Incident *incident = model_copy(verdict);
    SET_KNOWN(incident->exit_code, exit_code);
    torn_explain(incident, &leader->record.incidents);
    if (restart && torn_blocks_restart(incident, &leader->record.incidents)) {
        leader_note(leader, "not starting again, since two attempts have failed on the same torn checkpoint");
        restart = false;
    }
    repeats_count(leader, incident);
    restart = restart && !repeats_end_job(leader, incident);
    verdict_note_action(incident, restart ? WAS_RESTARTED : WAS_STOPPED);
    blame_node(leader, incident);
    record_add_incident(&leader->record, incident);
    leader->ending.has_incident = true;
    /* After a warning, ranks exit on purpose, and the slower ones are still saving their work. */
    attempt_stop(leader, leader->warning && is_crash ? WAY_WAIT : WAY_KILL, restart ? JOB_NONE : JOB_FAILED,
                 exit_code);
    leader_notify(leader, incident);
}

static bool judge_remnant(Leader *leader, const Incident *incident) {
    VigilDecision decision = vigil_judge(&leader->vigil, &leader->pace, leader->now, incident);
    if (decision == VIGIL_ANNOUNCE)
        leader_note(
            leader,
            "%s, and a process lives on after its script; waiting while that is at work, for %s at most",
            leader->roster.unproven ? "a rank has failed" : incident->summary,
            duration_format(VIGIL_LIMIT).text);
    return decision == VIGIL_OVER;
}

static void judge_stall(Leader *leader, Incident *incident) {
    Pace *pace = &leader->pace;
    bool is_first = !pace->noticed;
    if (!pace_judge_stall(pace, leader->now, incident_place(incident)) || incident->debugger)
        return;
    if (is_first && !pace->stepped && leader->config->hang_timeout && !leader->config->startup_timeout)
        leader_note(leader, "no step has been seen yet, and --hang-timeout counts from the first; "
                            "--startup-timeout limits the time before it");
    leader_report_only(leader, incident);
}

static bool is_still_overdue(const Leader *leader) {
    for (size_t i = 0; i < leader->roster.count; i++)
        if (leader->roster.nodes[i]->in_attempt && leader->roster.nodes[i]->overdue)
            return true;
    return false;
}

/* Whether the verdict ends the attempt. The answers and the pulses since carry fresh counters, so a job that
 * moved while it was being looked at is let off. */
static bool judge(Leader *leader, const Inquiry *inquiry, Incident *incident) {
    Pace *pace = &leader->pace;
    bool still_quiet = pace->last_progress <= inquiry->started;
    bool still_limited = still_quiet && pace->renewed <= inquiry->started;
    switch (inquiry->look) {
    case LOOK_NONE:
    case LOOK_QUESTION:
        break;
    case LOOK_STRAGGLER:
    case LOOK_SLOWDOWN:
    case LOOK_MEMORY:
    case LOOK_NONFINITE:
        notices_mark_told(&leader->notices, inquiry->look);
        if (inquiry->look == LOOK_NONFINITE && leader->config->stops_on_nonfinite)
            return true;
        leader_report_only(leader, incident);
        break;
    case LOOK_STALL:
        if (still_quiet)
            judge_stall(leader, incident);
        break;
    case LOOK_PROOF:
        return still_limited &&
               pace_judge_proof(pace, leader->now,
                                incident->proven && !incident->debugger && inquiry->is_complete);
    case LOOK_REMNANT:
        return judge_remnant(leader, incident);
    case LOOK_WATCHDOG:
        watchdog_keep_verdict(leader, incident);
        break;
    case LOOK_HANG:
        if (!incident->debugger || !pace->stepped || leader->config->hang_timeout != DURATION_AUTO)
            return still_limited;
        pace_renew(pace, leader->now);
        break;
    case LOOK_DEADLINE:
        return inquiry->overdue && is_still_overdue(leader);
    case LOOK_FALL:
        launcher_keep_verdict(leader, watchdog_choose_verdict(leader, incident));
        break;
    case LOOK_CRASH:
    case LOOK_NODE_LOST:
        return true;
    }
    return false;
}

/* A look from before a launcher or a watchdog acted shows the cause, and this one only what they did. */
static Incident *choose_crash(const Leader *leader, Incident *crash) {
    return leader->fall.verdict ? leader->fall.verdict : watchdog_choose_verdict(leader, crash);
}

void judge_check(Leader *leader) {
    const Inquiry *inquiry = &leader->inquiry;
    if (!inquiry->verdict || leader->leaving)
        return;
    AUTO_MODEL Answer *answer = MODEL_NEW(Answer);
    Incident *incident = answer->incident = model_copy(inquiry->verdict);
    if (incident->kind == INCIDENT_STALL)
        incident->outlook = outlook_describe(leader, incident->debugger);
    inquiry_answer_all(leader, answer);
    bool is_crash = inquiry->look == LOOK_CRASH || inquiry->look == LOOK_REMNANT;
    if (judge(leader, inquiry, incident))
        fail_attempt(leader, is_crash ? choose_crash(leader, incident) : incident, is_crash);
    inquiry_clear(&leader->inquiry);
}
