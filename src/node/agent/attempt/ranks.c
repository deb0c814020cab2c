#include "node/agent/attempt/ranks.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/signal_name.h"
#include "base/text.h"
#include "node/proc/details.h"
#include "node/proc/ending.h"

Rank *ranks_add(Ranks *ranks, int number, int world_size, Error *error) {
    Rank *rank = xmalloc(sizeof *rank);
    *rank = (Rank){.rank = number, .world_size = world_size, .local_rank = (int)ranks->list.count};
    int result = pulse_page_create(number, ranks->order->attempt, &rank->page, &rank->page_fd);
    if (result < 0) {
        error_set(error, result, "cannot make the shared page of rank %d: %m", number);
        free(rank);
        return NULL;
    }
    rank->page->place.world_size = world_size;
    LIST_ADD(ranks->list, rank);
    return rank;
}

void rank_forget_process(Rank *rank, Loop *loop) {
    if (!rank->departure.callback)
        return;
    loop_unwatch(loop, &rank->departure);
    close(rank->departure.fd);
}

static void rank_free(Rank *rank, Loop *loop) {
    rank_let_go(rank);
    rank_forget_process(rank, loop);
    notify_socket_close(&rank->notify, loop);
    pulse_page_unmap(rank->page);
    fd_close(&rank->page_fd);
    model_unref(rank->exit);
    free(rank);
}

void ranks_remove(Ranks *ranks, Rank *rank, Loop *loop) {
    LIST_DROP_IF(ranks->list, listed, listed == rank);
    rank_free(rank, loop);
}

char *rank_page_path(const Rank *rank) {
    return xformat("/proc/%d/fd/%d", getpid(), rank->page_fd);
}

void rank_dismiss(Rank *rank) {
    rank->page->place.dismissed = rank->is_launcher = true;
}

void ranks_recount(Ranks *ranks) {
    Rank *worker = ranks->list.items[0];
    ranks->has_roll = true;
    worker->is_launcher = false;
    FOR_EACH (rank, ranks->list)
        worker->is_launcher |= rank->is_announced && !rank->is_launcher;
    worker->page->place.dismissed = worker->is_launcher;
}

Roll *ranks_roll(const Ranks *ranks) {
    if (!ranks->has_roll)
        return NULL;
    Roll *roll = MODEL_NEW(Roll);
    roll->round = ranks->round;
    FOR_EACH (rank, ranks->list) {
        if (rank->is_launcher)
            continue;
        numbers_add(&roll->ranks, rank->rank);
        roll->world_size = rank->world_size;
    }
    numbers_sort(&roll->ranks);
    return roll;
}

static bool has_raised(const Rank *rank) {
    return rank->page->owner == rank->pid && rank->page->evidence.failure_counts[FAILURE_EXCEPTION] > 0;
}

bool ranks_are_outlived(const Ranks *ranks) {
    FOR_EACH (rank, ranks->list)
        if (!rank->is_launcher && !rank_has_succeeded(rank))
            return false;
    return ranks->has_roll && (rank_is_running(ranks->list.items[0]) || has_raised(ranks->list.items[0]));
}

static bool is_done_with(const Rank *rank) {
    return rank->is_announced && rank->exit &&
           (rank_has_succeeded(rank) || !process_is_running(&rank->parent) ||
            (!rank->exit->code.known &&
             (!rank->exit->signal.known || signal_is_request(rank->exit->signal.value))));
}

bool ranks_are_done_with(const Ranks *ranks) {
    FOR_EACH (rank, ranks->list)
        if (!rank->is_launcher && !is_done_with(rank))
            return false;
    return ranks->has_roll && rank_is_running(ranks->list.items[0]);
}

bool ranks_have_running_worker(const Ranks *ranks) {
    FOR_EACH (rank, ranks->list)
        if (!rank->is_announced && rank_is_running(rank))
            return true;
    return false;
}

