#include "node/agent/attempt/stopping.h"

#include <signal.h>
#include <string.h>

#include "base/say.h"
#include "node/agent/attempt/process_names.h"
#include "node/proc/details.h"

/* Only a child's end raises SIGCHLD, so the Python behind a wrapper is polled. */
#define POLL_GAP (25 * MILLISECOND)
/* SIGCHLD will tell of their end. On a crowded machine, polling takes the CPU that they need to get there. */
#define GAP_WHILE_CHILDREN_EXIT (500 * MILLISECOND)
#define QUIET_KILL (2 * SECOND)

static void on_timer(void *context) {
    children_reap(((Stopping *)context)->children);
}

static void check_at(Stopping *stopping, Nanos due) {
    loop_set_timer(stopping->loop, &stopping->timer, due, on_timer, stopping);
}

static void enter(Stopping *stopping, PhaseEvent event) {
    bool is_first = !phase_is_stopping(*stopping->phase);
    if (!phase_move(stopping->phase, event))
        return;
    if (is_first) {
        capture_cancel(stopping->capture);
        stopping->sweep = children_new_sweep(stopping->children);
        FOR_EACH (saver, stopping->saves->savers)
            stopping->ranks += rank_is_running(saver->rank) && !saver->rank->is_launcher;
        FOR_EACH (rank, stopping->saves->ranks->list)
            rank_let_go(rank);
    }
    check_at(stopping, 0);
}

void stopping_kill(Stopping *stopping) {
    enter(stopping, ON_KILL);
    sweep_begin(&stopping->sweep, SIGKILL, 0);
    stopping->next_note = clock_now() + QUIET_KILL;
}

static Nanos patience_of(const Stopping *stopping) {
    return stopping->is_request ? stopping->job->shutdown_timeout : stopping->job->grace;
}

static void begin(Stopping *stopping, int signal, bool is_request, StopReason reason) {
    Phase phase = *stopping->phase;
    enter(stopping, ON_STOP);
    if (*stopping->phase != PHASE_HOLDING)
        return;
    if (phase <= PHASE_LINGERING)
        stopping->saves_deadline = job_clock_now(stopping->clock) + stopping->job->save_timeout;
    if (!phase_is_stopping(phase) || signal != stopping->signal) {
        process_list_release(&stopping->asked);
        FOR_EACH (saver, stopping->saves->savers)
            saver->is_signalled = false;
    }
    if (!is_request || signal != stopping->signal)
        process_list_release(&stopping->heirs);
    stopping->signal = signal;
    stopping->is_request = is_request;
    stopping->hold = (SaveHold){.reason = reason};
    overtime_reset(&stopping->overtime);
    if (!is_request && patience_of(stopping) == 0)
        stopping_kill(stopping);
}

void stopping_end(Stopping *stopping, int signal, bool for_hang) {
    begin(stopping, signal, false, for_hang ? STOPPED_FOR_HANG : STOPPED_FOR_FAILURE);
}

void stopping_ask(Stopping *stopping, int signal) {
    begin(stopping, signal, true, STOPPED_ON_REQUEST);
}

static void end_the_rest(Stopping *stopping) {
    stopping_end(stopping, stopping->job->stop_signal, false);
}

void stopping_linger(Stopping *stopping) {
    enter(stopping, ON_LINGER);
}

void stopping_hurry(Stopping *stopping) {
    if (*stopping->phase == PHASE_LINGERING || (phase_is_stopping(*stopping->phase) && stopping->is_request))
        end_the_rest(stopping);
}

static void wake_if_stopped(const ProcessInfo *process) {
    if (process->state == 'T')
        process_signal(process, SIGCONT);
}

static void ask_rank(Stopping *stopping, Saver *saver) {
    if (!rank_is_running(saver->rank) || saver->is_signalled)
        return;
    saver->is_signalled = true;
    if (saver->rank->is_announced)
        return;
    /* A second copy would enter its handler again, in the middle of its save. */
    bool has_it = stopping->is_request && signals_relay_due(stopping->signals, stopping->signal) == NEVER;
    size_t first = stopping->asked.count;
    /* A signal to the shell's job looks the same as `pkill heeler`, which misses the command. */
    if (has_it && stopping->signals->shares_terminal)
        ranks_signal_one(saver->rank, 0, &stopping->heirs);
    else if (stopping->is_request)
        ranks_ask_one(saver->rank, has_it ? 0 : stopping->signal, &stopping->asked);
    else
        ranks_signal_one(saver->rank, stopping->signal, &stopping->asked);
    for (size_t i = first; i < stopping->asked.count; i++)
        wake_if_stopped(&stopping->asked.items[i]);
}

