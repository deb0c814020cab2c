/* Owns the agent's parts, and wires what each one tells to the part that must hear it. */
#include "node/agent/agent.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/duration.h"
#include "base/exit_code.h"
#include "base/file.h"
#include "base/say.h"
#include "base/text.h"
#include "node/agent/attempt/attempt.h"
#include "node/agent/control.h"
#include "node/agent/error_file.h"
#include "node/agent/machines.h"
#include "node/agent/metrics.h"
#include "node/agent/on_incident.h"
#include "node/agent/secrets.h"
#include "node/agent/suspension.h"
#include "node/agent/user_command.h"
#include "node/probe/oom.h"
#include "node/proc/deadman.h"
#include "view/text.h"

/* Until the first step, a finer grain shows the rhythm of a script that has no optimizer. */
#define STARTUP_TICK (100 * MILLISECOND)
#define STARTUP_TICKS_FOR (2 * MINUTE)
#define TICK_LATENESS (200 * MILLISECOND)
#define LIMIT_SEARCH_GAP (15 * SECOND)
#define REPORT_PATIENCE (2 * MINUTE)
#define QUIET_WAIT (5 * SECOND)

/* Each part uses only those above it, and the attempt's table of ranks. All but `attempt` live for the job.
 */
typedef struct {
    const AgentConfig *config;
    Caller *caller;
    Loop *loop;
    Output *output;
    JobClock clock;
    Secrets secrets;
    Signals signals;
    Keep *keep;
    Helpers helpers;
    Standbys standbys;
    ForkServer fork_server;
    ProgramGate program_gate;
    Launcher launcher;
    Children children;
    Suspension suspension;
    Attempt attempt;
    ReportFile report;
    ErrorFile error_file;
    OnIncident on_incident;
    AwaitedCommand node_check;
    AwaitedCommand before_restart;
    StatusSource status;
    Control control;
    Metrics metrics;
    Machines *machines;

    Timer tick;
    bool has_memory_limit;
    Nanos next_limit_search;
    bool warned_of_probe;
    bool left_survivors;
    int commands_code; /* of a watched command that ended by itself once heeler was told to stop, or -1 */
    int exit_code;     /* -1 until the job has ended */
} Agent;

/* In a large job the other nodes would not pass it on. */
static bool wants_fine_grain(const Agent *agent, const Sample *sample) {
    const Ranks *ranks = &agent->attempt.ranks;
    return sample && !sample->steps && clock_now() - ranks->started_at < STARTUP_TICKS_FOR &&
           (ranks->order->node_rank == 0 || !job_calm_gap(&agent->config->job));
}

/* Running out may kill this process too, and then only the other nodes can tell of it. Looking for a limit
 * reads files of each cgroup above this one, so where there is none it is seldom done. */
static MemoryGauge *gauge_memory(Agent *agent) {
    if (!agent->has_memory_limit && clock_now() < agent->next_limit_search)
        return NULL;
    MemoryGauge *gauge = oom_gauge_under("");
    agent->has_memory_limit |= gauge != NULL;
    agent->next_limit_search = clock_now() + LIMIT_SEARCH_GAP;
    return gauge;
}

static void on_tick(void *context) {
    Agent *agent = context;
    Nanos gap = job_pulse_gap(&agent->config->job);
    job_clock_now(&agent->clock);
    AUTO_MODEL Sample *sample = attempt_sample(&agent->attempt);
    if (wants_fine_grain(agent, sample))
        gap = MIN(gap, STARTUP_TICK);
    loop_set_timer(agent->loop, &agent->tick, clock_now() + gap, on_tick, agent);
    if (agent->clock.suspended || agent->exit_code >= 0)
        return;

    if (sample && !agent->config->cluster.alone)
        sample->memory = gauge_memory(agent);
    machines_tell_sample(agent->machines, sample);
    keep_look(agent->keep);
    deadman_check(agent->attempt.ranks.started_at + (int64_t)agent->attempt.ranks.list.count);
    attempt_try_launch(&agent->attempt); /* a start that waited for the output to be taken */
    machines_tell_time(agent->machines);
}

