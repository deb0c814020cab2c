/* What the nodes of an attempt tell of their ranks. */
#include "base/signal_name.h"
#include "core/job/leader_state.h"

/* Ranks on other nodes wait for the ones that are held up, perhaps inside a section with a limit. */
static void pass_on_hold(Leader *leader) {
    if (leader->now < leader->next_hold_note)
        return;
    leader->next_hold_note = leader->now + job_pulse_gap(leader->config) / 2;
    leader_send_to_attempt(leader, (Message){MESSAGE_HELD, .held = {leader->attempt}});
}

/* A stop must not signal ranks that a save on another node has yet to meet. That node itself knows better. */
static void pass_on_saving(Leader *leader, const Node *node, SaveNeed need) {
    SaveNotice *last = &leader->save_notice;
    Nanos now = leader->now;
    Nanos gap = job_pulse_gap(leader->config);
    if (need == SAVES_NEED_NOBODY || leader->lineup.node_count == 1)
        return;
    if (last->node_rank != node->node_rank && now - last->heard_at < 2 * gap)
        last->several_until = now + 2 * gap;
    last->node_rank = node->node_rank;
    last->heard_at = now;
    last->need = MAX(last->need, need);
    if (now < last->next)
        return;
    SavingMessage saving = {.need = last->need, .node = now < last->several_until ? -1 : node->node_rank};
    leader_send_to_attempt(leader, (Message){MESSAGE_SAVING, .saving = saving});
    last->next = now + gap / 2;
    last->need = SAVES_NEED_NOBODY;
}

static void hear_limits(Leader *leader, Node *node, const Sample *sample) {
    leader->limited += sample->limited - node->limited;
    if (node->limited || sample->limited)
        pace_renew(&leader->pace, leader->now);
    if (sample->held) {
        pace_hold(&leader->pace, leader->now);
        pass_on_hold(leader);
    }
    node->limited = sample->limited;
    node->overdue = sample->overdue;
}

static void hear_progress(Leader *leader, Node *node, const Sample *sample) {
    hear_limits(leader, node, OR_EMPTY(sample));
    if (!sample)
        return;
    launcher_hear_roll(leader, node, sample->roll);
    standings_note(&leader->record.standings, node, &sample->standings, sample->roll, leader->now);
    timeline_note_saving(&leader->record.timeline, sample->saved_for);
    repeats_hear_sample(leader, sample);
    if (sample->progress == node->progress)
        return;
    node->progress = sample->progress;
    Nanos pause =
        pace_progress(&leader->pace, leader->now, (uint64_t)sample->steps, (uint64_t)sample->events);
    timeline_note_progress(&leader->record.timeline, leader->pace.stepped,
                           pace_stall_threshold(&leader->pace));
    if (pause)
        leader_note(leader, "the job has resumed after %s", duration_format(pause).text);
}

static void hear_pulse(Leader *leader, Node *node, const PulseMessage *pulse) {
    const Sample *sample = pulse->sample;
    pass_on_saving(leader, node, pulse->saving);
    if (!sample || leader->phase != PHASE_RUNNING)
        return;
    hear_progress(leader, node, sample);
    trial_hear_sample(leader, node, sample);
    notices_hear_sample(leader, sample);
    MODEL_REPLACE(node->memory, model_ref(sample->memory));
    for (size_t i = 0; i < sample->waiting.count && (sample->roll || i < (size_t)node->workers); i++)
        stragglers_note(&leader->notices.stragglers, (size_t)roll_rank_at(sample->roll, node->first_rank, i),
                        pulse->sent, sample->waiting.items[i]);
    if (sample->watchdog)
        inquiry_begin(leader, LOOK_WATCHDOG);
    if (sample->overdue)
        inquiry_begin(leader, LOOK_DEADLINE);
    if (!launcher_has_ranks_at_work(leader) &&
        vigil_hear(&leader->vigil, &leader->pace, leader->now, sample->remnant))
        inquiry_begin(leader, LOOK_REMNANT);
}

static void hear_captured(Leader *leader, Node *node, const CapturedMessage *captured) {
    pass_on_saving(leader, node, OR_EMPTY(captured->sample)->saving);
    if (leader->phase != PHASE_RUNNING)
        return;
    hear_progress(leader, node, captured->sample);
    inquiry_receive(leader, node, captured);
}

