#include <poll.h>

#include "base/process.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "model/model.h"

#define PATIENCE (1 * MINUTE)
#define QUIET_WAIT (3 * SECOND)
#define LOOK_GAP_MILLISECONDS 10

/* The guardian is the last of the job's processes to go. */
static void wait_for_end(const JobStatus *job, const ProcessInfo *guardian) {
    for (Nanos note_at = clock_now() + QUIET_WAIT; process_is_running(guardian);
         poll(NULL, 0, LOOK_GAP_MILLISECONDS)) {
        if (clock_now() < note_at)
            continue;
        say("waiting for job %d, whose ranks may be saving; `heeler stop --force` kills them", job->pid);
        note_at = NEVER;
    }
}

int command_stop(int argc, char **argv) {
    SimpleArguments arguments;
    int exit_code = command_read_arguments(argc, argv, &arguments);
    if (exit_code != COMMAND_GOES_ON)
        return exit_code;
    Error error;
    AUTO(JobStatusList_release) JobStatusList jobs = jobs_list(arguments.operand);
    const JobStatus *job = jobs_choose(&jobs, arguments.operand, &error);
    ProcessInfo guardian;
    bool is_in_sight = job && job_find_guardian(job, &guardian);
    AUTO_MODEL Answer *answer =
        job ? job_order(job, arguments.force ? "force-stop" : "stop", "stopped", PATIENCE, &error) : NULL;
    if (!answer) {
        say("%s", error.text);
        return EXIT_FAILURE;
    }
    if (is_in_sight)
        wait_for_end(job, &guardian);
    AUTO_BUFFER Buffer text = {0};
    buffer_printf(&text, "job %d %s ", job->pid, is_in_sight ? "has stopped" : "is stopping");
    text_append_printable(&text, answer->done);
    buffer_append_text(&text, "\n");
    return command_print(&text);
}
