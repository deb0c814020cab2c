/* `heeler _shell COMMAND [NANOS]`: runs a user's command within its time limit. As a subreaper it keeps what
 * the command starts apart from the job's processes, and ends it. With a limit given, the job is waiting, so
 * that is as soon as the command itself has ended. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/duration.h"
#include "base/exit_code.h"
#include "base/text.h"
#include "cli/commands.h"
#include "node/agent/on_incident.h"
#include "node/proc/spawn.h"
#include "node/proc/sweep.h"

/* Returns the command's exit code, or EXIT_HANG. */
static int wait_for(pid_t command, Nanos limit, const sigset_t *child_ended) {
    Nanos start = clock_now();
    AUTO(command_watch_release) CommandWatch watch = {0};
    int exit_code = 0;
    while (clock_now() <
           (limit ? start + limit : on_incident_deadline(&watch, start, ON_INCIDENT_PATIENCE))) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid < 0 && errno == ECHILD)
            return exit_code;
        if (pid == command)
            exit_code = exit_code_from_status(status);
        if (pid == command && limit)
            return exit_code;
        if (pid <= 0)
            sigtimedwait(child_ended, NULL, &(struct timespec){.tv_nsec = ON_INCIDENT_LOOK_GAP});
    }
    return EXIT_HANG;
}

int command_shell(int argc, char **argv) {
    Nanos limit = 0;
    if (argc < 2 || (argc > 2 && text_parse_integer(argv[2], 1, DURATION_MAX, &limit) < 0))
        return EXIT_USAGE;
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    SpawnRequest request = {
        .path = "/bin/sh", .arguments = (char *[]){"sh", "-c", argv[1], NULL}, .environment = environ};
    SpawnResult spawned;
    if (spawn_process(&request, &spawned) < 0)
        return EXIT_CANNOT_RUN;
    int exit_code = wait_for(spawned.pid, limit, &child_ended);
    sweep_run(&(Sweep){0}, SIGKILL, 0);
    return exit_code;
}
