#include "cli/drill/job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/exit_code.h"
#include "base/file.h"
#include "base/own_file.h"
#include "base/say.h"
#include "base/send.h"
#include "cli/commands.h"
#include "cli/drill/display.h"
#include "cli/drill/notes.h"
#include "cli/drill/plan.h"
#include "cli/drill/result.h"
#include "cli/jobs.h"
#include "model/codec.h"
#include "node/agent/control.h"
#include "view/saved.h"

#define LOOK_GAP (100 * MILLISECOND)
/* A job that makes progress this long after a fault, with no incident, has taken it in its stride. */
#define SURVIVAL_SECONDS 10
/* For the other nodes to finish the last job, and for a lost one to return. */
#define NODE_PATIENCE (1 * MINUTE)
#define MOST_BYTES ((size_t)1 << 30)
#define NOTES_VARIABLE "HEELER_DRILL_NOTES"

typedef struct {
    Drill *drill;
    size_t first; /* the fault of the plan that attempt 0 has */
    int number;
    Nanos began;
    pid_t pid;
    bool was_lost; /* this node, which has then been started again */
    Nanos stop_at; /* at the latest, while it waits for a lost node; otherwise 0 */
    bool is_stopping;
    bool is_preempted;
    char *report_path;
    struct stat report_status;
    Report *report;
    DrillDisplay *display;
} Job;

static char *notes_path(const Drill *drill) {
    return xformat("%s/notes", drill->folder);
}

static int take_shelter(const Drill *drill) {
    static const char *const INTERFACES[] = {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "TP_SOCKET_IFNAME"};
    AgentConfig *config = drill->config;
    if (drill->shelter.wanted[SHELTER_FILES] && config->output.log_dir)
        config->output.log_dir = xformat("%s/logs", drill->folder);
    if (drill->shelter.wanted[SHELTER_NETWORK]) {
        config->control_socket = control_new_socket();
        config->cluster.host = config->cluster.host ? "127.0.0.1" : NULL;
        for (size_t i = 0; i < COUNT_OF(INTERFACES); i++)
            environment_set(&config->launch.variables, INTERFACES[i], "lo");
    }
    int result = shelter_enter(&drill->shelter);
    if (result < 0)
        say("cannot enter the drill's namespaces: %s", strerror(-result));
    return result;
}

/* A node must join neither the real job, which it would harm, nor the drill's job before this one. */
static void set_job_apart(AgentConfig *config, int number) {
    config->job.run_id = xformat("%s-drill-%d", config->job.run_id, number);
    if (config->cluster.job_name)
        config->cluster.job_name = xformat("%s-drill-%d", config->cluster.job_name, number);
    if (number > 1)
        config->job.join_timeout = 2 * NODE_PATIENCE;
}

/* It stays in our process group, so that Ctrl-Z reaches it. */
static _Noreturn void become_job(const Job *job, int output, pid_t parent) {
    AgentConfig *config = job->drill->config;
    if (take_shelter(job->drill) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
        dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0)
        _exit(EXIT_SUPERVISOR);
    drill_plan_apply(&job->drill->plan, job->first, &config->job);
    config->launch.max_restarts = config->job.max_restarts;
    config->report_path = job->report_path;
    if (config->job.max_nodes > 1)
        set_job_apart(config, job->number);
    AUTO_FREE char *notes = notes_path(job->drill);
    environment_set(&config->launch.variables, NOTES_VARIABLE, "%f %s", job->drill->began, notes);
    _exit(command_run_job(config));
}

static int start(Job *job, Error *error) {
    AUTO_FREE char *path = xformat("%s/" DRILL_OUTPUT_FILE, job->drill->folder);
    AUTO_CLOSE int output = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (output < 0)
        return error_set(error, -errno, "cannot write %s: %m", path);
    pid_t parent = getpid();
    job->pid = fork();
    if (job->pid == 0)
        become_job(job, output, parent);
    return job->pid < 0 ? error_set(error, -errno, "cannot start the job: %m") : 0;
}

static void stop(Job *job, int number) {
    job->is_stopping = true;
    if (job->pid > 0)
        process_signal_child(job->pid, number);
}

static bool has_other_nodes(const Job *job) {
    return job->drill->config->job.max_nodes > 1;
}

static void stop_everywhere(Job *job, int number) {
    AUTO_MODEL JobStatus *status =
        has_other_nodes(job) && job->pid && !job->is_stopping ? job_status(job->pid) : NULL;
    Error ignored;
    AUTO_MODEL Answer *answer = status ? job_order(status, "stop", "stopped", 10 * SECOND, &ignored) : NULL;
    if (!answer)
        stop(job, number);
    job->is_stopping = true;
}