static void tick_soon(Agent *agent) {
    loop_set_timer(agent->loop, &agent->tick, 0, on_tick, agent);
}

static Attempt *attempt_of(void *context) {
    return &((Agent *)context)->attempt;
}

static Machines *machines_of(void *context) {
    return ((Agent *)context)->machines;
}

/* What the machines order. */

static void do_start(void *context, const StartOrder *order, const char *master_address) {
    attempt_begin(attempt_of(context), order, master_address);
}

static void do_capture(void *context, const CaptureOrder *order, size_t room) {
    capture_begin(&attempt_of(context)->capture, order, room);
}

static void do_record(void *context, const RecordOrder *order, size_t room) {
    sampling_obey(&attempt_of(context)->sampling, order, room);
}

static void do_check(void *context) {
    awaited_command_run(&((Agent *)context)->node_check, NULL);
}

static void do_prepare(void *context, const Incident *incident) {
    Agent *agent = context;
    AUTO_MODEL Incident *told = on_incident_input(&agent->on_incident, incident);
    awaited_command_run(&agent->before_restart, told);
}

static void do_leave(void *context, bool at_once) {
    signals_stop_on_request(&((Agent *)context)->signals, at_once);
}

static void do_end(void *context, int signal, bool for_hang) {
    stopping_end(&attempt_of(context)->stopping, signal, for_hang);
}

static void do_kill(void *context) {
    stopping_kill(&attempt_of(context)->stopping);
}

static void do_ask_to_stop(void *context, int signal) {
    stopping_ask(&attempt_of(context)->stopping, signal);
}

static void do_linger(void *context) {
    stopping_linger(&attempt_of(context)->stopping);
}

static void do_warn(void *context, int signal) {
    warning_pass_on(&attempt_of(context)->warning, signal);
}

static void do_renew_limits(void *context) {
    Agent *agent = context;
    agent->clock.resumed_at = clock_now();
    ranks_note_resumed(&agent->attempt.ranks, agent->clock.resumed_at);
}

static void do_heed_saves(void *context, SaveNeed need) {
    saves_note_elsewhere(&attempt_of(context)->saves, need);
}

static void do_unleash(void *context) {
    ranks_unleash(&attempt_of(context)->ranks);
}

static void do_keep(void *context, const KeepDirective *directive, const char *leader_host,
                    const char *own_host) {
    keep_obey(((Agent *)context)->keep, directive, leader_host, own_host);
}

static void do_show(void *context, const Incident *incident) {
    TextStyle style = {
        .colour = terminal_wants_colour(STDERR_FILENO),
        .brief = incident->action == WAS_REPORTED,
        .report_path = report_file_path(&((Agent *)context)->report, incident),
    };
    AUTO_BUFFER Buffer text = {0};
    incident_to_text(&text, incident, &style);
    say_block(buffer_text(&text));
}

static void do_notify(void *context, const Incident *incident) {
    on_incident_run(&((Agent *)context)->on_incident, incident);
}

static void do_write_report(void *context, const Report *report) {
    Agent *agent = context;
    AUTO_MODEL Report *own = model_copy(report);
    /* The leader does not tell its own to a node that has proved no secret. */
    if (own->command.count == 0)
        value_assign(&TextList_type, &own->command, &agent->config->job.command);
    if (report->outcome == JOB_INTERRUPTED && agent->commands_code >= 0)
        SET_KNOWN(own->exit_code, agent->commands_code);
    report_file_write(&agent->report, own);
}

static void do_answer(void *context, int question, const Answer *answer) {
    control_answer(&((Agent *)context)->control, question, answer);
}

static void do_exit(void *context, int code) {
    Agent *agent = context;
    agent->exit_code = agent->commands_code >= 0 ? agent->commands_code : code;
    agent->signals.job_is_over = true;
}