static void list_heirs(Stopping *stopping) {
    FOR_EACH (rank, stopping->saves->ranks->list) {
        ProcessInfo process = {0};
        pid_t owner = rank->page->owner;
        if (process_read_lineage(owner ? owner : rank->pid, &process) == 0 && process.is_descendant &&
            !process_list_has(&stopping->asked, process.pid) &&
            !process_list_has(&stopping->heirs, process.pid) &&
            processes_catch(&(ProcessList){.items = &process, .count = 1}, stopping->signal))
            process_list_add(&stopping->heirs, &process);
    }
}

static void list_and_count(Stopping *stopping, ProcessList *all) {
    sweep_list(&stopping->sweep, all);
    sweep_count(&stopping->sweep, all);
}

static void signal_the_rest(Stopping *stopping) {
    AUTO(process_list_release) ProcessList all = {0};
    list_and_count(stopping, &all);
    for (size_t i = 0; i < all.count; i++)
        if (!process_list_has(&stopping->asked, all.items[i].pid))
            process_signal(&all.items[i], stopping->signal);
    for (size_t i = 0; i < all.count; i++)
        wake_if_stopped(&all.items[i]);
    enter(stopping, ON_ALL_SIGNALLED);
}

static bool may_wait_for_saves(Stopping *stopping) {
    return patience_of(stopping) > 0 && job_clock_now(stopping->clock) < stopping->saves_deadline;
}

static void check_holding(Stopping *stopping) {
    check_at(stopping, clock_now() + POLL_GAP);
    Nanos due = stopping->is_request ? signals_relay_due(stopping->signals, stopping->signal) : 0;
    if (due != NEVER && clock_now() < due)
        return;
    AUTO(process_list_release) ProcessList all = {0};
    if (!stopping->sweep.most_seen)
        list_and_count(stopping, &all);
    bool sends = stopping->signal && due != NEVER;
    if (sends && stopping->is_request && !stopping->has_held_for_copy && keep_holds_stop(stopping->keep))
        return;
    stopping->has_held_for_copy = true;
    bool is_held = sends && may_wait_for_saves(stopping) && saves_hold(stopping->saves, &stopping->hold);
    /* A launcher passes the signal to all its ranks, so it waits for the last of them. */
    FOR_EACH (saver, stopping->saves->savers)
        if (!is_held || (!saver->is_held && !stopping->saves->ranks->has_roll))
            ask_rank(stopping, saver);
    if (is_held)
        return;
    if (stopping->hold.announced && !may_wait_for_saves(stopping))
        say("not waiting any longer: --save-timeout has run out");
    stopping->hold = (SaveHold){.reason = stopping->hold.reason};
    stopping->deadline = job_clock_now(stopping->clock) + patience_of(stopping);
    if (stopping->is_request && stopping->job->watches)
        list_heirs(stopping);
    /* A handler that saves may need the rank's children: a data loader raises when its worker dies. */
    if (stopping->is_request || processes_catch(&stopping->asked, stopping->signal))
        enter(stopping, ON_RANKS_SIGNALLED);
    else
        signal_the_rest(stopping);
    saves_open_gates(stopping->saves);
}

/* Whether the time after the signal is up, and nothing is being saved. */
static bool is_time_to_kill(Stopping *stopping) {
    bool is_late = job_clock_now(stopping->clock) >= stopping->deadline;
    if (!may_wait_for_saves(stopping))
        return is_late;
    overtime_follow(&stopping->overtime, &stopping->asked, stopping->signal);
    if (!is_late || saves_hold(stopping->saves, &stopping->hold))
        return false;
    if (!overtime_is_earned(&stopping->overtime))
        return true;
    if (!stopping->hold.announced)
        overtime_announce(&stopping->overtime);
    return false;
}

static void kill_for_time(Stopping *stopping) {
    bool was_saving =
        (stopping->hold.announced || stopping->overtime.announced) && !may_wait_for_saves(stopping);
    if (was_saving)
        say("killing the job: --save-timeout has run out");
    else if (stopping->is_request)
        say_with_names("killing", &stopping->asked, ": --shutdown-timeout has run out");
    stopping_kill(stopping);
}

/* The ranks may just as well be waiting for their children to end. */
static bool children_are_due(Stopping *stopping) {
    return !stopping->is_request &&
           job_clock_now(stopping->clock) >= stopping->deadline - patience_of(stopping) / 2 &&
           !overtime_is_earned(&stopping->overtime) && !saves_are_open(stopping->saves);
}

/* A command that died of the signal has passed on nothing, but its whole group may have had it. */
static bool heirs_were_missed(const Stopping *stopping) {
    const Signals *signals = stopping->signals;
    const RankExit *exit = stopping->saves->ranks->list.items[0]->exit;
    bool was_for_all = (signals->shares_terminal && signals->arrivals[stopping->signal].direct) ||
                       signals_relay_due(signals, stopping->signal) == NEVER;
    return stopping->asked.count == 0 && exit && exit->signal.known && !was_for_all;
}

