/* What --help prints, from the table of commands. */
#include <string.h>

#include "base/duration.h"
#include "base/text.h"
#include "cli/commands.h"

/* The groups of options that -h shows, so that it stays short. */
#define BRIEF_GROUPS 4

static void append_examples(Buffer *out, const Example *examples) {
    int width = 0;
    for (const Example *example = examples; example->arguments; example++)
        width = MAX(width, (int)strlen(example->arguments));
    for (const Example *example = examples; example->arguments; example++)
        buffer_printf(out, "$ heeler %-*s  # %s\n", width, example->arguments, example->purpose);
}

void help_append_overview(Buffer *out) {
    static const Example USUAL[] = {
        {"watch -- accelerate launch train.py", "Supervise the command that you already have"},
        {"run --nproc-per-node 8 train.py", "Launch a job, in place of torchrun"},
        {"why", "My job hangs: which rank, at which line?"},
        {"profile", "My job is slow: which rank, at which line?"},
        {0},
    };
    buffer_append_text(out, "Usage: heeler COMMAND [ARGUMENTS]\n\n");
    append_examples(out, USUAL);
    buffer_append_text(out, "\nheeler is a supervisor for distributed training. Its commands are:\n\n");
    for (const Command *command = COMMANDS; command->name; command++)
        if (command->summary)
            buffer_printf(out, "  %-11s %s\n", command->name, command->summary);
    buffer_append_text(out,
                       "\n`heeler COMMAND --help` tells more, and `heeler --version` gives the version.\n");
}

static void append_launch_options(Buffer *out, const Command *command, bool is_brief) {
    const OptionGroup *group = command->options;
    for (; group->title && !(is_brief && group == command->options + BRIEF_GROUPS); group++)
        options_append_help(group, out);
    if (group->title)
        buffer_printf(out, "\n`heeler %s --help` has the other options too.", command->name);
    buffer_printf(out,
                  "\nDefaults are in brackets. Each option has a variable, such as HEELER_MAX_RESTARTS%s.\n"
                  "D is a duration: " DURATION_EXAMPLES ".\n",
                  command->run == command_watch ? "" : ",\nand torchrun's PET_ variables work too");
}

int help_print(const Command *command, char **argv) {
    bool is_brief = true;
    for (; *argv; argv++)
        is_brief &= !text_starts_with(*argv, "--h") || !text_starts_with("--help", *argv);
    AUTO_BUFFER Buffer help = {0};
    buffer_printf(&help, "Usage: heeler %s%s%s%s\n\n", command->name, command->options ? " [OPTIONS]" : "",
                  *command->operands ? " " : "", command->operands);
    append_examples(&help, command->examples);
    buffer_printf(&help, "\n%s\n", command->description);
    if (command_takes_script(command)) {
        append_launch_options(&help, command, is_brief);
        return command_print(&help);
    }
    buffer_append_text(&help, command->options ? "\n" : "");
    for (const Option *option = NULL; (option = command_next_option(command, option));) {
        AUTO_FREE char *usage = xformat("%s %s", option->name, option->value_name ? option->value_name : "");
        buffer_printf(&help, "  --%-16s %s\n", usage, option->summary);
    }
    return command_print(&help);
}
