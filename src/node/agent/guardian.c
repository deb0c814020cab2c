#include "node/agent/guardian.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/exit_code.h"
#include "base/file.h"
#include "base/say.h"
#include "base/signal_name.h"
#include "base/thread.h"
#include "node/agent/agent.h"
#include "node/agent/report_file.h"
#include "node/agent/signals.h"
#include "node/agent/tether.h"
#include "node/proc/census.h"
#include "node/proc/deadman.h"
#include "node/proc/spawn.h"
#include "node/proc/sweep.h"

/* A wrapper such as make passes on the Ctrl-C that the terminal has already delivered. */
#define ECHO_WINDOW (500 * MILLISECOND)
/* For an agent that was told to kill at once, and for the guardian's own last words. */
#define PATIENCE (5 * SECOND)

typedef struct {
    const AgentConfig *config;
    pid_t parent_to_watch; /* the job ends when this is no longer the parent; 0 for none */
    ProcessInfo agent;     /* its pid is 0 in the agent itself */
    pid_t keeper;          /* in a guardian that has one */
    int lifeline;
    Buffer told; /* what came down the lifeline: see report_file_open(), and then a NUL and the exit code */
    sigset_t signals;
    int keyboard_signal; /* the last that went to a watched command, or 0 */
    Nanos first_interrupt;
    pid_t first_interrupter;
    Nanos second_interrupt;
} Guardian;

static void suspend(const Guardian *guardian) {
    process_signal(&guardian->agent, SIGTSTP);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    (void)raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    process_signal(&guardian->agent, SIGCONT);
}

static bool shares_terminal(const Guardian *guardian) {
    return guardian->config->launch.surroundings.shares_terminal;
}

static void pass_on(Guardian *guardian, const siginfo_t *signal) {
    /* The agent and the command have it too. */
    if (shares_terminal(guardian) && signal_is_from_keyboard(signal->si_signo, signal->si_code)) {
        guardian->keyboard_signal = signal->si_signo;
        return;
    }
    if (signal->si_signo == SIGTSTP) {
        if (!shares_terminal(guardian) || signals_shell_can_resume())
            suspend(guardian);
        return;
    }
    /* As a signal, it could merge with a copy that the sender gave the agent too, and the agent must know of
     * both. SIGCONT has to wake it. */
    unsigned char number = (unsigned char)signal->si_signo;
    if (number == SIGCONT || send(guardian->lifeline, &number, 1, MSG_NOSIGNAL | MSG_DONTWAIT) != 1)
        process_signal(&guardian->agent, number);
    if (signal->si_signo != SIGINT)
        return;
    if (!guardian->first_interrupt) {
        guardian->first_interrupt = clock_now();
        guardian->first_interrupter = signal->si_pid;
    } else if (guardian->second_interrupt) {
        /* It is stopped, or blocked where it cannot help it, as in making a log folder on a stalled mount. */
        if (clock_now() - guardian->second_interrupt > PATIENCE)
            process_signal(&guardian->agent, SIGKILL);
    } else if (signal->si_pid == guardian->first_interrupter ||
               clock_now() - guardian->first_interrupt > ECHO_WINDOW) {
        guardian->second_interrupt = clock_now();
        process_signal(&guardian->agent, SIGNAL_KILL_NOW);
    }
}

/* Returns the child's wait status. There may be others to reap too: as PID 1, or from before exec. */
static int wait_for(Guardian *guardian, pid_t child) {
    for (;;) {
        /* The agent takes this as it would the guardian's own death. */
        if (guardian->parent_to_watch && getppid() != guardian->parent_to_watch)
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
            if (pid == child)
                return status;
    }
}

static void *exit_when_out_of_patience(void *unused) {
    (void)unused;
    poll(NULL, 0, (int)(PATIENCE / MILLISECOND));
    _exit(EXIT_SUPERVISOR);
}

static void *mark_report_failed(void *context) {
    const Guardian *guardian = context;
    report_file_mark_failed(guardian->config, buffer_text(&guardian->told), EXIT_SUPERVISOR);
    return NULL;
}

static int clean_up_after_agent(Guardian *guardian, int status) {
    const JobConfig *job = &guardian->config->job;
    bool empty = sweep_run(&(Sweep){0}, job->stop_signal, MIN(job->grace, tether_time_left())) == SWEEP_DONE;
    /* Either the report's mount or the console may be stuck, and must not hold up the other, or the exit. */
    (void)thread_start(NULL, exit_when_out_of_patience, NULL);
    pthread_t marker;
    bool has_marker = thread_start(&marker, mark_report_failed, guardian) == 0;
    if (!has_marker)
        mark_report_failed(guardian);
    const char *result =
        empty ? "every process of the job has been ended" : "some processes of the job will not end";
    if (WIFSIGNALED(status))
        say("the agent (pid %d) was killed by %s; %s", guardian->agent.pid,
            signal_name(WTERMSIG(status)).text, result);
    else
        say("the agent (pid %d) gave up; %s", guardian->agent.pid, result);
    if (has_marker)
        pthread_join(marker, NULL);
    return EXIT_SUPERVISOR;
}

