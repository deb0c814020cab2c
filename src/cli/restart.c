#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "model/model.h"

#define PATIENCE (2 * MINUTE)

int command_restart(int argc, char **argv) {
    SimpleArguments arguments;
    int exit_code = command_read_arguments(argc, argv, &arguments);
    if (exit_code != COMMAND_GOES_ON)
        return exit_code;
    Error error;
    AUTO(JobStatusList_release) JobStatusList jobs = jobs_list(arguments.operand);
    const JobStatus *job = jobs_choose(&jobs, arguments.operand, &error);
    AUTO_MODEL Answer *answer =
        job ? job_order(job, arguments.force ? "force-restart" : "restart", "restarted", PATIENCE, &error)
            : NULL;
    if (!answer) {
        say("%s", error.text);
        return EXIT_FAILURE;
    }
    AUTO_BUFFER Buffer text = {0};
    buffer_printf(&text, "job %d is ", job->pid);
    text_append_printable(&text, answer->done);
    buffer_append_text(&text, "\n");
    return command_print(&text);
}