void ranks_release(Ranks *ranks, Loop *loop) {
    FOR_EACH (rank, ranks->list)
        rank_free(rank, loop);
    free(ranks->list.items);
    free(ranks->dying.items);
    model_unref(ranks->order);
}

Rank *ranks_with_pid(const Ranks *ranks, pid_t pid) {
    FOR_EACH (rank, ranks->list)
        if (rank->pid == pid && !rank->exit)
            return rank;
    return NULL;
}

void rank_note_ended(Rank *rank, int status) {
    rank->exit = MODEL_NEW(RankExit);
    if (status != STATUS_UNKNOWN && WIFSIGNALED(status))
        SET_KNOWN(rank->exit->signal, WTERMSIG(status));
    else if (status != STATUS_UNKNOWN)
        SET_KNOWN(rank->exit->code, WEXITSTATUS(status));
    SET_KNOWN(rank->exit->time, clock_now());
}

static char *program_of(pid_t pid) {
    char link[64];
    char target[4096] = "";
    (void)snprintf(link, sizeof link, "/proc/%d/exe", pid);
    return xstrdup(readlink(link, target, sizeof target - 1) > 0 ? path_base_name(target) : "");
}

bool rank_process_is_python(const Rank *rank, pid_t pid) {
    AUTO_FREE char *program = program_of(pid);
    return pid == rank->page->owner || text_starts_with(program, "python");
}

void ranks_note_resumed(Ranks *ranks, Nanos at) {
    if (at)
        FOR_EACH (rank, ranks->list)
            rank->page->resumed_at = at;
}

void rank_let_go(Rank *rank) {
    PulseExchange *farewell = &rank->page->place.farewell;
    if (rank->is_announced && rank->exit)
        exchange_answer(farewell, farewell->asked);
}

void ranks_unleash(Ranks *ranks) {
    FOR_EACH (rank, ranks->list) {
        rank->page->watchdogs.looks_done = rank->page->watchdogs.looks_asked;
        rank_let_go(rank);
    }
}

/* A shell catches SIGINT only to wait for its child. */
static bool may_pass_on(ProcessInfo process, int signal) {
    AUTO_FREE char *program = program_of(process.pid);
    return processes_catch(&(ProcessList){.items = &process, .count = 1}, signal) &&
           !(signal == SIGINT && text_ends_with(program, "sh"));
}

static void signal_through_wrappers(const Rank *rank, int signal, bool trusts, ProcessList *signalled) {
    AUTO(process_list_release) ProcessList tree = {0};
    AUTO(process_list_release) ProcessList wrappers = {0};
    AUTO(process_list_release) ProcessList trusted = {0};
    process_list_tree(rank->pid, &tree);
    for (size_t i = 0; i < tree.count; i++) {
        const ProcessInfo *process = &tree.items[i];
        if (process_list_has(&trusted, process->parent)) {
            process_list_add(&trusted, process);
            continue;
        }
        bool behind_wrapper = process_list_has(&wrappers, process->parent) && process->session == rank->pid;
        /* A launcher that is no Python, such as mpirun, is no wrapper either. */
        if (i > 0 && (!behind_wrapper || rank->is_launcher) && process->pid != rank->page->owner)
            continue;
        if (!rank_process_is_python(rank, process->pid))
            process_list_add(&wrappers, process);
        if (trusts && may_pass_on(*process, signal))
            process_list_add(&trusted, process);
        if (process_signal(process, signal) == 0 && signalled)
            process_list_add(signalled, process);
    }
}

void ranks_signal_one(const Rank *rank, int signal, ProcessList *signalled) {
    signal_through_wrappers(rank, signal, false, signalled);
}

void ranks_ask_one(const Rank *rank, int signal, ProcessList *signalled) {
    signal_through_wrappers(rank, signal, rank->is_command, signalled);
}

void ranks_signal(const Ranks *ranks, int signal) {
    FOR_EACH (rank, ranks->list)
        if (rank_is_running(rank) && !rank->is_announced)
            signal_through_wrappers(rank, signal, rank->is_command && signal != SIGWINCH, NULL);
}