static void prepare(Guardian *guardian) {
    spawn_prepare_descriptors();
    signals_choose(&guardian->config->job, &guardian->signals);
    sigprocmask(SIG_SETMASK, &guardian->signals, NULL);
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGTTOU, SIG_IGN);
}

static bool may_have_children(void) {
    siginfo_t unused;
    return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD;
}

static int fork_agent(Guardian *guardian) {
    pid_t agent = prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? -1 : fork();
    if (agent < 0)
        return -errno;
    guardian->agent = process_of_child(agent);
    return 0;
}

/* A guardian with children from before exec, as in `service & exec heeler run`, must adopt no orphans, for it
 * could not tell theirs from the job's. A fresh child, the keeper, then does that part of its work.
 * It is also what outlives a SIGKILL to the shell's job, where the agent stays in that with a watched
 * command. */
static int fork_keeper_and_agent(Guardian *guardian) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int hearing = ends[0];
    AUTO_CLOSE int telling = ends[1];
    pid_t own_pid = getpid();
    if ((guardian->keeper = fork()) < 0)
        return -errno;
    if (guardian->keeper == 0) {
        if (!shares_terminal(guardian))
            setsid();
        guardian->parent_to_watch = own_pid;
        /* If the whole job is stopped when the guardian is killed, this wakes the keeper, and it the agent.
         */
        prctl(PR_SET_PDEATHSIG, SIGCONT);
        int result = fork_agent(guardian);
        /* In the shell's session, it would keep the kernel from seeing that the shell has left the job. */
        if (guardian->agent.pid && shares_terminal(guardian))
            session_leave_children_behind();
        if (guardian->agent.pid)
            (void)fd_write_all(telling, &guardian->agent.pid, sizeof(pid_t));
        return result;
    }
    fd_close(&telling);
    /* Where there is no agent to hear of, the keeper is about to exit. */
    pid_t agent;
    if (read(hearing, &agent, sizeof agent) == sizeof agent)
        (void)process_read_lineage(agent, &guardian->agent);
    return 0;
}

/* Each sees the other die as end of file, and the agent sends its exit code once it has left nothing behind.
 */
static int start_agent(Guardian *guardian) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -errno;
    if (!guardian->config->cluster.alone)
        tether_share();
    deadman_open();
    int result = may_have_children() || shares_terminal(guardian) ? fork_keeper_and_agent(guardian)
                                                                  : fork_agent(guardian);
    bool is_agent = !guardian->agent.pid && !guardian->keeper;
    close(ends[!is_agent]);
    guardian->lifeline = ends[is_agent];
    return result;
}

static int guard(Guardian *guardian) {
    tether_watch(guardian->agent.pid);
    int status = wait_for(guardian, guardian->agent.pid);
    Buffer *told = &guardian->told;
    (void)fd_set_nonblocking(guardian->lifeline);
    (void)fd_read_all(guardian->lifeline, SIZE_MAX, told);
    bool has_finished = strlen(buffer_text(told)) + 2 == told->length;
    int exit_code = !has_finished       ? clean_up_after_agent(guardian, status)
                    : WIFEXITED(status) ? WEXITSTATUS(status)
                                        : (unsigned char)told->data[told->length - 1];
    buffer_release(told);
    return exit_code;
}

/* A shell leaves a loop only if the command died of the Ctrl-C. */
static void die_of_interrupt(void) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
    (void)raise(SIGINT);
}

static int guard_through_keeper(Guardian *guardian) {
    int status = wait_for(guardian, guardian->keeper);
    if (guardian->keyboard_signal == SIGINT && status == W_EXITCODE(EXIT_SIGNAL_BASE + SIGINT, 0))
        die_of_interrupt();
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    shutdown(guardian->lifeline, SHUT_WR);
    poll(&(struct pollfd){.fd = guardian->lifeline, .events = POLLRDHUP}, 1, -1);
    return EXIT_SUPERVISOR;
}

int guardian_run(const AgentConfig *config, const Launch *launch, Caller *caller) {
    if (!proc_is_ours()) {
        say("/proc is missing or belongs to another pid namespace, and heeler needs it to find the job's "
            "processes");
        return EXIT_SUPERVISOR;
    }
    Guardian guardian = {.config = config,
                         .parent_to_watch = caller->pid,
                         .agent = process_of_child(caller->agent),
                         .lifeline = caller->lifeline};
    pid_t users_pid = guardian.lifeline < 0 || caller->agent ? getpid() : getppid();
    prepare(&guardian);
    int result = guardian.lifeline < 0 ? start_agent(&guardian) : 0;
    if (result < 0) {
        say("cannot start the agent: %s", strerror(-result));
        return EXIT_SUPERVISOR;
    }
    if (!guardian.agent.pid && !guardian.keeper) {
        census_open();
        return agent_run(config, launch, caller, users_pid, guardian.lifeline);
    }
    fd_close(&caller->pids_fd);
    /* Only a wake-up: it also comes when a mere thread of the caller ends. */
    if (caller->pid && getpid() == users_pid)
        prctl(PR_SET_PDEATHSIG, SIGCHLD);
    return guardian.keeper ? guard_through_keeper(&guardian) : guard(&guardian);
}
