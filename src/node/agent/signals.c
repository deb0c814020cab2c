#include "node/agent/signals.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/say.h"
#include "base/signal_name.h"

#define SECOND_COPY_PATIENCE (250 * MILLISECOND)
#define SAME_SIGNAL_WITHIN (2 * SECOND)

static bool was_ignored(int number) {
    struct sigaction current;
    return sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_IGN;
}

void signals_choose(const JobConfig *config, sigset_t *set) {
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

bool signal_is_from_keyboard(int number, int code) {
    return code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
}

bool signals_shell_can_resume(void) {
    return getpgrp() != getsid(0) || getpgrp() == 0;
}

static void stop(Signals *signals, int number, bool at_once) {
    signals->out_of_patience |= at_once || signals->job_is_over;
    if (!signals->told_to_stop && !signals->job_is_over && !signals->guardian_gone && !signals->has_caller)
        say("stopping on %s%s", signal_name(number).text,
            number == SIGINT ? "; Ctrl-C again kills at once" : "");
    signals->told_to_stop = true;
    signals->callbacks->stop(signals->context, number, at_once);
}

void signals_stop_quietly(Signals *signals, int number) {
    signals->told_to_stop = true;
    stop(signals, number, false);
}

void signals_stop_on_request(Signals *signals, bool at_once) {
    if (!signals->told_to_stop)
        say("stopping, as `heeler stop` has asked");
    signals->told_to_stop = true;
    stop(signals, SIGTERM, at_once);
}

static void handle(Signals *signals, int number) {
    bool is_warning = (number == SIGUSR1 || number == SIGUSR2) && !job_handles_signal(signals->job, number);
    if (number == SIGNAL_KILL_NOW)
        stop(signals, SIGINT, true);
    else if (number == SIGCHLD || number == SIGTSTP || number == SIGCONT || number == SIGWINCH || is_warning)
        signals->callbacks->other(signals->context, number);
    else
        stop(signals, number, false);
}

static void on_signal(void *context, uint32_t events) {
    Signals *signals = context;
    (void)events;
    struct signalfd_siginfo pending[16];
    ssize_t size = read(signals->signal_watch.fd, pending, sizeof pending);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *pending; i++) {
        int number = (int)pending[i].ssi_signo;
        signals->arrivals[number].direct = clock_now();
        if (!signals->shares_terminal || !signal_is_from_keyboard(number, pending[i].ssi_code))
            handle(signals, number);
        else if (!signals->callbacks->keyboard(signals->context, number))
            stop(signals, number, signals->told_to_stop);
    }
}

Nanos signals_relay_due(const Signals *signals, int number) {
    const SignalArrivals *arrivals = &signals->arrivals[number];
    Nanos latest = MAX(arrivals->direct, arrivals->passed_on);
    Nanos earlier = MIN(arrivals->direct, arrivals->passed_on);
    if ((!signals->job->warning_signals && !signals->shares_terminal) || !latest)
        return 0;
    return earlier && latest - earlier < SAME_SIGNAL_WITHIN ? NEVER : latest + SECOND_COPY_PATIENCE;
}

static void note_guardian_gone(Signals *signals) {
    loop_unwatch(signals->loop, &signals->lifeline_watch);
    signals->guardian_gone = true;
    if (signals->has_caller)
        say("the program that started the job has gone; ending the job");
    else
        say("the guardian (pid %d) was killed; ending the job", signals->guardian);
    stop(signals, SIGKILL, false);
    signals->callbacks->guardian_gone(signals->context);
}

/* The guardian sends a byte for each signal that it gets. */
static void on_lifeline(void *context, uint32_t events) {
    Signals *signals = context;
    (void)events;
    unsigned char number;
    ssize_t size = recv(signals->lifeline_watch.fd, &number, 1, MSG_DONTWAIT);
    if (size == 1 && number < NSIG) {
        signals->arrivals[number].passed_on = clock_now();
        handle(signals, number);
    } else if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
        note_guardian_gone(signals);
    }
}

int signals_open(Signals *signals, int lifeline) {
    sigset_t set;
    signals_choose(signals->job, &set);
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    int result =
        fd < 0 ? -errno : loop_watch(signals->loop, &signals->signal_watch, fd, EPOLLIN, on_signal, signals);
    return result < 0
               ? result
               : loop_watch(signals->loop, &signals->lifeline_watch, lifeline, EPOLLIN, on_lifeline, signals);
}
