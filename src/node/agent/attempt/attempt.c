#include "node/agent/attempt/attempt.h"

#include <signal.h>

#include "base/exit_code.h"
#include "base/signal_name.h"
#include "node/agent/secrets.h"
#include "node/probe/probe.h"
#include "node/proc/ending.h"
#include "page/read/saves.h"
#include "page/read/sections.h"

#define OOM_READING_GAP (5 * SECOND)

static const AnnouncedCallbacks ANNOUNCED_CALLBACKS;
static void on_killed(void *context, Rank *rank);

void attempt_init(Attempt *attempt, AttemptHost host) {
    Phase *phase = &attempt->phase;
    Ranks *ranks = &attempt->ranks;
    ProbeRun run = {.loop = host.loop, .helpers = host.helpers, .children = host.children};
    *attempt = (Attempt){
        .host = host,
        .phase = PHASE_EMPTY,
        .announced = {.loop = host.loop,
                      .phase = phase,
                      .ranks = ranks,
                      .callbacks = &ANNOUNCED_CALLBACKS,
                      .context = attempt},
        .tripwires = {.loop = host.loop, .ranks = ranks, .killed = on_killed, .context = attempt},
        .progress = {.ranks = ranks, .secrets = host.secrets, .outer_page = host.outer_page},
        .remnants = {.output = host.output},
        .saves = {.job = host.job,
                  .clock = host.clock,
                  .output = host.output,
                  .secrets = host.secrets,
                  .ranks = ranks},
        .injector = {.loop = host.loop,
                     .clock = host.clock,
                     .signals = host.signals,
                     .phase = phase,
                     .ranks = ranks,
                     .callbacks = &host.callbacks->injector,
                     .context = host.context},
        .capture = {.loop = host.loop,
                    .host = host.job->host,
                    .output = host.output,
                    .secrets = host.secrets,
                    .run = run,
                    .children = host.children,
                    .phase = phase,
                    .ranks = ranks,
                    .callbacks = &host.callbacks->capture,
                    .context = host.context},
        .sampling = {.host = host.job->host,
                     .secrets = host.secrets,
                     .ranks = ranks,
                     .run = run,
                     .recorded = host.callbacks->recorded,
                     .context = host.context},
        .warning = {.loop = host.loop,
                    .signals = host.signals,
                    .phase = phase,
                    .ranks = ranks,
                    .saves = &attempt->saves,
                    .keep = host.keep},
        .stopping = {.loop = host.loop,
                     .job = host.job,
                     .clock = host.clock,
                     .signals = host.signals,
                     .children = host.children,
                     .phase = phase,
                     .saves = &attempt->saves,
                     .keep = host.keep,
                     .capture = &attempt->capture},
    };
    attempt->stopping.overtime = (Overtime){.job = host.job,
                                            .clock = host.clock,
                                            .signals = host.signals,
                                            .output = host.output,
                                            .secrets = host.secrets,
                                            .children = host.children,
                                            .ranks = ranks};
    attempt->stopping.leftovers = (Leftovers){.job = host.job,
                                              .clock = host.clock,
                                              .signals = host.signals,
                                              .output = host.output,
                                              .children = host.children,
                                              .ranks = ranks};
}

void attempt_begin(Attempt *attempt, const StartOrder *order, const char *master_address) {
    if (!phase_move(&attempt->phase, ON_START))
        return;
    int64_t oom_count = probe_oom_kills();
    attempt->oom = (OomCounts){oom_count, oom_count, clock_now()};
    attempt->master_address = xstrdup(master_address);
    attempt->ranks = (Ranks){.order = model_ref(order), .started_at = clock_now()};
    output_begin_attempt(attempt->host.output, order->attempt, attempt->host.job->workers);
    keep_begin(attempt->host.keep, order);
    launcher_prepare(attempt->host.launcher, order);
    attempt_try_launch(attempt);
}

/* Puts a rank in the table, and has every part follow it. Its process comes afterwards. */
static Rank *enter_rank(Attempt *attempt, int number, int world_size, Error *error) {
    Rank *rank = ranks_add(&attempt->ranks, number, world_size, error);
    if (!rank)
        return NULL;
    progress_add_rank(&attempt->progress, rank);
    leaks_add_rank(&attempt->leaks, rank);
    remnants_add_rank(&attempt->remnants, rank);
    saves_add_rank(&attempt->saves, rank);
    keep_add_rank(attempt->host.keep, rank);
    injector_arm(&attempt->injector, rank);
    return rank;
}