static const MachinesCallbacks MACHINES_CALLBACKS = {
    .start = do_start,
    .capture = do_capture,
    .record = do_record,
    .check = do_check,
    .prepare = do_prepare,
    .leave = do_leave,
    .end = do_end,
    .kill_now = do_kill,
    .ask_to_stop = do_ask_to_stop,
    .linger = do_linger,
    .warn = do_warn,
    .renew_limits = do_renew_limits,
    .heed_saves = do_heed_saves,
    .unleash = do_unleash,
    .keep = do_keep,
    .show = do_show,
    .notify = do_notify,
    .write_report = do_write_report,
    .answer = do_answer,
    .exit = do_exit,
};

/* What the attempt tells. */

static void on_start_failed(void *context, int exit_code, const char *reason) {
    machines_tell_start_failed(machines_of(context), exit_code, reason);
}

static void on_failed_before_steps(void *context) {
    machines_check_store(machines_of(context));
}

static void on_rank_ended(void *context, const Rank *worker, bool badly) {
    Agent *agent = context;
    const Attempt *attempt = &agent->attempt;
    int signal = worker->exit->signal.value;
    int code = signal ? EXIT_SIGNAL_BASE + signal : worker->exit->code.value;
    bool was_left_alone = !phase_is_stopping(attempt->phase) ||
                          (attempt->stopping.is_request && attempt->phase != PHASE_KILLING);
    if (badly && attempt->interrupted_by && !agent->signals.told_to_stop)
        signals_stop_quietly(&agent->signals, attempt->interrupted_by);
    if (agent->config->job.watches && agent->signals.told_to_stop && was_left_alone)
        agent->commands_code = code;
    /* The ranks' last steps would otherwise go untold. */
    if (!badly && attempt->phase == PHASE_RUNNING && !ranks_have_running_worker(&attempt->ranks)) {
        AUTO_MODEL Sample *sample = attempt_sample(&agent->attempt);
        sample->is_last = true;
        machines_tell_sample(agent->machines, sample);
    }
    machines_tell_rank_ended(agent->machines, badly, signal, worker->is_launcher ? code : 0);
}

static void on_rank_fell(void *context, bool is_sure) {
    machines_tell_rank_fell(machines_of(context), is_sure);
}

static void on_ranks_changed(void *context) {
    tick_soon(context);
}

static void on_stopped(void *context, const Stopped *stopped, bool left_survivors) {
    Agent *agent = context;
    agent->left_survivors |= left_survivors;
    machines_tell_stopped(agent->machines, stopped);
    if (agent->signals.told_to_stop)
        tick_soon(agent);
}

static void on_probe_failed(void *context, const char *problem) {
    Agent *agent = context;
    if (!agent->warned_of_probe)
        say("warning: the ranks' stacks could not be read: %s", problem);
    agent->warned_of_probe = true;
}

static void on_captured(void *context, int id, Snapshot *snapshot) {
    Agent *agent = context;
    snapshot->store = machines_describe_store(agent->machines);
    if (snapshot->store)
        secrets_redact(&agent->secrets, &SeenStore_type, snapshot->store);
    AUTO_MODEL Sample *sample = attempt_sample(&agent->attempt);
    machines_tell_captured(agent->machines, id, snapshot, sample);
}

static void on_recorded(void *context, int id, const Recording *recording, const char *problem) {
    machines_tell_recorded(machines_of(context), id, recording, problem);
}

static void on_fired(void *context, const Fired *fired) {
    machines_tell_fired(machines_of(context), fired);
}

static void on_lost(void *context) {
    machines_tell_lost(machines_of(context));
}

static const AttemptCallbacks ATTEMPT_CALLBACKS = {
    .start_failed = on_start_failed,
    .failed_before_steps = on_failed_before_steps,
    .rank_ended = on_rank_ended,
    .rank_fell = on_rank_fell,
    .ranks_changed = on_ranks_changed,
    .stopped = on_stopped,
    .recorded = on_recorded,
    .capture = {.probe_failed = on_probe_failed, .captured = on_captured},
    .injector = {.fired = on_fired, .lost = on_lost},
};

/* What the other parts tell. */

static void on_told_to_stop(void *context, int signal, bool at_once) {
    Agent *agent = context;
    suspension_end(&agent->suspension);
    machines_tell_signal(agent->machines, signal, at_once);
    tick_soon(agent);
}

