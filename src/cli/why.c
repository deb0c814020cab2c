#include "base/exit_code.h"
#include "base/say.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outside_choice.h"
#include "cli/why_outside.h"
#include "model/codec.h"
#include "view/text.h"

#define PATIENCE (90 * SECOND)
#define DEFAULT_WATCH (5 * SECOND)
#define SHORTEST_WATCH (2 * SECOND) /* the verdict takes a shorter pause for progress */

static Incident *diagnose(const char *name, Nanos watch, Error *error) {
    pid_t outsider;
    AUTO_MODEL JobStatus *job = outside_choose(name, &outsider, error);
    if (job)
        return job_ask(job, "why", &Incident_type, PATIENCE, error);
    return outsider ? why_from_outside(outsider, watch, error) : NULL;
}

static bool read_watch(const char *text, Nanos *watch) {
    int result = duration_parse(text, watch);
    if (result < 0)
        say("--for: '%s' %s; see `heeler why --help`", text, duration_problem(result));
    else if (*watch < SHORTEST_WATCH)
        say("--for must be at least %s; see `heeler why --help`", duration_format(SHORTEST_WATCH).text);
    return result == 0 && *watch >= SHORTEST_WATCH;
}

int command_why(int argc, char **argv) {
    SimpleArguments arguments;
    int exit_code = command_read_arguments(argc, argv, &arguments);
    if (exit_code != COMMAND_GOES_ON)
        return exit_code;
    Nanos watch = DEFAULT_WATCH;
    if (arguments.value && !read_watch(arguments.value, &watch))
        return EXIT_USAGE;
    Error error;
    AUTO_MODEL Incident *incident = diagnose(arguments.operand, watch, &error);
    if (!incident) {
        say("%s", error.text);
        return EXIT_FAILURE;
    }
    AUTO_BUFFER Buffer text = {0};
    if (arguments.json) {
        model_encode(&text, incident, LAYOUT_NARROW);
        buffer_append_text(&text, "\n");
    } else {
        incident_to_text(&text, incident, &(TextStyle){.colour = terminal_wants_colour(STDOUT_FILENO)});
    }
    return command_print(&text);
}
