/* The agent's signals and its line to the guardian, and whether they have told it to stop. */
#pragma once

#include <signal.h>

#include "base/loop.h"
#include "core/job/config.h"

/* From guardian to agent: a second Ctrl-C. */
#define SIGNAL_KILL_NOW SIGRTMIN

/* The signals that guardian and agent block, and read in their loops. */
void signals_choose(const JobConfig *config, sigset_t *set);

/* Whether it is a Ctrl-C or a Ctrl-\, by the signal's number and code. */
bool signal_is_from_keyboard(int number, int code);

/* Whether a shell would see this process's group stop. Without one, the kernel would ignore a Ctrl-Z. */
bool signals_shell_can_resume(void);

typedef struct {
    /* Where the terminal is shared. Returns whether the command has taken the signal, which then stops
     * nothing. */
    bool (*keyboard)(void *context, int signal);
    void (*stop)(void *context, int signal, bool at_once);
    void (*guardian_gone)(void *context); /* just after `stop` */
    /* SIGCHLD, SIGTSTP, SIGCONT and SIGWINCH, and SIGUSR1 or SIGUSR2 where that is not a handled signal. */
    void (*other)(void *context, int signal);
} SignalsCallbacks;

/* When a signal last came, or 0. */
typedef struct {
    Nanos direct;
    Nanos passed_on; /* by the guardian */
} SignalArrivals;

typedef struct {
    Loop *loop;
    const JobConfig *job;
    pid_t guardian;
    bool shares_terminal; /* the agent is in one group with the guardian and the command */
    bool has_caller;      /* a program started the job */
    const SignalsCallbacks *callbacks;
    void *context;

    SignalArrivals arrivals[NSIG];
    Watch signal_watch;
    Watch lifeline_watch;
    bool job_is_over; /* the owner's to set */
    bool told_to_stop;
    bool out_of_patience; /* told again, or after the job's end: wait for nothing more */
    bool guardian_gone;
} Signals;

int signals_open(Signals *signals, int lifeline);

/* Stops the job, with no word, for a command that has ended on the keyboard's signal. */
void signals_stop_quietly(Signals *signals, int number);

/* For `heeler stop`. */
void signals_stop_on_request(Signals *signals, bool at_once);

/* When a signal that heeler got may go on to the ranks, or NEVER if they have it already. Slurm signals
 * either the task alone, which is the guardian, or all its descendants, and then the agent has a copy of its
 * own. */
Nanos signals_relay_due(const Signals *signals, int number);
