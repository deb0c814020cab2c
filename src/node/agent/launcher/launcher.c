#include "node/agent/launcher/launcher.h"

#include <errno.h>
#include <string.h>

#include "base/exit_code.h"
#include "base/say.h"

#define HOOKS_PATIENCE (30 * SECOND)

void launcher_prepare(Launcher *launcher, const StartOrder *order) {
    /* A caller's function reaches its ranks pickled, where the server could not read it. */
    fork_server_note_attempt(launcher->fork_server,
                             order->restarts < order->max_restarts && !launcher->caller->pid);
    bool ranks_are_forked = launcher->fork_server->pid || launcher->standbys->count;
    if (!ranks_are_forked)
        program_gate_try(launcher->gate, launch_path(launcher->launch));
}

bool launcher_is_ready(Launcher *launcher) {
    return program_gate_is_open(launcher->gate) && fork_server_is_ready(launcher->fork_server) &&
           !output_is_overflowing(launcher->output);
}

static int exit_code_for(int failure, bool exec_failed) {
    bool out_of_resources =
        failure == -ENOMEM || failure == -EAGAIN || failure == -EMFILE || failure == -ENFILE;
    if (!exec_failed || out_of_resources)
        return EXIT_SUPERVISOR;
    return failure == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int spawn_rank(Launcher *launcher, Rank *rank, WorkerCommand *command, const RankStreams *streams,
                      Error *error) {
    ForkServer *server = launcher->fork_server;
    pid_t forked = server->is_late ? 0 : standbys_activate(launcher->standbys, command, streams);
    if (forked > 0) {
        rank->pid = forked;
        return 0;
    }
    if (launcher->caller->standbys.count) {
        error_set(error, forked, "the fork for rank %d was lost before it could start: %m", rank->rank);
        return EXIT_SUPERVISOR;
    }
    lookouts_post(&server->lookouts, &command->environment);
    const Surroundings *surroundings = &launcher->config->launch.surroundings;
    SpawnRequest request = {
        .path = command->path,
        .arguments = command->arguments.items,
        .environment = command->environment.items,
        .streams = {0, streams->stdout_fd, streams->stderr_fd},
        .keep_fds = surroundings->fds.items,
        .keep_count = surroundings->fds.count,
        .ignored_signals = surroundings->ignored_signals,
        .keeps_session = surroundings->shares_terminal,
        .cpus = command->cpus,
        .cpus_size = command->cpus_size,
    };
    SpawnResult spawned;
    int result = spawn_process(&request, &spawned);
    rank->pid = spawned.pid;
    if (result == 0)
        return 0;
    if (spawned.exec_failed && result == -ENOENT && access(command->path, F_OK) == 0)
        error_set(error, result, "cannot run %s: the interpreter that it names is not there", command->path);
    else
        error_set(error, result, "cannot run %s: %m", command->path);
    return exit_code_for(result, spawned.exec_failed);
}

static void go_on_without_page(Launcher *launcher, int reason) {
    if (!launcher->warned_of_pages)
        say("warning: cannot share a page with the ranks (%s), so heeler will see neither their progress nor "
            "their exceptions, and will stop nothing for being slow",
            reason == EFBIG ? "the limit on file size, ulimit -f, is too low" : strerror(reason));
    launcher->warned_of_pages = true;
}

int launcher_start(Launcher *launcher, Rank *rank, const StartOrder *order, const char *master_address,
                   Error *error) {
    RankStreams streams;
    if (output_add_rank(launcher->output, rank->local_rank, rank->rank, &streams, error) < 0)
        return EXIT_SUPERVISOR;
    Placement placement = {
        .rank = rank->rank,
        .local_rank = rank->local_rank,
        .world_size = order->world_size,
        .node_rank = order->node_rank,
        .node_count = order->node_count,
        .restart_count = order->restarts,
        .master_address = master_address,
        .master_port = order->store_port,
        .agent_store = order->agent_store,
        .error_file = streams.error_file,
    };
    AUTO(worker_command_release) WorkerCommand command = {0};
    launch_command(launcher->launch, &placement, &command);
    environment_unset(&command.environment, PULSE_PAGE_VARIABLE);
    AUTO_FREE char *page_path = rank_page_path(rank);
    if (rank->page_fd >= 0)
        environment_set(&command.environment, PULSE_PAGE_VARIABLE, "%s", page_path);
    else
        go_on_without_page(launcher, -rank->page_fd);
    /* Few programs use it, so the job goes on without it. */
    (void)notify_socket_open(&rank->notify, launcher->loop, rank->page,
                             10 * job_pulse_gap(&launcher->config->job), &command.environment);
    PulsePlace *place = &rank->page->place;
    place->claims = claims_read(command.environment.items);
    if (!launcher->config->job.watches)
        place->given = place->claims;
    place->store_port = order->agent_store ? order->store_port : 0;
    int exit_code = spawn_rank(launcher, rank, &command, &streams, error);
    place->pid = rank->pid;
    close(streams.stdout_fd);
    close(streams.stderr_fd);
    return exit_code;
}

void launcher_note_started(Launcher *launcher, const Ranks *ranks) {
    AUTO_NUMBERS Numbers pids = {0};
    FOR_EACH (rank, ranks->list)
        numbers_add(&pids, rank->pid);
    caller_tell(&launcher->caller->pids_fd, &Numbers_type, &pids);
    fork_server_note_launched(launcher->fork_server, ranks->order->restarts < ranks->order->max_restarts);
}

void launcher_note_stepping(Launcher *launcher) {
    fork_server_note_stepping(launcher->fork_server);
}

/* The hooks do the seeding. Until a wrapper or another program has ended, it may yet start a Python that has
 * them. */
void launcher_warn_if_unseeded(Launcher *launcher, const Rank *rank, Nanos started_at) {
    const LaunchConfig *launch = &launcher->config->launch;
    if (!launch->seeded || !launch->hooks || rank->is_announced || launcher->warned_of_seed ||
        rank->page_fd < 0 || rank->page->owner)
        return;
    launcher->warned_of_seed =
        rank->exit ? rank_has_succeeded(rank)
                   : clock_now() - started_at > HOOKS_PATIENCE && rank_process_is_python(rank, rank->pid);
    if (launcher->warned_of_seed)
        say("warning: --seed has seeded nothing in rank %d, which runs without heeler's hooks, as under "
            "python -I, -E or -S. If it reads HEELER_SEED itself, give --no-hooks",
            rank->rank);
}
