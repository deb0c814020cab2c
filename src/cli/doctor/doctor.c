#include "cli/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/duration.h"
#include "base/file.h"
#include "base/send.h"
#include "base/signal_name.h"
#include "cli/doctor/check.h"

#define PATIENCE (1 * MINUTE)
#define QUICK_PATIENCE (20 * SECOND)
#define REAPING_PATIENCE (1 * SECOND)

typedef struct {
    const char *name;
    void (*run)(Diagnosis *diagnosis);
    bool is_vital; /* it can find the host unfit to run a job */
} Check;

static const Check CHECKS[] = {
    {"memory", check_memory, false},
    {"native frames", check_native_frames, false},
    {"signals", check_signals, true},
    {"children", check_children, true},
    {"python", check_python, true},
    {"torch", check_torch, false},
    {"gpus", check_gpus, true},
    {"host name", check_host_name, false},
    {"/dev/shm", check_shared_memory, false},
    {"open files", check_descriptors, false},
    {"processes", check_process_limit, false},
    {"state folder", check_state_folder, false},
};

void diagnose(Diagnosis *diagnosis, Health health, const char *fix, const char *format, ...) {
    diagnosis->health = health;
    (void)snprintf(diagnosis->fix, sizeof diagnosis->fix, "%s", fix ? fix : "");
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(diagnosis->detail, sizeof diagnosis->detail, format, arguments);
    va_end(arguments);
}

static _Noreturn void run_check(const Check *check, int answer_fd) {
    Diagnosis diagnosis = {0};
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    check->run(&diagnosis);
    _exit(fd_write_all(answer_fd, &diagnosis, sizeof diagnosis) < 0);
}

/* Returns the check's wait status. One that is stuck in the kernel is left to die when it can. */
static int end_check(pid_t pid) {
    process_kill_with_group(pid);
    int own_status = 0, status;
    Nanos deadline = clock_now() + REAPING_PATIENCE;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) >= 0 && clock_now() < deadline;) {
        if (ended == pid)
            own_status = status;
        if (ended == 0)
            usleep(1000);
    }
    return own_status;
}

static void examine(const Check *check, Nanos patience, Diagnosis *diagnosis) {
    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0)
        diagnose(diagnosis, HEALTH_BROKEN, "ulimit -u hard -n hard", "could not be tried: %m");
    if (pid == 0)
        run_check(check, ends[1]);
    AUTO_CLOSE int answer_fd = ends[0];
    fd_close(&ends[1]);
    if (pid < 0)
        return;
    bool in_time =
        poll(&(struct pollfd){.fd = answer_fd, .events = POLLIN}, 1, (int)(patience / MILLISECOND)) > 0;
    bool answered = in_time && read(answer_fd, diagnosis, sizeof *diagnosis) == sizeof *diagnosis;
    int status = end_check(pid);
    /* A Python on a busy network mount is only slow, while a driver that does not answer will hold the ranks
     * too. */
    if (!in_time)
        diagnose(diagnosis, check->run == check_gpus ? HEALTH_BROKEN : HEALTH_DEGRADED, NULL,
                 "trying it did not end within %s", duration_format(patience).text);
    else if (!answered)
        diagnose(diagnosis, check->is_vital ? HEALTH_BROKEN : HEALTH_DEGRADED, NULL,
                 "trying it ended with %s",
                 WIFSIGNALED(status) ? signal_name(WTERMSIG(status)).text : "an error");
}

CheckResultList doctor_examine(bool is_quick) {
    (void)signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    CheckResultList findings = {0};
    for (size_t i = 0; i < COUNT_OF(CHECKS); i++) {
        if (is_quick && !CHECKS[i].is_vital)
            continue;
        Diagnosis diagnosis = {0};
        examine(&CHECKS[i], is_quick ? QUICK_PATIENCE : PATIENCE, &diagnosis);
        LIST_ADD(findings, {text_new(CHECKS[i].name), diagnosis.health, text_new(diagnosis.detail),
                            text_new(*diagnosis.fix ? diagnosis.fix : NULL)});
    }
    return findings;
}
