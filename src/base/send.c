#include "base/send.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424 /* the same on every architecture; Linux 5.1 */
#endif

static int outcome(long result) {
    return result < 0 ? -errno : 0;
}

static int send_through(int directory, int signal) {
    return outcome(syscall(SYS_pidfd_send_signal, directory, signal, NULL, 0));
}

/* Asked of this process itself, so that no other's refusal is taken for a lack of the call. */
bool signal_has_pidfd(void) {
    ProcessInfo self;
    AUTO_CLOSE int directory = process_open(getpid(), &self);
    return directory < 0 || send_through(directory, 0) == 0;
}

int process_signal(const ProcessInfo *process, int signal) {
    if (process->pid <= 1 || !process->is_descendant)
        return -EPERM;
    bool is_pinned = process_is_unreaped_child(process->pid);
    if (!process->state) /* from process_of_child() */
        return is_pinned ? outcome(kill(process->pid, signal)) : -ESRCH;

    ProcessInfo now = {0};
    AUTO_CLOSE int directory = process_open(process->pid, &now);
    if (directory < 0)
        return directory;
    if (now.start_time != process->start_time)
        return -ESRCH;
    if (!is_pinned) {
        int result = send_through(directory, signal);
        if (result == 0 || result == -ESRCH || signal_has_pidfd())
            return result;
        /* With no pidfd on this host, a last look leaves the pids only an instant in which to wrap around. */
        if ((result = process_read_opened(directory, &now)) < 0)
            return result;
    }
    return outcome(kill(process->pid, signal));
}

static pid_t former_session;

void session_leave_children_behind(void) {
    former_session = getsid(0);
    setsid();
}

/* A child is in this process's session or in one that a descendant began, which no stranger can enter. */
static bool is_own_session(pid_t session) {
    if (session <= 1 || session == getsid(0) || session == former_session || session == getsid(getppid()))
        return false;
    ProcessInfo leader = {0};
    int result = process_read_lineage(session, &leader);
    return result < 0 ? result == -ESRCH && proc_is_ours() : leader.is_descendant;
}

int process_kill_with_group(pid_t pid) {
    /* The child first: dead and unreaped, it stays in its group, and keeps that number from being reused. */
    int result = process_signal_child(pid, SIGKILL);
    pid_t group = getpgid(pid);
    if (result < 0 || group <= 1 || group == getpgrp() || !is_own_session(getsid(pid)))
        return result;
    return outcome(kill(-group, SIGKILL));
}

bool process_is_in_own_group(const ProcessInfo *process) {
    return process->is_descendant && process->group > 1 && process->group != getpgrp() &&
           (process->group == process->pid || is_own_session(process->session));
}

/* The kernel holds on to the group itself, and not to its number. The owner comes last, since gVisor signals
 * one at once when O_ASYNC is set. */
int process_kill_group_on_hangup(const ProcessInfo *member, int pipe_end) {
    if (!process_is_in_own_group(member))
        return -EPERM;
    if (fcntl(pipe_end, F_SETFL, O_ASYNC) < 0 || fcntl(pipe_end, F_SETSIG, SIGKILL) < 0)
        return -errno;
    if (!process_is_running(member) || getpgid(member->pid) != member->group)
        return -ESRCH;
    return outcome(fcntl(pipe_end, F_SETOWN, -member->group));
}

void signal_own_process(int signal) {
    kill(getpid(), signal);
}

int signal_own_thread(pid_t tid, int signal) {
    return outcome(syscall(SYS_tgkill, getpid(), tid, signal));
}

int signal_own_thread_again(pid_t tid, siginfo_t *info) {
    return outcome(syscall(SYS_rt_tgsigqueueinfo, getpid(), tid, info->si_signo, info));
}
