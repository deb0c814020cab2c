#include "agent/stopping.h"

#include <signal.h>
#include <string.h>

#include "agent/state.h"
#include "base/duration.h"
#include "base/say.h"
#include "base/text.h"

/* Only a child's end raises SIGCHLD, so the Python behind a wrapper is polled. */
#define POLL_GAP (25 * MILLISECOND)
/* multiprocessing's resource tracker and its like leave by themselves within this. */
#define QUIET_LINGER (1 * SECOND)
#define QUIET_KILL (2 * SECOND)
#define NAMES_SHOWN 5

/* Standbys stay in the fork server's session, also before the agent has heard of them, until they are ranks.
 */
static bool is_agents_own(void *context, pid_t child) {
    Agent *agent = context;
    pid_t server = agent->fork_server.pid;
    return helpers_contain(&agent->helpers, child) || standbys_contain(&agent->standbys, child) ||
           (server && getsid(child) == server && !ranks_with_pid(&agent->ranks, child));
}

static Sweep stopping_new_sweep(Agent *agent) {
    return (Sweep){.spares = is_agents_own, .context = agent};
}

void stopping_list_job(Agent *agent, ProcessList *list) {
    Sweep sweep = stopping_new_sweep(agent);
    sweep_list(&sweep, list);
}

static void on_timer(void *context) {
    signals_reap(context);
}

static void check_at(Agent *agent, Nanos due) {
    loop_set_timer(agent->loop, &agent->stopping.timer, due, on_timer, agent);
}

static void enter(Agent *agent, StopStage stage) {
    Stopping *stopping = &agent->stopping;
    if (stopping->stage == STOP_NONE) {
        capture_cancel(agent);
        stopping->sweep = stopping_new_sweep(agent);
        agent->ranks.waiting_to_launch = false;
        stopping->ranks = 0;
        for (int i = 0; i < agent->ranks.count; i++)
            stopping->ranks += rank_is_running(&agent->ranks.items[i]);
    }
    stopping->stage = stage;
    stopping->deadline = job_clock_now(&agent->clock) + agent->config->job.shutdown_timeout;
    stopping->next_note = clock_now() + QUIET_LINGER;
    check_at(agent, 0);
}

static void say_with_names(const char *before, const ProcessList *list, const char *after) {
    AUTO_BUFFER Buffer names = {0};
    for (size_t i = 0; i < MIN(list->count, NAMES_SHOWN); i++)
        buffer_printf(&names, "%s%s (pid %d)", i ? ", " : "", list->items[i].name, list->items[i].pid);
    if (list->count > NAMES_SHOWN)
        buffer_printf(&names, " and %zu more", list->count - NAMES_SHOWN);
    if (list->count)
        say("%s %s%s", before, buffer_text(&names), after);
}

static void say_who_is_left(const Stopping *stopping, const char *before, const char *after) {
    AUTO(process_list_release) ProcessList left = {0};
    sweep_list(&stopping->sweep, &left);
    say_with_names(before, &left, after);
}

void stopping_kill(Agent *agent, int signal, Nanos grace) {
    Stopping *stopping = &agent->stopping;
    enter(agent, STOP_SWEEPING);
    sweep_begin(&stopping->sweep, signal, grace);
    stopping->next_note = stopping->sweep.kill_at + QUIET_KILL;
}

void stopping_ask(Agent *agent, int signal) {
    Stopping *stopping = &agent->stopping;
    enter(agent, STOP_ASKING);
    ranks_signal(&agent->ranks, signal, &stopping->asked);
    for (size_t i = 0; i < stopping->asked.count; i++)
        if (stopping->asked.items[i].state == 'T')
            process_signal(&stopping->asked.items[i], SIGCONT);
}

void stopping_linger(Agent *agent) {
    enter(agent, STOP_LINGERING);
}

void stopping_hurry(Agent *agent) {
    const JobConfig *job = &agent->config->job;
    if (agent->stopping.stage == STOP_ASKING || agent->stopping.stage == STOP_LINGERING)
        stopping_kill(agent, job->stop_signal, job->grace);
}