static bool on_keyboard(void *context, int signal) {
    Attempt *attempt = attempt_of(context);
    bool is_taken = attempt->phase == PHASE_RUNNING && rank_is_running(attempt->ranks.list.items[0]);
    if (is_taken)
        attempt->interrupted_by = signal;
    return is_taken;
}

static void on_guardian_gone(void *context) {
    stopping_hurry(&attempt_of(context)->stopping);
}

static void on_other_signal(void *context, int signal) {
    Agent *agent = context;
    switch (signal) {
    case SIGCHLD:
        children_reap(&agent->children);
        break;
    case SIGTSTP:
        if (!agent->signals.shares_terminal || signals_shell_can_resume())
            suspension_begin(&agent->suspension);
        break;
    case SIGCONT:
        output_refresh_terminals(agent->output);
        suspension_end(&agent->suspension);
        attempt_try_launch(&agent->attempt);
        break;
    case SIGWINCH:
        output_refresh_terminals(agent->output);
        ranks_signal(&agent->attempt.ranks, SIGWINCH);
        break;
    default:
        if (!agent->config->job.watches || job_is_warned_by(&agent->config->job, signal))
            machines_tell_warning(agent->machines, signal);
        else if (agent->attempt.phase != PHASE_EMPTY)
            warning_pass_on(&agent->attempt.warning, signal);
    }
}

static const SignalsCallbacks SIGNALS_CALLBACKS = {
    .keyboard = on_keyboard,
    .stop = on_told_to_stop,
    .guardian_gone = on_guardian_gone,
    .other = on_other_signal,
};

static void on_launcher_moved(void *context) {
    attempt_try_launch(attempt_of(context));
}

static void on_child_ended(void *context, pid_t pid, int status) {
    attempt_note_reaped(attempt_of(context), pid, status);
}

static void on_children_reaped(void *context) {
    attempt_advance(attempt_of(context));
}

static void on_question(void *context, QuestionMessage question) {
    machines_ask(machines_of(context), question);
}

static void on_kept(void *context, const KeepStatus *status) {
    machines_tell_kept(machines_of(context), status);
}

static void on_checked(void *context, const char *problem) {
    machines_tell_checked(machines_of(context), problem);
}

static void on_prepared(void *context, const char *problem) {
    machines_tell_prepared(machines_of(context), problem);
}

static void wire_commands(Agent *agent) {
    const JobConfig *job = &agent->config->job;
    Helpers *helpers = &agent->helpers;
    agent->on_incident =
        (OnIncident){.command = agent->config->on_incident, .helpers = helpers, .report = &agent->report};
    agent->node_check = (AwaitedCommand){.loop = agent->loop,
                                         .helpers = helpers,
                                         .option = "--node-check",
                                         .command = job->node_check,
                                         .limit = job->check_timeout,
                                         .ended = on_checked,
                                         .context = agent};
    agent->before_restart = (AwaitedCommand){.loop = agent->loop,
                                             .helpers = helpers,
                                             .option = "--before-restart",
                                             .command = job->before_restart,
                                             .limit = job->check_timeout,
                                             .ended = on_prepared,
                                             .context = agent};
}