static void refresh_report(Job *job) {
    struct stat now, *before = &job->report_status;
    if (stat(job->report_path, &now) < 0 || (now.st_ino == before->st_ino && now.st_size == before->st_size &&
                                             now.st_mtim.tv_nsec == before->st_mtim.tv_nsec))
        return;
    AUTO_BUFFER Buffer text = {0};
    Report *report = file_read(job->report_path, MOST_BYTES, &text) == 0
                         ? MODEL_DECODE(Report, text.data, text.length, NULL)
                         : NULL;
    if (!report)
        return;
    *before = now;
    MODEL_REPLACE(job->report, report);
}

/* With no file, no rank has had the hooks. */
static Notes *load_notes(const Drill *drill) {
    AUTO_FREE char *path = notes_path(drill);
    AUTO_BUFFER Buffer text = {0};
    return file_read(path, MOST_BYTES, &text) < 0 ? NULL : notes_parse(text.data);
}

static DrillResult *judge(const Job *job, const char *spec, size_t attempt) {
    const Drill *drill = job->drill;
    DrillEvidence evidence = {.report = drill->preempted ? drill->preempted : job->report,
                              .sequel = drill->preempted ? job->report : NULL,
                              .first_step = drill->first_step,
                              .first_step_at = drill->first_step_at,
                              .lost_before = drill_lost_steps(&drill->results)};
    AUTO_MODEL DrillResult *result = drill_result(&evidence, spec, attempt);
    if (!result->settled)
        return model_ref(result);
    AUTO_MODEL Notes *notes = load_notes(drill); /* they grow with every step, so not at each look */
    evidence.notes = notes;
    return drill_result(&evidence, spec, attempt);
}

static bool has_survived(const JobStatus *status, double fired_at) {
    FOR_EACH (rank, status->ranks)
        if (clock_wall_seconds() - rank->quiet_s > fired_at + SURVIVAL_SECONDS)
            return true;
    return false;
}

/* The hang timeout counts from the first step. */
static bool is_past_every_limit(const JobConfig *config, const DrillResult *result, double fired_at) {
    Nanos limit = config->hang_timeout > 0 ? config->hang_timeout : DRILL_HANG_TIMEOUT;
    return result->step.value == 0 && config->startup_timeout <= 0 &&
           clock_wall_seconds() > fired_at + nanos_to_seconds(limit) + SURVIVAL_SECONDS;
}

/* Settles the next fault if it can, and returns whether it did. */
static bool settle_next(Job *job, const JobStatus *status) {
    Drill *drill = job->drill;
    size_t index = drill->results.count;
    size_t attempt = drill->preempted ? drill->preempted_attempt : index - job->first;
    const char *spec = drill->plan.items[index];
    if (job->first == 0) {
        drill->first_step = drill_first_step(job->report, 0);
        drill->first_step_at = drill_first_step_at(job->report, 0);
    }
    AUTO_MODEL DrillResult *result = judge(job, spec, attempt);
    bool unanswered = result->fired && !drill_ends_job(spec) && !result->verdict && status &&
                      KNOWN_OR(status->restarts, -1) == (int64_t)attempt;
    double fired_at = drill_fired_at(job->report, spec, attempt);
    if (unanswered && has_survived(status, fired_at)) {
        text_set(&result->problem, "the job went on making progress, so nothing was restarted");
    } else if (unanswered && is_past_every_limit(&drill->config->job, result, fired_at)) {
        text_set(&result->problem,
                 "nothing stopped the job: before its first step only --startup-timeout does");
    } else if (!result->settled) {
        drill_display_show(job->display, index, result, status);
        return false;
    }
    LIST_ADD(drill->results, model_ref(result));
    MODEL_REPLACE(drill->preempted, NULL);
    if (drill_loses_node(spec) && result->recovered_s.known)
        job->stop_at = clock_now() + NODE_PATIENCE;
    else if (!result->recovered_s.known || index + 1 == drill->plan.count)
        stop_everywhere(job, SIGTERM);
    return true;
}

/* The fault of the plan that has struck in this job, and is of that kind. */
static bool has_struck(const Job *job, bool (*is_of_kind)(const char *spec)) {
    const StringList *plan = &job->drill->plan;
    for (size_t i = job->first; i < plan->count; i++)
        if (is_of_kind(plan->items[i]) && drill_fired_at(job->report, plan->items[i], i - job->first) > 0)
            return true;
    return false;
}

/* Whether this node's heeler has ended and must be started again: as a lost node's replacement, or because
 * the leader was still busy with the job before. */
static bool must_start_again(Job *job) {
    const Report *report = OR_EMPTY(job->report);
    if (job->pid || job->is_stopping || job->drill->exit_code != EXIT_SUPERVISOR || !has_other_nodes(job))
        return false;
    if (!job->was_lost && has_struck(job, drill_loses_node))
        return job->was_lost = true;
    return job->number > 1 && !job->was_lost && report->attempts.count == 0 &&
           clock_now() < job->began + NODE_PATIENCE;
}

