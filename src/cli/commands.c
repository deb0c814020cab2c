#include "cli/commands.h"

#include <string.h>

#include "base/exit_code.h"
#include "base/file.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/run_options.h"

#define OPTION(name_, value_, summary_) {.name = (name_), .value_name = (value_), .summary = (summary_)}
#define OPTIONS(...)                                         \
    (const OptionGroup[]) {                                  \
        {"Options", (const Option[]){__VA_ARGS__, {0}}}, {0} \
    }

#define JOB_HELP "JOB is heeler's pid, the run id or the script."

const Command COMMANDS[] = {
    {"watch", command_watch, "Supervise the command that you already have", "-- COMMAND [ARGUMENTS]",
     "Runs the command as typed, with any launcher, and supervises whichever of its processes turn out to be "
     "ranks.",
     WATCH_OPTIONS},
    {"run", command_run, "Launch and supervise a job; takes torchrun's options", "SCRIPT [ARGUMENTS]",
     "Starts the workers, follows their progress, and when one hangs or crashes names the rank and line, "
     "ends every process, and restarts the job if it may.",
     RUN_OPTIONS},
    {"status", command_status, "Show your jobs on this host, and where each rank stands", "[JOB]",
     "Lists your jobs on this host, or shows each rank's step, pace, section and time since "
     "progress.\n" JOB_HELP,
     OPTIONS(OPTION("json", NULL, "Print JSON, with every rank"),
             OPTION("watch", NULL, "Update each second, until interrupted or the job ends"))},
    {"why", command_why, "Diagnose a running job, and leave it running", "[JOB]",
     "Diagnoses a running job now, on all its nodes, and leaves it running.\n" JOB_HELP
     " It is needed only if you have several jobs here.\n"
     "It may also be the pid of any process of a job, even of one that heeler did not start. Such a job is\n"
     "judged from outside, on this host alone.",
     OPTIONS(OPTION("json", NULL, "Print the incident as JSON, with its snapshot"),
             OPTION("for", "D", "From outside, wait this long for the ranks to move (default: 5s)"))},
    {"profile", command_profile, "Find what slows a running job", "[JOB]",
     "Samples every rank of a running job, on all its nodes, and says what holds it back: on which ranks, "
     "at\n"
     "which line, and what share of a step it costs. No rank is stopped.\n" JOB_HELP
     " It is needed only if you have several jobs here.\n"
     "It may also be the pid of any process of a job, even of one that heeler did not start. Such a job is\n"
     "sampled on this host alone.",
     OPTIONS(OPTION("for", "D", "Sample for this long, from 1s to 10m (default: 10s)"),
             OPTION("json", NULL, "Print the findings and each rank's shares as JSON"),
             OPTION("html", "FILE", "Write one self-contained page, with a flame graph that compares ranks"),
             OPTION("speedscope", "FILE", "Write the stacks in speedscope's format"))},
    {"stop", command_stop, "Stop a job on all its nodes, and wait until it has ended", "[JOB]",
     "Stops a job as SIGTERM on each of its nodes would: saves are left to finish, and the ranks have\n"
     "--shutdown-timeout to end. The job is then `interrupted`, with exit code 143.\n" JOB_HELP,
     OPTIONS(OPTION("force", NULL, "Kill the ranks at once, even in a save"))},
    {"restart", command_restart, "Start a job's ranks again, and lose no step", "[JOB]",
     "Stops all ranks at one step and starts them again from the state that they keep, to pick up an edit.\n"
     "It uses no restart. A job that would lose work, as one that keeps no state does, is left "
     "running.\n" JOB_HELP,
     OPTIONS(OPTION("force", NULL, "Restart even if work is lost"))},
    {"stacks", command_stacks, "Show the merged stacks of any processes", "PID...",
     "Shows the stacks of any processes and their descendants. Given a launcher such as torchrun, it gives a "
     "verdict too.",
     OPTIONS(OPTION("native", NULL, "Merge C and C++ frames with the Python ones"),
             OPTION("json", NULL, "Print one incident object"),
             OPTION("sample", "D", "Watch this long to measure CPU use"),
             OPTION("timeout", "D", "Give up on a process that cannot be read in this time"))},
    {"report", command_report, "Show a saved report, as text or as a page", "[FILE]",
     "Shows a saved report, incident or snapshot. Given a log folder it shows the newest report there, and "
     "given nothing, the newest of all your jobs.",
     OPTIONS(OPTION("html", "FILE", "Write one self-contained page"),
             OPTION("replay", NULL, "Decide each incident again, from its snapshot"),
             OPTION("json", NULL, "Print the report as JSON"))},
    {"doctor", command_doctor, "Check what works on this host", "",
     "Tries each thing that heeler needs of this host, and says how to mend what is degraded.\n"
     "It fails only where no job could run, as on a broken GPU, so it can serve as --node-check.",
     OPTIONS(OPTION("json", NULL, "Print the findings as JSON"))},
    {"drill", command_drill, "Rehearse failures on your own job; takes run's options", "SCRIPT [ARGUMENTS]",
     "Runs your job through a series of faults. For each it tells how soon it was noticed, whether the\n"
     "right rank was blamed, how soon the job made a step again, and whether it resumed or began again.\n"
     "It takes run's options, and specs given with --inject are then the series.\n"
     "The job reads your files but cannot change them, and has no network.",
     DRILL_OPTIONS},
    {"beat", command_beat, "Tell the supervisor of progress, from a shell script", "[STEP]",
     "Tells heeler run that this rank has made progress. Outside a job it does nothing.", NULL},
    {"completion", command_completion, "Print the completion script for a shell", "bash|zsh",
     "Prints a shell's completion script. To use it at once: source <(heeler completion bash)", NULL},
    {.name = "_capture", .run = command_capture},
    {.name = "_gpus", .run = command_gpus},
    {.name = "_kill-children", .run = command_kill_children},
    {.name = "_last-words", .run = command_last_words},
    {.name = "_manual", .run = command_manual},
    {.name = "_record", .run = command_record},
    {.name = "_schema", .run = command_schema},
    {.name = "_shell", .run = command_shell},
    {0},
};