static void wire_processes(Agent *agent, const Launch *launch) {
    const AgentConfig *config = agent->config;
    Loop *loop = agent->loop;
    Ranks *ranks = &agent->attempt.ranks;
    agent->fork_server = (ForkServer){.loop = loop,
                                      .config = config,
                                      .launch = launch,
                                      .signals = &agent->signals,
                                      .helpers = &agent->helpers,
                                      .standbys = &agent->standbys,
                                      .moved = on_launcher_moved,
                                      .context = agent};
    agent->program_gate = (ProgramGate){.loop = loop, .opened = on_launcher_moved, .context = agent};
    agent->launcher = (Launcher){.loop = loop,
                                 .config = config,
                                 .launch = launch,
                                 .caller = agent->caller,
                                 .output = agent->output,
                                 .standbys = &agent->standbys,
                                 .fork_server = &agent->fork_server,
                                 .gate = &agent->program_gate};
    agent->children = (Children){.helpers = &agent->helpers,
                                 .standbys = &agent->standbys,
                                 .fork_server = &agent->fork_server,
                                 .ranks = ranks,
                                 .ended = on_child_ended,
                                 .reaped = on_children_reaped,
                                 .context = agent};
    agent->suspension = (Suspension){.clock = &agent->clock, .children = &agent->children, .ranks = ranks};
    attempt_init(&agent->attempt, (AttemptHost){.loop = loop,
                                                .job = &config->job,
                                                .caller = agent->caller,
                                                .clock = &agent->clock,
                                                .signals = &agent->signals,
                                                .output = agent->output,
                                                .secrets = &agent->secrets,
                                                .keep = agent->keep,
                                                .helpers = &agent->helpers,
                                                .children = &agent->children,
                                                .launcher = &agent->launcher,
                                                .outer_page = pulse_page_attach(),
                                                .callbacks = &ATTEMPT_CALLBACKS,
                                                .context = agent});
}

/* Returns 0 or an exit code. */
static int set_up(Agent *agent, const Launch *launch, pid_t guardian, int lifeline) {
    const AgentConfig *config = agent->config;
    /* In its own session the agent outlives a SIGKILL sent to the guardian's process group. */
    if (!config->launch.surroundings.shares_terminal)
        setsid();
    /* If the whole job is stopped when the guardian is killed, nobody else would wake the agent to end it. */
    prctl(PR_SET_PDEATHSIG, SIGCONT);
    int result = prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? -errno : loop_new(&agent->loop);
    agent->signals = (Signals){.loop = agent->loop,
                               .job = &config->job,
                               .guardian = guardian,
                               .shares_terminal = config->launch.surroundings.shares_terminal,
                               .has_caller = agent->caller->pid != 0,
                               .callbacks = &SIGNALS_CALLBACKS,
                               .context = agent};
    if (result == 0)
        result = signals_open(&agent->signals, lifeline);
    if (result < 0) {
        say("cannot start the agent: %s", strerror(-result));
        return EXIT_SUPERVISOR;
    }
    agent->status = (StatusSource){config, guardian, &agent->report, &agent->attempt.progress, NULL};
    if (!metrics_open(&agent->metrics, agent->loop, &agent->status))
        return EXIT_SUPERVISOR;
    secrets_collect(&agent->secrets, environ, config->launch.arguments.items, config->cluster.token);
    Error error;
    KeepHost keep_host = {agent->loop, &config->job, &config->cluster, &agent->secrets, on_kept, agent};
    if (keep_open(keep_host, &agent->keep, &error) < 0) {
        say("--keep-dir: %s. Nothing was started, and the folder is left as it is", error.text);
        return EXIT_SUPERVISOR;
    }
    result = output_open(agent->loop, &config->output, &agent->output, &error);
    if (result < 0) {
        say("%s", error.text);
        return result == -EMFILE || result == -ENFILE ? EXIT_SUPERVISOR : EXIT_USAGE;
    }
    wire_commands(agent);
    wire_processes(agent, launch);
    agent->clock.longest_gap = 2 * job_pulse_gap(&config->job) + TICK_LATENESS;
    agent->machines =
        machines_open(agent->loop, &agent->clock, &config->job, &config->cluster, &MACHINES_CALLBACKS, agent);
    agent->status.machines = agent->machines;
    report_file_open(&agent->report, agent->loop, config, agent->output, guardian, lifeline);
    control_open(&agent->control, agent->loop, &agent->status, on_question, agent);
    FOR_EACH (standby, agent->caller->standbys)
        standbys_add(&agent->standbys, standby.pid, standby.socket);
    fork_server_start(&agent->fork_server);
    loop_set_timer(agent->loop, &agent->tick, clock_now() + PULSE_GAP_MIN, on_tick, agent);
    return 0;
}

