#include "agent/guardian.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/agent.h"
#include "agent/report_file.h"
#include "base/exit_code.h"
#include "base/say.h"
#include "base/signal_name.h"
#include "base/text.h"
#include "base/thread.h"
#include "proc/spawn.h"
#include "proc/sweep.h"

/* A wrapper such as make passes on the Ctrl-C that the terminal has already delivered. */
#define ECHO_WINDOW (500 * MILLISECOND)
/* For an agent that was told to kill at once, and for the guardian's own last words. */
#define PATIENCE (5 * SECOND)

typedef struct {
    const AgentConfig *config;
    pid_t caller;
    pid_t agent;
    int lifeline;
    sigset_t signals;
    ProcessList
        strangers; /* children from before exec, such as the reader in `exec heeler ... > >(tee log)` */
    Nanos first_interrupt;
    pid_t first_interrupter;
    Nanos second_interrupt;
} Guardian;

static bool was_ignored(int number) {
    struct sigaction current;
    return sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_IGN;
}

void guardian_signal_set(const JobConfig *config, sigset_t *set) {
    const int always[] = {SIGCHLD, SIGCONT, SIGHUP,  SIGINT,   SIGQUIT,        SIGTERM,
                          SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH, SIGNAL_KILL_NOW};
    sigemptyset(set);
    for (size_t i = 0; i < COUNT_OF(always); i++)
        sigaddset(set, always[i]);
    for (int number = 1; number < NSIG; number++)
        if (job_handles_signal(config, number))
            sigaddset(set, number);
    if (was_ignored(SIGHUP)) /* nohup */
        sigdelset(set, SIGHUP);
}

/* The agent has its own session, so nothing of the job is in ours or in a stranger's. */
static bool is_stranger(void *context, pid_t child) {
    const Guardian *guardian = context;
    pid_t session = getsid(child);
    for (size_t i = 0; i < guardian->strangers.count; i++)
        if (session == guardian->strangers.items[i].session)
            return true;
    return false;
}

static void suspend(const Guardian *guardian) {
    kill(guardian->agent, SIGTSTP);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    (void)raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    kill(guardian->agent, SIGCONT);
}

static void pass_on(Guardian *guardian, const siginfo_t *signal) {
    if (signal->si_signo == SIGTSTP) {
        suspend(guardian);
        return;
    }
    kill(guardian->agent, signal->si_signo);
    if (signal->si_signo != SIGINT)
        return;
    if (!guardian->first_interrupt) {
        guardian->first_interrupt = clock_now();
        guardian->first_interrupter = signal->si_pid;
    } else if (guardian->second_interrupt) {
        /* It is stopped, or blocked where it cannot help it, as in making a log folder on a stalled mount. */
        if (clock_now() - guardian->second_interrupt > PATIENCE)
            kill(guardian->agent, SIGKILL);
    } else if (signal->si_pid == guardian->first_interrupter ||
               clock_now() - guardian->first_interrupt > ECHO_WINDOW) {
        guardian->second_interrupt = clock_now();
        kill(guardian->agent, SIGNAL_KILL_NOW);
    }
}

/* Returns the agent's wait status. As PID 1 there are others' orphans to reap too. */
static int wait_for_agent(Guardian *guardian) {
    for (;;) {
        /* The agent takes this as it would the guardian's own death. */
        if (guardian->caller && getppid() != guardian->caller)
            shutdown(guardian->lifeline, SHUT_WR);
        siginfo_t signal;
        if (sigwaitinfo(&guardian->signals, &signal) < 0)
            continue;
        if (signal.si_signo != SIGCHLD) {
            pass_on(guardian, &signal);
            continue;
        }
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == guardian->agent)
                return status;
    }
}

static void *exit_when_out_of_patience(void *unused) {
    (void)unused;
    poll(NULL, 0, (int)(PATIENCE / MILLISECOND));
    _exit(EXIT_SUPERVISOR);
}

static void *mark_report_failed(void *config) {
    report_file_mark_failed(config, EXIT_SUPERVISOR);
    return NULL;
}

static int clean_up_after_agent(Guardian *guardian, int status) {
    const JobConfig *job = &guardian->config->job;
    Sweep sweep = {.spares = is_stranger, .context = guardian};
    bool empty = sweep_run(&sweep, job->stop_signal, job->grace) == SWEEP_DONE;
    /* Either the report's mount or the console may be stuck, and must not hold up the other, or the exit. */
    (void)thread_start(NULL, exit_when_out_of_patience, NULL);
    pthread_t marker;
    bool has_marker = thread_start(&marker, mark_report_failed, (void *)guardian->config) == 0;
    if (!has_marker)
        mark_report_failed((void *)guardian->config);
    const char *result =
        empty ? "every process of the job has been ended" : "some processes of the job will not end";
    if (WIFSIGNALED(status))
        say("the agent (pid %d) was killed by %s; %s", guardian->agent, signal_name(WTERMSIG(status)).text,
            result);
    else
        say("the agent (pid %d) gave up; %s", guardian->agent, result);
    if (has_marker)
        pthread_join(marker, NULL);
    return EXIT_SUPERVISOR;
}

/* In a pid namespace that still shows the host's /proc, every pid read from it would be someone else's. */
static bool proc_is_ours(void) {
    char target[32] = "";
    int64_t pid;
    return readlink("/proc/self", target, sizeof target - 1) > 0 &&
           text_parse_integer(target, 1, INT32_MAX, &pid) == 0 && pid == getpid();
}

static void prepare(Guardian *guardian) {
    spawn_prepare_descriptors();
    guardian_signal_set(&guardian->config->job, &guardian->signals);
    sigprocmask(SIG_SETMASK, &guardian->signals, NULL);
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGTTOU, SIG_IGN);
}

/* Each sees the other die as end of file, and the agent sends its exit code once it has left nothing behind.
 */
static int fork_agent(Guardian *guardian) {
    process_list_tree(getpid(), &guardian->strangers);
    int ends[2];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0 ||
        (guardian->agent = fork()) < 0)
        return -errno;
    close(ends[guardian->agent != 0]);
    guardian->lifeline = ends[guardian->agent == 0];
    return 0;
}

static int guard(Guardian *guardian, Caller *caller) {
    fd_close(&caller->pids_fd);
    /* Only a wake-up: it also comes when a mere thread of the caller ends. */
    if (guardian->caller)
        prctl(PR_SET_PDEATHSIG, SIGCHLD);
    int status = wait_for_agent(guardian);
    unsigned char exit_code;
    if (recv(guardian->lifeline, &exit_code, 1, MSG_DONTWAIT) != 1)
        return clean_up_after_agent(guardian, status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : exit_code;
}

int guardian_run(const AgentConfig *config, const Launch *launch, Caller *caller) {
    if (!proc_is_ours()) {
        say("/proc is missing or belongs to another pid namespace, and heeler needs it to find the job's "
            "processes");
        return EXIT_SUPERVISOR;
    }
    Guardian guardian = {
        .config = config, .caller = caller->pid, .agent = caller->agent, .lifeline = caller->lifeline};
    prepare(&guardian);
    int result = guardian.lifeline < 0 ? fork_agent(&guardian) : 0;
    if (result < 0)
        say("cannot start the agent: %s", strerror(-result));
    int exit_code = result < 0       ? EXIT_SUPERVISOR
                    : guardian.agent ? guard(&guardian, caller)
                                     : agent_run(config, launch, caller, guardian.lifeline);
    process_list_release(&guardian.strangers);
    return exit_code;
}
