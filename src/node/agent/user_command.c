#include "node/agent/user_command.h"

#include <inttypes.h>
#include <string.h>

#include "base/duration.h"
#include "base/exit_code.h"
#include "base/file.h"
#include "base/say.h"
#include "base/string_list.h"

#define QUIET_WAIT (5 * SECOND)

pid_t user_command_spawn(Helpers *helpers, const char *command, const Incident *input, Nanos limit,
                         HelperEnded *ended, void *context) {
    AUTO_CLOSE int fd =
        input ? helper_input_from(&Incident_type, input) : helper_input_from_bytes(&(Buffer){0});
    AUTO(string_list_release) StringList environment = {0};
    string_list_add_all(&environment, environ);
    environment_unset(&environment, "HEELER_TOKEN");
    /* A check may well start a small job of its own. */
    environment_unset(&environment, "HEELER_NODE_CHECK");
    /* Only a node's check has no incident. `heeler doctor` then leaves out what cannot fail it. */
    if (!input)
        environment_set(&environment, "HEELER_CHECKING_NODE", "1");
    AUTO_FREE char *nanos = limit ? xformat("%" PRId64, limit) : NULL;
    SpawnRequest request = {
        .path = SELF_EXECUTABLE,
        .arguments = (char *[]){"heeler", "_shell", (char *)command, nanos, NULL},
        .environment = environment.items,
        .streams = {fd, STDERR_FILENO, 0},
    };
    return fd < 0 ? fd : helpers_spawn(helpers, &request, ended, context);
}

static void on_ended(void *context, int status) {
    AwaitedCommand *awaited = context;
    int code = exit_code_from_status(status);
    AUTO_FREE char *problem = NULL;
    if (code == EXIT_HANG && clock_now() - awaited->began >= awaited->limit)
        problem = xformat("did not end within %s (--check-timeout)", duration_format(awaited->limit).text);
    else if (code)
        problem = xformat("exited with %d", code);
    awaited->began = 0;
    loop_cancel_timer(awaited->loop, &awaited->note);
    awaited->ended(awaited->context, problem);
}

static void on_long_wait(void *context) {
    const AwaitedCommand *awaited = context;
    say("waiting for the %s command, for %s at most", awaited->option, duration_format(awaited->limit).text);
}

void awaited_command_run(AwaitedCommand *awaited, const Incident *input) {
    if (awaited->began)
        return;
    Nanos now = clock_now();
    pid_t pid =
        user_command_spawn(awaited->helpers, awaited->command, input, awaited->limit, on_ended, awaited);
    if (pid < 0) {
        AUTO_FREE char *problem = xformat("could not be started: %s", strerror(-pid));
        awaited->ended(awaited->context, problem);
        return;
    }
    awaited->began = now;
    loop_set_timer(awaited->loop, &awaited->note, now + QUIET_WAIT, on_long_wait, awaited);
}