static void run_job(Agent *agent) {
    while (agent->exit_code < 0) {
        Nanos deadline = machines_next_due(agent->machines);
        loop_run_once(agent->loop, deadline);
        if (deadline != NEVER && clock_now() >= deadline)
            machines_tell_time(agent->machines);
    }
}

static void warn_of_unused_deadlines(const StringList *names, const Report *report) {
    FOR_EACH (name, *names) {
        bool is_used = false;
        FOR_EACH (section, report->sections)
            is_used |= text_equal(section->name, name);
        if (!is_used)
            say("warning: '%s' has a deadline, but no section of that name was entered", name);
    }
}

static void wait_for_errands(Agent *agent) {
    Nanos start = clock_now();
    AUTO(command_watch_release) CommandWatch watch = {0};
    for (Nanos note_at = start + QUIET_WAIT;;) {
        bool writing = report_file_is_busy(&agent->report) || error_file_is_busy(&agent->error_file);
        Nanos deadline = writing ? start + REPORT_PATIENCE : 0;
        Nanos command_deadline = on_incident_deadline(&watch, start, ON_INCIDENT_PATIENCE_AT_EXIT);
        if (on_incident_is_busy(&agent->on_incident) && !agent->signals.guardian_gone)
            deadline = MAX(deadline, command_deadline);
        if (agent->signals.out_of_patience)
            deadline = MIN(deadline, start + SECOND);
        if (clock_now() >= deadline)
            break;
        if (clock_now() >= note_at) {
            if (writing)
                say("writes are blocked: waiting up to %s to finish the report",
                    duration_format(REPORT_PATIENCE).text);
            else
                say("waiting for the --on-incident command");
            note_at = NEVER;
        }
        loop_run_once(agent->loop, MIN(MIN(deadline, note_at), clock_now() + ON_INCIDENT_LOOK_GAP));
    }
    if (report_file_is_busy(&agent->report))
        say("warning: gave up waiting for the report to be written");
    if (on_incident_is_busy(&agent->on_incident))
        say("warning: ending the --on-incident command, since the job is over");
}

/* Kills the agent's own helpers. One round is enough where waiting has already proved useless. */
static void end_helpers(const Agent *agent) {
    Sweep sweep = {0};
    if (agent->left_survivors)
        sweep_step(&sweep);
    else
        sweep_run(&sweep, SIGKILL, 0);
}

static void tear_down(Agent *agent) {
    const Report *report = agent->report.latest;
    control_close(&agent->control);
    metrics_close(&agent->metrics);
    machines_close(agent->machines);
    keep_close(agent->keep, OR_EMPTY(report)->outcome == JOB_SUCCEEDED);
    if (agent->exit_code == 0)
        warn_of_unused_deadlines(&agent->config->deadline_names, report);
    /* A program that started the job itself gets an exception, which it may well survive. */
    if (!agent->caller->pid)
        error_file_write(&agent->error_file, agent->loop, report, agent->output, &agent->secrets,
                         agent->exit_code);
    wait_for_errands(agent);
    if (agent->exit_code == 0 && report_file_is_lost(&agent->report)) {
        say("the job succeeded, but its report is not in %s, so this run is no success",
            agent->config->report_path);
        agent->exit_code = EXIT_SUPERVISOR;
    }
    end_helpers(agent);
    caller_tell(&agent->caller->report_fd, &Report_type, report);
}

int agent_run(const AgentConfig *config, const Launch *launch, Caller *caller, pid_t guardian, int lifeline) {
    /* Static, because a thread that is stuck on a dead mount may still refer to it when this returns. */
    static Agent agent;
    agent = (Agent){.config = config, .caller = caller, .commands_code = -1, .exit_code = -1};
    int failure = set_up(&agent, launch, guardian, lifeline);
    if (failure) {
        agent.exit_code = failure;
    } else {
        run_job(&agent);
        tear_down(&agent);
    }
    (void)fd_write_all(lifeline, (unsigned char[]){0, (unsigned char)agent.exit_code}, 2);
    int output_code = output_close(agent.output, agent.signals.told_to_stop, lifeline);
    return agent.exit_code ? agent.exit_code : output_code;
}