void attempt_try_launch(Attempt *attempt) {
    const AttemptHost *host = &attempt->host;
    if (attempt->phase != PHASE_STARTING || host->clock->suspended || !launcher_is_ready(host->launcher))
        return;
    phase_move(&attempt->phase, ON_LAUNCH);
    const StartOrder *order = attempt->ranks.order;
    for (int i = 0; i < host->job->workers; i++) {
        Error error;
        Rank *rank = enter_rank(attempt, order->first_rank + i, order->world_size, &error);
        if (rank)
            rank->is_command = host->job->watches;
        /* A node's only worker may turn out to be a launcher. */
        if (rank && host->job->workers == 1 && !host->caller->pid && rank->page_fd >= 0)
            announced_open(&attempt->announced);
        int exit_code = rank ? launcher_start(host->launcher, rank, order, attempt->master_address, &error)
                             : EXIT_SUPERVISOR;
        if (exit_code) {
            host->callbacks->start_failed(host->context, exit_code, error.text);
            return;
        }
    }
    tripwires_begin(&attempt->tripwires);
    launcher_note_started(host->launcher, &attempt->ranks);
    capture_open(&attempt->capture);
}

static void note_ended(Attempt *attempt, Rank *rank, int status) {
    rank_note_ended(rank, status);
    /* The kernel may have chosen one of its children, such as a loader's worker. */
    if (!rank_has_succeeded(rank) && !phase_is_stopping(attempt->phase) && attempt->oom.older >= 0)
        rank->oom_kills = probe_oom_kills() - attempt->oom.older;
    injector_check(&attempt->injector);
    keep_look(attempt->host.keep);
}

static void note_worker_ended(Attempt *attempt, Rank *rank, int status) {
    const AttemptHost *host = &attempt->host;
    note_ended(attempt, rank, status);
    bool badly = caller_minds_ending(host->caller, status);
    if (!phase_is_stopping(attempt->phase))
        launcher_warn_if_unseeded(host->launcher, rank, attempt->ranks.started_at);
    if (badly && !phase_is_stopping(attempt->phase) && !attempt->progress.stepped)
        host->callbacks->failed_before_steps(host->context);
    host->callbacks->rank_ended(host->context, rank, badly);
}

/* The evidence is taken while the kernel clears up. The attempt still lasts until the rank has been reaped.
 */
static void on_killed(void *context, Rank *rank) {
    Attempt *attempt = context;
    /* A save counts as torn only once its writer has gone. */
    bool was_saving = saves_view(rank->page).open || saves_may_go_on(rank->page);
    if (attempt->phase != PHASE_RUNNING || attempt->ranks.has_roll || was_saving)
        return;
    numbers_add(&attempt->ranks.dying, rank->pid);
    numbers_sort(&attempt->ranks.dying);
    note_worker_ended(attempt, rank, SIGKILL);
    attempt_advance(attempt);
}

/* A signal that asks a rank to stop is most likely its launcher's, whose own end will tell. */
static void note_announced_ended(void *context, Rank *rank, int status) {
    Attempt *attempt = context;
    note_ended(attempt, rank, status);
    bool is_failure = !rank_has_succeeded(rank) && !signal_is_request(rank->exit->signal.value);
    if (is_failure && !rank->is_launcher && attempt->phase == PHASE_RUNNING && !attempt->interrupted_by)
        attempt->host.callbacks->rank_fell(attempt->host.context,
                                           status != STATUS_UNKNOWN || rank->page->owner == rank->pid);
    else
        rank_let_go(rank);
}

void attempt_note_reaped(Attempt *attempt, pid_t pid, int status) {
    /* Those that were announced come first, as the worker's end is then a consequence. */
    FOR_EACH (rank, attempt->ranks.list)
        if (rank->is_announced && rank->pid == pid && !rank->exit)
            rank->page->place.ending = ENDING_IS_TOLD | (uint32_t)status;
    Rank *rank = ranks_with_pid(&attempt->ranks, pid);
    if (!rank)
        return;
    announced_check(&attempt->announced);
    if (!rank->is_announced)
        note_worker_ended(attempt, rank, status);
}

static void tally_sections(Attempt *attempt, const Rank *rank) {
    sections_tally_page(&attempt->sections, rank->page);
    secrets_learn_from_page(attempt->host.secrets, rank->page);
}

static Rank *enter_announced(void *context, int number, int world_size) {
    Error ignored;
    return enter_rank(context, number, world_size, &ignored);
}