/* A lost node reports its own end as a failure, a moment before it exits. That says nothing of the job. */
static bool may_be_vanishing(const Job *job) {
    return job->pid && !job->was_lost && OR_EMPTY(job->report)->outcome == JOB_FAILED &&
           has_struck(job, drill_loses_node);
}

static void start_again(Job *job) {
    Error error;
    unlink(job->report_path);
    MODEL_REPLACE(job->report, NULL);
    if (start(job, &error) < 0) {
        say("%s", error.text);
        job->pid = 0;
    }
}

static bool are_all_nodes_back(const Job *job, const JobStatus *status) {
    const AttemptEntry *first = OR_EMPTY(LIST_AT(OR_EMPTY(job->report)->attempts, 0));
    return OR_EMPTY(status)->nodes.value >= first->nodes;
}

static void look(Job *job) {
    AUTO_MODEL JobStatus *status = job->pid ? job_status(job->pid) : NULL;
    refresh_report(job);
    if (must_start_again(job)) {
        start_again(job);
        return;
    }
    if (may_be_vanishing(job))
        return;
    while (!job->is_stopping && !job->stop_at && settle_next(job, status))
        continue;
    if (!job->is_stopping && job->stop_at && (are_all_nodes_back(job, status) || clock_now() >= job->stop_at))
        stop_everywhere(job, SIGTERM);
    /* A scheduler preempts every node, also one whose ranks have not come to that step. */
    if (has_other_nodes(job) && !job->is_preempted && has_struck(job, drill_ends_job)) {
        job->is_preempted = true;
        if (job->pid)
            process_signal_child(job->pid, SIGTERM);
    }
    if (job->is_stopping)
        drill_display_say(job->display, "stopping the job", "");
}

static void follow(Job *job, const sigset_t *signals) {
    while (job->pid) {
        int number = sigtimedwait(signals, NULL, &(struct timespec){.tv_nsec = LOOK_GAP});
        if (number > 0 && number != SIGCHLD) {
            job->drill->signal = number;
            stop_everywhere(job, number);
        }
        int status;
        if (waitpid(job->pid, &status, WNOHANG) == job->pid) {
            job->drill->exit_code = exit_code_from_status(status);
            job->pid = 0;
        }
        look(job);
    }
}

static void copy_report(const Job *job) {
    const char *path = job->drill->config->report_path;
    AUTO_BUFFER Buffer text = {0};
    int result = path && file_read(job->report_path, MOST_BYTES, &text) == 0
                     ? own_file_write(path, report_may_replace, &text)
                     : 0;
    if (result < 0)
        say("warning: cannot write the report %s: %s", path, own_file_problem(result));
}

static void keep_if_preempted(const Job *job) {
    Drill *drill = job->drill;
    size_t index = drill->results.count;
    const char *spec = index < drill->plan.count && index >= job->first ? drill->plan.items[index] : NULL;
    drill->preempted_attempt = index - job->first;
    bool is_preempted =
        spec && drill_ends_job(spec) && drill_fired_at(job->report, spec, index - job->first) > 0;
    MODEL_REPLACE(drill->preempted, is_preempted ? model_ref(job->report) : NULL);
}

static int run_job(Drill *drill, int number, DrillDisplay *display, const sigset_t *signals, Error *error) {
    AUTO_FREE char *report_path = xformat("%s/report-%d.json", drill->folder, number);
    Job job = {.drill = drill,
               .number = number,
               .began = clock_now(),
               .first = drill->results.count + !!drill->preempted,
               .report_path = report_path,
               .display = display};
    int result = start(&job, error);
    if (result < 0)
        return result;
    follow(&job, signals);
    copy_report(&job);
    keep_if_preempted(&job);
    model_unref(job.report);
    return 0;
}

static void block_signals(sigset_t *signals) {
    const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigemptyset(signals);
    sigaddset(signals, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction current;
        if (numbers[i] != SIGHUP || (sigaction(SIGHUP, NULL, &current) == 0 && current.sa_handler != SIG_IGN))
            sigaddset(signals, numbers[i]);
    }
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, signals, NULL);
}

int drill_run(Drill *drill, Error *error) {
    sigset_t signals;
    block_signals(&signals);
    drill->began = clock_wall_seconds();
    AUTO(drill_display_close) DrillDisplay display;
    drill_display_open(&display, drill->plan.count);
    for (int number = 1;; number++) {
        size_t before = drill->results.count;
        int result = run_job(drill, number, &display, &signals, error);
        size_t after = drill->results.count;
        /* A fault that a fresh job did not reach is one that no later job would pass. */
        const DrillResult *first = OR_EMPTY(LIST_AT(drill->results, before));
        bool has_got_on = drill->preempted || first->fired || first->skipped;
        if (result < 0 || drill->signal || after == drill->plan.count || !has_got_on)
            return result;
    }
}
