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

#define EXAMPLES(...)    \
    (const Example[]) {  \
        __VA_ARGS__, {0} \
    }

#define JOB_HELP \
    "JOB is heeler's pid, the run id or the script. It is needed only if you have several jobs here."
#define ANY_PID_HELP                                                                                     \
    JOB_HELP "\nIt may also be the pid of any process of a job that heeler did not start, on this host " \
             "alone."

const Command COMMANDS[] = {
    {"watch", command_watch, "Supervise the command that you already have", "-- COMMAND [ARGUMENTS]",
     EXAMPLES({"watch -- accelerate launch train.py", "Name the line of a stall or crash"},
              {"watch --hang-timeout auto -- torchrun train.py", "Also end a job that hangs"},
              {"watch --max-restarts 3 -- python train.py", "Run the command again after a failure"}),
     "Runs the command as typed, with any launcher, and supervises those of its processes that are ranks.",
     WATCH_OPTIONS},
    {"run", command_run, "Launch and supervise a job; takes torchrun's options", "SCRIPT [ARGUMENTS]",
     EXAMPLES({"run --nproc-per-node 8 train.py", "Eight ranks, as with torchrun"},
              {"run --hang-timeout auto train.py", "End it if it hangs, and say why"},
              {"run --max-restarts 10 --keep train.py", "Restart at the step that failed"},
              {"run --nnodes 2 --node-rank 1 --master-addr n0 train.py", "Be one of two nodes"}),
     "Starts the ranks and follows their progress. When one hangs or crashes, it names the rank and the\n"
     "line, ends every process, and restarts the job if it may. It takes torchrun's options.",
     RUN_OPTIONS},
    {"status", command_status, "Show your jobs on this host, and where each rank stands", "[JOB]",
     EXAMPLES({"status", "List your jobs, or show the only one"},
              {"status --watch train.py", "Follow one job's ranks"},
              {"status --json", "Give a program the same"}),
     "Shows each rank's step, pace, section and time since it last made progress.\n" JOB_HELP,
     OPTIONS(OPTION("json", NULL, "Print JSON, with every rank"),
             OPTION("watch", NULL, "Update each second, until interrupted or the job ends"))},
    {"why", command_why, "Say what a running job is waiting for, and leave it running", "[JOB]",
     EXAMPLES({"why", "Name the rank and line that hold your job up"},
              {"why 4242", "The same for any job, by one of its pids"},
              {"why --json", "Keep the evidence, for `heeler report`"}),
     "Reads every rank of a running job, on all its nodes, and leaves it running.\n" ANY_PID_HELP,
     OPTIONS(OPTION("json", NULL, "Print the incident as JSON, with its snapshot"),
             OPTION("for", "D", "From outside, wait this long for the ranks to move (default: 5s)"))},
    {"profile", command_profile, "Find what slows a running job", "[JOB]",
     EXAMPLES({"profile", "Name the ranks and lines that slow your job"},
              {"profile --for 1m 4242", "Sample any job for longer, by one of its pids"},
              {"profile --html profile.html", "Compare the ranks in a flame graph"}),
     "Samples every rank of a running job, on all its nodes, and says what holds it back: on which\n"
     "ranks, at which line, and what share of a step it costs. No rank is stopped.\n" ANY_PID_HELP,
     OPTIONS(OPTION("for", "D", "Sample for this long, from 1s to 10m (default: 10s)"),
             OPTION("json", NULL, "Print the findings and each rank's shares as JSON"),
             OPTION("html", "FILE", "Write one self-contained page, with a flame graph that compares ranks"),
             OPTION("speedscope", "FILE", "Write the stacks in speedscope's format"))},
    {"stop", command_stop, "Stop a job on all its nodes, and wait until it has ended", "[JOB]",
     EXAMPLES({"stop", "Stop your job, and let it finish a save"}, {"stop train.py", "Stop one of several"},
              {"stop --force", "Kill it now"}),
     "Stops a job as SIGTERM on each of its nodes would: saves are left to finish, and the ranks have\n"
     "--shutdown-timeout to end. The job is then `interrupted`, with exit code 143.\n" JOB_HELP,
     OPTIONS(OPTION("force", NULL, "Kill the ranks at once, even in a save"))},
    {"restart", command_restart, "Start a job's ranks again, and lose no step", "[JOB]",
     EXAMPLES({"restart", "Pick up an edit to the script"},
              {"restart train.py", "Restart one of several jobs"},
              {"restart --force", "Restart a job that keeps no state"}),
     "Stops all ranks at one step, and starts them again from the state that they keep. It uses no\n"
     "restart. A job that would lose work, as one that keeps no state does, is left running.\n" JOB_HELP,
     OPTIONS(OPTION("force", NULL, "Restart even if work is lost"))},
    {"stacks", command_stacks, "Show the merged stacks of any processes", "PID...",
     EXAMPLES({"stacks 4242", "Show where a process and its descendants are"},
              {"stacks --native 4242", "With their C and C++ frames"},
              {"stacks --json 4242 4243", "Give a program those of two processes"}),
     "Shows the stacks of these processes and their descendants, with equal ones folded, and leaves\n"
     "them running. Given a launcher such as torchrun, it finds the ranks and gives a verdict too.",
     OPTIONS(OPTION("native", NULL, "Merge C and C++ frames with the Python ones"),
             OPTION("json", NULL, "Print one incident object"),
             OPTION("sample", "D", "Watch this long for CPU use; 0 takes one look (default: 100ms if busy)"),
             OPTION("timeout", "D", "Give up on a process that cannot be read in this time (default: 10s)"))},
    {"report", command_report, "Show a saved report, as text or as a page", "[FILE]",
     EXAMPLES({"report", "Show what happened to your last job"},
              {"report logs", "The same for the last job in a --log-dir"},
              {"report --html report.html report.json", "Make a page to send to someone"}),
     "Shows a saved report. FILE may also hold one incident or one snapshot, and - is standard input.",
     OPTIONS(OPTION("html", "FILE", "Write one self-contained page; - is standard output"),
             OPTION("replay", NULL, "Decide each incident again, from its snapshot"),
             OPTION("json", NULL, "Print the report as JSON"))},
    {"doctor", command_doctor, "Check what works on this host", "",
     EXAMPLES({"doctor", "See what heeler can do here, and what to mend"},
              {"doctor --json", "Give a program the same"},
              {"run --node-check 'heeler doctor' train.py", "Leave out nodes that are broken"}),
     "Tries each thing that heeler needs of this host, and says how to mend what is degraded.\n"
     "It fails only where no job could run, as on a broken GPU.",
     OPTIONS(OPTION("json", NULL, "Print the findings as JSON"))},
    {"drill", command_drill, "Rehearse failures on your own job; takes run's options", "SCRIPT [ARGUMENTS]",
     EXAMPLES({"drill --nproc-per-node 8 train.py", "Does it recover from the usual faults?"},
              {"drill --faults kill,save --every 200 train.py", "From these two, each after 200 steps?"},
              {"drill --allow-network --nnodes 3 ... train.py", "From a lost node? Run it on each"}),
     "Runs your job through a series of faults. For each it tells how soon it was noticed, whether the\n"
     "right rank was blamed, how soon the job made a step again, and whether it resumed or began again.\n"
     "It takes run's options, and specs given with --inject are then the series.\n"
     "The job reads your files but cannot change them, and has no network.",
     DRILL_OPTIONS},
    {"beat", command_beat, "Tell the supervisor of progress, from a shell script", "[STEP]",
     EXAMPLES({"beat", "Say that this rank has made progress"},
              {"beat 120", "And that it has reached step 120"}),
     "For a shell script that heeler runs. Outside a job it does nothing.", NULL},
    {"completion", command_completion, "Print the completion script for a shell", "bash|zsh",
     EXAMPLES({"completion bash >> ~/.bash_completion", "Complete heeler's options in bash"},
              {"completion zsh > ~/.zfunc/_heeler", "In zsh, with ~/.zfunc in its fpath"}),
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
            return help_print(command, argv);
        } else if (rest) {
            *value_for(word, arguments) = *rest ? rest + 1 : i + 1 < argc ? argv[++i] : "";
        } else if (!read_switch(command, word, arguments)) {
            say("%s has no option %s; see `heeler %s --help`", command->name, word, command->name);
            return EXIT_USAGE;
        }
    }
    return COMMAND_GOES_ON;
}