static void forget_those_gone(ProcessList *list) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (process_is_running(&list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
}

static void check_asking(Agent *agent) {
    Stopping *stopping = &agent->stopping;
    const JobConfig *job = &agent->config->job;
    forget_those_gone(&stopping->asked);
    if (stopping->asked.count == 0) {
        stopping_kill(agent, job->stop_signal, job->grace);
    } else if (job_clock_now(&agent->clock) >= stopping->deadline) {
        say_with_names("killing", &stopping->asked, ": --shutdown-timeout has run out");
        stopping_kill(agent, SIGKILL, 0);
    } else {
        check_at(agent, clock_now() + POLL_GAP);
    }
}

static void check_lingering(Agent *agent) {
    Stopping *stopping = &agent->stopping;
    const JobConfig *job = &agent->config->job;
    Nanos left = stopping->deadline - job_clock_now(&agent->clock);
    if (left <= 0 || agent->signals.told_to_stop || sweep_finds_nothing(&stopping->sweep)) {
        sweep_list(&stopping->sweep, &stopping->left_running);
        say_with_names("ending", &stopping->left_running, ", which the ranks left running");
        stopping_kill(agent, job->stop_signal, job->grace);
        return;
    }
    if (clock_now() >= stopping->next_note || (left <= QUIET_LINGER && stopping->next_note != NEVER)) {
        AUTO_BUFFER Buffer before = {0};
        buffer_printf(&before, "the ranks have finished; waiting up to %s for",
                      duration_format(job->shutdown_timeout).text);
        say_who_is_left(stopping, before.data, "");
        stopping->next_note = NEVER;
    }
    check_at(agent, clock_now() + MIN(left, 4 * POLL_GAP));
}

static json_t *describe_processes(const Agent *agent, const ProcessList *list) {
    json_t *described = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(described, json_pack("{si so so so}", "pid", list->items[i].pid, "host",
                                                   json_text(agent->config->job.host), "name",
                                                   json_text(list->items[i].name), "state",
                                                   json_text_sized(&list->items[i].state, 1)));
    return described;
}

static json_t *list_survivors(const Agent *agent) {
    AUTO(process_list_release) ProcessList left = {0};
    int result = sweep_list(&agent->stopping.sweep, &left);
    say_with_names("SIGKILL could not end", &left, "");
    /* What cannot even be listed still forbids a restart. */
    if (result < 0 && left.count == 0) {
        say("cannot list the job's processes, and some may be left: %s", strerror(-result));
        process_list_add(&left, &(ProcessInfo){.name = "?", .state = '?'});
    }
    return describe_processes(agent, &left);
}

static void finish(Agent *agent, bool empty) {
    Stopping *stopping = &agent->stopping;
    output_end_attempt(agent->output);
    injector_finish(agent);
    json_t *survivors = empty ? json_array() : list_survivors(agent);
    int others = MAX((int)stopping->sweep.most_seen - stopping->ranks, 0);
    json_t *standings = progress_standings(agent);
    json_auto_t *stopped =
        json_pack("{si si so so so}", "ranks", stopping->ranks, "others", others, "survivors", survivors,
                  "standings", standings, "sections", ranks_finish(agent));
    json_object_set_new(stopped, "left_running", describe_processes(agent, &stopping->left_running));
    process_list_release(&stopping->left_running);
    stopping->stage = STOP_NONE;
    stopping->left_survivors |= !empty;
    process_list_release(&stopping->asked);
    loop_cancel_timer(agent->loop, &stopping->timer);
    member_post(agent, (JobEvent){.kind = EVENT_STOPPED, .data = stopped});
    if (agent->signals.told_to_stop)
        agent_tick_soon(agent);
}

static void check_sweeping(Agent *agent) {
    Stopping *stopping = &agent->stopping;
    SweepState state = sweep_step(&stopping->sweep);
    if (state != SWEEP_WAITING) {
        finish(agent, state == SWEEP_DONE);
        return;
    }
    if (clock_now() >= stopping->next_note) {
        say_who_is_left(stopping, "waiting for SIGKILL to end", "");
        stopping->next_note = NEVER;
    }
    check_at(agent, stopping->sweep.next_round);
}

void stopping_check(Agent *agent) {
    if (agent->stopping.stage == STOP_ASKING)
        check_asking(agent);
    else if (agent->stopping.stage == STOP_LINGERING)
        check_lingering(agent);
    else if (agent->stopping.stage == STOP_SWEEPING)
        check_sweeping(agent);
}

void stopping_end_helpers(Agent *agent) {
    Sweep sweep = {0};
    /* One round is enough where waiting has already proved useless. */
    if (agent->stopping.left_survivors)
        sweep_step(&sweep);
    else
        sweep_run(&sweep, SIGKILL, 0);
}