const Command *command_find(const char *name) {
    const Command *command = COMMANDS;
    while (command->name && !text_equal(command->name, name))
        command++;
    return command->name ? command : NULL;
}

const Option *command_next_option(const Command *command, const Option *option) {
    return command->options ? option_next(command->options, option) : NULL;
}

bool command_takes_script(const Command *command) {
    return text_ends_with(command->operands, "[ARGUMENTS]");
}

int command_print(const Buffer *text) {
    int result = fd_write_all(STDOUT_FILENO, text->data, text->length);
    if (result < 0)
        say("cannot write to standard output: %s", strerror(-result));
    return result < 0 ? EXIT_FAILURE : 0;
}

static int print_help(const Command *command) {
    AUTO_BUFFER Buffer help = {0};
    buffer_printf(&help, "Usage: heeler %s", command->name);
    for (const Option *option = NULL; (option = command_next_option(command, option));)
        buffer_printf(&help, " [--%s%s%s]", option->name, option->value_name ? " " : "",
                      text_or(option->value_name, ""));
    buffer_printf(&help, "%s%s\n\n%s\n%s", *command->operands ? " " : "", command->operands,
                  command->description, command->options ? "\n" : "");
    for (const Option *option = NULL; (option = command_next_option(command, option));)
        buffer_printf(&help, "  --%-10s %s\n", option->name, option->summary);
    return command_print(&help);
}

static bool read_switch(const Command *command, const char *word, SimpleArguments *arguments) {
    bool known = false;
    for (const Option *option = NULL; (option = command_next_option(command, option));)
        known |= !option->value_name && text_starts_with(word, "--") && text_equal(word + 2, option->name);
    arguments->json |= text_equal(word, "--json");
    arguments->watch |= text_equal(word, "--watch");
    arguments->force |= text_equal(word, "--force");
    return known;
}

/* What follows the name of an option that takes a value: "=VALUE" or "". NULL for any other word. */
static const char *after_name(const Command *command, const char *word) {
    for (const Option *option = NULL; (option = command_next_option(command, option));) {
        if (!option->value_name || !text_starts_with(word, "--") || !text_starts_with(word + 2, option->name))
            continue;
        const char *rest = word + 2 + strlen(option->name);
        if (!*rest || *rest == '=')
            return rest;
    }
    return NULL;
}

static const char **value_for(const char *word, SimpleArguments *arguments) {
    if (text_starts_with(word, "--html"))
        return &arguments->html;
    return text_starts_with(word, "--speedscope") ? &arguments->speedscope : &arguments->value;
}

int command_read_arguments(int argc, char **argv, SimpleArguments *arguments) {
    const Command *command = command_find(argv[0]);
    *arguments = (SimpleArguments){0};
    bool only_operands = false;
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i], *rest = after_name(command, word);
        if (only_operands || word[0] != '-') {
            if (arguments->operand || !*command->operands) {
                say("'%s' is one argument too many; see `heeler %s --help`", word, command->name);
                return EXIT_USAGE;
            }
            arguments->operand = word;
        } else if (text_equal(word, "--")) {
            only_operands = true;
        } else if (text_equal(word, "--help") || text_equal(word, "-h")) {
            return print_help(command);
        } else if (rest) {
            *value_for(word, arguments) = *rest ? rest + 1 : i + 1 < argc ? argv[++i] : "";
        } else if (!read_switch(command, word, arguments)) {
            say("%s has no option %s; see `heeler %s --help`", command->name, word, command->name);
            return EXIT_USAGE;
        }
    }
    return COMMAND_GOES_ON;
}