static void check_heirs(Stopping *stopping) {
    if (!heirs_were_missed(stopping) && !is_time_to_kill(stopping))
        return;
    FOR_EACH (heir, stopping->heirs)
        if (process_signal(&heir, stopping->signal) == 0)
            process_list_add(&stopping->asked, &heir);
    process_list_release(&stopping->heirs);
    stopping->deadline = MAX(stopping->deadline, job_clock_now(stopping->clock) + stopping->job->grace);
}

/* A zombie's other threads may be at work. */
static bool are_exiting_children(const ProcessList *processes) {
    FOR_EACH (process, *processes) {
        ProcessInfo now = {0};
        if (process_read(process.pid, &now) < 0 || !now.exiting || now.state == 'Z' || now.parent != getpid())
            return false;
    }
    return processes->count > 0;
}

static void check_asking(Stopping *stopping) {
    bool can_rest = stopping->heirs.count == 0 && are_exiting_children(&stopping->asked);
    check_at(stopping, clock_now() + (can_rest ? GAP_WHILE_CHILDREN_EXIT : POLL_GAP));
    LIST_DROP_IF(stopping->asked, process, !process_is_running(&process));
    LIST_DROP_IF(stopping->heirs, process, !process_is_running(&process));
    if (stopping->heirs.count > 0)
        check_heirs(stopping);
    else if (stopping->asked.count == 0)
        end_the_rest(stopping);
    else if (children_are_due(stopping))
        signal_the_rest(stopping);
    else if (is_time_to_kill(stopping))
        kill_for_time(stopping);
}

static SurvivorList list_survivors(const Stopping *stopping) {
    AUTO(process_list_release) ProcessList left = {0};
    int result = sweep_list(&stopping->sweep, &left);
    say_with_names("SIGKILL could not end", &left, "");
    /* What cannot even be listed still forbids a restart. */
    if (result < 0 && left.count == 0) {
        say("cannot list the job's processes, and some may be left: %s", strerror(-result));
        process_list_add(&left, &(ProcessInfo){.name = "?", .state = '?'});
    }
    return describe_processes(&left, stopping->job->host);
}

void stopping_finish(Stopping *stopping, bool left_survivors, Stopped *stopped) {
    stopped->ranks = stopping->ranks;
    stopped->others = MAX((int)stopping->sweep.most_seen - stopping->ranks, 0);
    if (left_survivors)
        stopped->survivors = list_survivors(stopping);
    stopped->left_running = describe_processes(&stopping->leftovers.ended, stopping->job->host);
    stopped->cut_short = stopping->leftovers.cut_short;
    leftovers_release(&stopping->leftovers);
    overtime_reset(&stopping->overtime);
    process_list_release(&stopping->asked);
    process_list_release(&stopping->heirs);
    loop_cancel_timer(stopping->loop, &stopping->timer);
}

static void check_lingering(Stopping *stopping) {
    check_at(stopping, clock_now() + 4 * POLL_GAP);
    if (!leftovers_wait(&stopping->leftovers))
        end_the_rest(stopping);
}

static void check_sweeping(Stopping *stopping) {
    check_at(stopping, clock_now() + POLL_GAP);
    if (is_time_to_kill(stopping))
        kill_for_time(stopping);
}

static SweepState check_killing(Stopping *stopping) {
    SweepState state = sweep_step(&stopping->sweep);
    if (state != SWEEP_WAITING)
        return state;
    if (clock_now() >= stopping->next_note) {
        AUTO(process_list_release) ProcessList left = {0};
        sweep_list(&stopping->sweep, &left);
        say_with_names("waiting for SIGKILL to end", &left, "");
        stopping->next_note = NEVER;
    }
    check_at(stopping, stopping->sweep.next_round);
    return SWEEP_WAITING;
}

SweepState stopping_check(Stopping *stopping) {
    static void (*const CHECKS[PHASES])(Stopping *) = {
        [PHASE_LINGERING] = check_lingering,
        [PHASE_HOLDING] = check_holding,
        [PHASE_ASKING] = check_asking,
        [PHASE_SWEEPING] = check_sweeping,
    };
    if (!phase_is_stopping(*stopping->phase))
        return SWEEP_WAITING;
    if (sweep_finds_nothing(&stopping->sweep))
        return SWEEP_DONE;
    if (*stopping->phase == PHASE_KILLING)
        return check_killing(stopping);
    CHECKS[*stopping->phase](stopping);
    return SWEEP_WAITING;
}