static void hear_stopped(Leader *leader, Node *node, const Stopped *stopped) {
    if (node->stopped)
        return;
    attempt_mark_stopped(leader, node);
    if (stopped->cut_short && leader->ending.sequel.outcome == JOB_SUCCEEDED)
        leader->ending.sequel = (Sequel){JOB_FAILED, EXIT_HANG};
    record_add_stop(&leader->record, stopped);
    standings_note(&leader->record.standings, node, &stopped->standings, stopped->roll, leader->now);
}

/* Nothing is decided while a node leaves: its ranks may need their peers to save a checkpoint, failures that
 * follow are consequences, and the other nodes may be about to get the same signal. */
static void hear_leaving(Leader *leader, Node *node, int signal) {
    if (node->leaving)
        return;
    roster_mark_leaving(&leader->roster, node, signal);
    if (leader->leaving++ == 0)
        leader->stop_signal = node->signal;
    inquiry_excuse(leader, node);
    survey_excuse(leader, node);
}

static void hear_warned(Leader *leader, int signal) {
    if (leader->warning)
        return;
    leader->warning = signal;
    leader_note(leader, "%s announces the time limit: the ranks have it too, and will not be restarted",
                signal_name(leader->warning).text);
}

static void hear_failed(Leader *leader, const FailedMessage *failed) {
    if (leader->warning && failed->of_warning) {
        attempt_stop(leader, WAY_WAIT, JOB_INTERRUPTED, EXIT_SIGNAL_BASE + leader->warning);
        return;
    }
    if (!leader->fall.exit_code)
        leader->fall.exit_code = failed->exit_code;
    /* That look began earlier, and so has the better evidence. */
    if (leader->inquiry.look == LOOK_FALL)
        leader->inquiry.look = LOOK_CRASH;
    /* The verdict waits for the slowest node. No rank is named yet, as the first to fail may be a victim. */
    if (leader->lineup.node_count > 1 && leader->inquiry.look < LOOK_CRASH && !leader->leaving)
        leader_note(leader, "a rank has failed; collecting every node's stacks");
    inquiry_begin(leader, LOOK_CRASH);
}

static void hear_unable(Leader *leader, Node *node, const UnableMessage *unable) {
    if (leader->lineup.node_count > 1)
        leader_note(leader, "node %d (%s): %s", node->node_rank, node->host, unable->reason);
    else
        leader_note(leader, "%s", unable->reason);
    if (!trial_dismiss_unable(leader, node, unable->exit_code))
        attempt_stop(leader, WAY_KILL, JOB_FAILED, unable->exit_code);
}

/* What was said of an earlier attempt is passed over, and so are most things once this one is stopping. */
void attempt_hear(Leader *leader, Node *node, const Message *message) {
    int attempt = leader->launched;
    bool is_running = leader->phase == PHASE_RUNNING;
    switch (message->type) {
    case MESSAGE_LEAVING:
        hear_leaving(leader, node, message->leaving.signal);
        break;
    case MESSAGE_FIRED:
        if (message->fired.attempt == attempt)
            faults_hear_fired(leader, message->fired.fault);
        break;
    case MESSAGE_STOPPED:
        if (message->stopped.attempt == attempt)
            hear_stopped(leader, node, message->stopped.tree);
        break;
    case MESSAGE_PULSE:
        if (message->pulse.attempt == attempt)
            hear_pulse(leader, node, &message->pulse);
        break;
    case MESSAGE_CAPTURED:
        if (message->captured.attempt == attempt)
            hear_captured(leader, node, &message->captured);
        break;
    case MESSAGE_RECORDED:
        survey_receive(leader, node, &message->recorded);
        break;
    case MESSAGE_FAILED:
        if (message->failed.attempt == attempt && is_running)
            hear_failed(leader, &message->failed);
        break;
    case MESSAGE_FELL:
        if (message->fell.attempt == attempt && is_running)
            launcher_hear_fall(leader, message->fell.is_sure);
        break;
    case MESSAGE_WARNED:
        if (message->warned.attempt == attempt && is_running)
            hear_warned(leader, message->warned.signal);
        break;
    case MESSAGE_FINISHED:
        if (message->finished.attempt == attempt && is_running)
            attempt_mark_finished(leader, node);
        break;
    case MESSAGE_UNABLE:
        if (message->unable.attempt == attempt && is_running)
            hear_unable(leader, node, &message->unable);
        break;
    default:
        break;
    }
}