static void remove_announced(void *context, Rank *rank) {
    Attempt *attempt = context;
    tally_sections(attempt, rank);
    progress_remove_rank(&attempt->progress, rank);
    leaks_remove_rank(&attempt->leaks, rank);
    remnants_remove_rank(&attempt->remnants, rank);
    saves_remove_rank(&attempt->saves, rank);
    keep_remove_rank(attempt->host.keep, rank);
    injector_disarm(&attempt->injector, rank);
    ranks_remove(&attempt->ranks, rank, attempt->host.loop);
}

static void on_arrived(void *context) {
    Attempt *attempt = context;
    FOR_EACH (rank, attempt->ranks.list)
        if (rank->is_launcher)
            injector_disarm(&attempt->injector, rank);
    attempt->host.callbacks->ranks_changed(attempt->host.context);
}

static void on_settled(void *context) {
    capture_check(&((Attempt *)context)->capture);
}

static const AnnouncedCallbacks ANNOUNCED_CALLBACKS = {
    .enter = enter_announced,
    .remove = remove_announced,
    .arrived = on_arrived,
    .ended = note_announced_ended,
    .settled = on_settled,
};

static void finish(Attempt *attempt, bool left_survivors) {
    AttemptHost host = attempt->host;
    /* These stops end with no verdict. */
    bool warns_of_torn = host.signals->told_to_stop || attempt->stopping.leftovers.began;
    AUTO_MODEL Stopped *stopped = MODEL_NEW(Stopped);
    announced_check(&attempt->announced);
    probe_run_cancel(&attempt->sampling.run);
    announced_close(&attempt->announced);
    capture_close(&attempt->capture);
    keep_end(host.keep);
    output_end_attempt(host.output);
    injector_finish(&attempt->injector);
    warning_cancel(&attempt->warning);
    stopping_finish(&attempt->stopping, left_survivors, stopped);
    stopped->standings = progress_standings(&attempt->progress);
    stopped->roll = ranks_roll(&attempt->ranks);
    FOR_EACH (rank, attempt->ranks.list)
        tally_sections(attempt, rank);
    stopped->sections = attempt->sections;
    secrets_redact(host.secrets, &SectionTallyList_type, &stopped->sections);
    stopped->torn = saves_finish(&attempt->saves, warns_of_torn);

    tripwires_release(&attempt->tripwires);
    progress_release(&attempt->progress);
    leaks_release(&attempt->leaks);
    remnants_release(&attempt->remnants);
    ranks_release(&attempt->ranks, host.loop);
    free(attempt->master_address);
    phase_move(&attempt->phase, ON_GONE);
    attempt_init(attempt, host);
    host.callbacks->stopped(host.context, stopped, left_survivors);
}

void attempt_advance(Attempt *attempt) {
    capture_check(&attempt->capture);
    SweepState state = stopping_check(&attempt->stopping);
    if (state != SWEEP_WAITING)
        finish(attempt, state == SWEEP_GAVE_UP);
}

Sample *attempt_sample(Attempt *attempt) {
    const AttemptHost *host = &attempt->host;
    if (attempt->phase == PHASE_EMPTY)
        return NULL;
    job_clock_now(host->clock);
    ranks_note_resumed(&attempt->ranks, host->clock->resumed_at);
    if (clock_now() - attempt->oom.read_at >= OOM_READING_GAP)
        attempt->oom = (OomCounts){attempt->oom.newer, probe_oom_kills(), clock_now()};
    FOR_EACH (rank, attempt->ranks.list)
        if (!rank->exit)
            launcher_warn_if_unseeded(host->launcher, rank, attempt->ranks.started_at);

    tripwires_lay(&attempt->tripwires);
    announced_follow(&attempt->announced);
    if (attempt->capture.stage == CAPTURE_NONE)
        announced_retire(&attempt->announced);

    Sample *sample = MODEL_NEW(Sample);
    progress_sample(&attempt->progress, sample);
    if (attempt->progress.stepped)
        launcher_note_stepping(host->launcher);
    sample->saving = saves_follow(&attempt->saves, attempt->stopping.hold.reason);
    sample->remnant = remnants_sample(&attempt->remnants);
    if (attempt->progress.stepped && attempt->phase == PHASE_RUNNING)
        sample->leak = model_ref(leaks_follow(&attempt->leaks, job_clock_now(host->clock)));
    sample->held = output_held_workers(host->output);
    return sample;
}
