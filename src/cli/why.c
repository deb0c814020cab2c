#include <getopt.h>
#include <stdio.h>

#include "base/exit_code.h"
#include "base/say.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "report/text.h"

#define PATIENCE (90 * SECOND)

static const char HELP[] =
    "Usage: heeler why [JOB] [--json]\n\n"
    "Diagnoses a running job now, on all its nodes, and leaves it running.\n\n"
    "  JOB      heeler's pid, the run id or the script; needed only if you have several jobs here\n"
    "  --json   Print the incident as JSON, with the snapshot that it was decided from\n";

static int diagnose(const char *name, bool as_json) {
    Error error;
    json_auto_t *jobs = jobs_list();
    const json_t *job = jobs_choose(jobs, name, &error);
    json_auto_t *incident = job ? job_ask(job, "why", PATIENCE, &error) : NULL;
    if (!incident) {
        say("%s", error.text);
        return EXIT_FAILURE;
    }
    AUTO_BUFFER Buffer text = {0};
    if (as_json) {
        json_append_to(&text, incident, JSON_INDENT(1));
        buffer_append_text(&text, "\n");
    } else {
        incident_to_text(&text, incident, &(TextStyle){.colour = terminal_wants_colour(STDOUT_FILENO)});
    }
    return fputs(buffer_text(&text), stdout) < 0;
}

int command_why(int argc, char **argv) {
    static const struct option OPTIONS[] = {
        {"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};
    bool as_json = false;
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "h", OPTIONS, NULL)) != -1;) {
        if (option == 'h')
            return fputs(HELP, stdout) < 0;
        if (option != 'j') {
            say("why has no option %s; it takes --json", argv[optind - 1]);
            return EXIT_USAGE;
        }
        as_json = true;
    }
    if (argc - optind > 1) {
        say("why takes one job, not %d", argc - optind);
        return EXIT_USAGE;
    }
    return diagnose(argv[optind], as_json);
}
