/* `heeler _manual` prints the manual page, which the build installs. */
#include "cli/commands.h"

static const char HEAD[] =
    ".TH HEELER 1 \"\" \"heeler " HEELER_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "heeler \\- supervise distributed training, and name the rank and line of a hang or crash\n"
    ".SH SYNOPSIS\n";

static const char TAIL[] =
    ".SH DURATIONS\n"
    "D is a duration: 90, 1.5, 500ms, 90s, 10m, 2h, 1h30m, 01:30:00 or 1\\-12:00:00. 0 or off disables a "
    "limit.\n"
    "With none of the limits set, heeler never stops a job for being slow.\n"
    ".SH EXIT STATUS\n"
    "After a crash, heeler run exits with the culprit's own code, or 128 plus its signal. Otherwise:\n"
    ".TP\n.B 0\nEvery rank ended with 0, or another command could answer.\n"
    ".TP\n.B 1\nheeler doctor found a check broken.\n"
    ".TP\n.B 2\nBad usage. Nothing was started.\n"
    ".TP\n.B 124\nA hang or a missed deadline.\n"
    ".TP\n.B 125\nheeler could not do its job: rendezvous failed, a node was lost, a port is taken, "
    "or output was lost.\n"
    ".TP\n.B 126, 127\nThe program cannot be run, or is not there.\n"
    ".TP\n.B 128 + signal\nheeler was told to stop.\n"
    ".SH ENVIRONMENT\n"
    "Each option of heeler run has the variable named with it above. A flag wins over its variable.\n"
    ".TP\n.B HEELER_TOKEN\nThe secret that a job's nodes prove to each other.\n"
    ".TP\n.B NO_COLOR\nUnless empty, turns off colour, which is used on a terminal only.\n"
    ".TP\n.B PYTHON_EXEC\nThe Python that runs the script.\n"
    ".SH FILES\n"
    ".TP\n.I $XDG_STATE_HOME/heeler/reports\n"
    "The reports of the latest jobs that had an incident and no \\-\\-report.\n"
    "XDG_STATE_HOME is \\(ti/.local/state unless it is set.\n";

static void append_escaped(Buffer *out, const char *text) {
    for (; *text; text++) {
        if (*text == '-')
            buffer_append_text(out, "\\-");
        else if (*text == '\\')
            buffer_append_text(out, "\\e");
        else if (*text == '\'')
            buffer_append_text(out, "\\(aq");
        else if (*text == '\n')
            buffer_append_text(out, "\n\\&");
        else
            buffer_append(out, text, 1);
    }
}

static void append_between(Buffer *out, const char *before, const char *text, const char *after) {
    buffer_append_text(out, before);
    append_escaped(out, text);
    buffer_append_text(out, after);
}

static void append_option(Buffer *out, const Option *option, bool with_variable) {
    buffer_append_text(out, ".TP\n");
    if (option->letter)
        buffer_printf(out, "\\fB\\-%c\\fR, ", option->letter);
    append_between(out, "\\fB\\-\\-", option->name, "\\fR");
    if (option->value_name)
        append_between(out, " \\fI", option->value_name, "\\fR");
    append_between(out, "\n\\&", option->summary, ".\n");
    if (option->fallback)
        append_between(out, "Default: ", option->fallback, ".\n");
    if (with_variable && *option_variable(option).text)
        append_between(out, "Variable: ", option_variable(option).text, ".\n");
    if (with_variable && *option_torchrun_variable(option).text)
        append_between(out, "torchrun\\(aqs: ", option_torchrun_variable(option).text, ".\n");
}

static void append_command(Buffer *out, const Command *command) {
    append_between(out, ".SS heeler ", command->name, "\n");
    append_between(out, "\\&", command->description, "\n");
    for (const Example *example = command->examples; example->arguments; example++) {
        append_between(out, ".TP\n\\fBheeler ", example->arguments, "\\fR\n");
        append_between(out, "\\&", example->purpose, "\n");
    }
    bool is_run = command->run == command_run;
    for (const OptionGroup *group = command->options; group && group->title; group++) {
        if (is_run)
            append_between(out, ".SS heeler run: ", group->title, "\n");
        for (const Option *option = group->options; option->name; option++)
            append_option(out, option, is_run);
        if (!is_run) /* Any further groups are run's. */
            break;
    }
}

int command_manual(int argc, char **argv) {
    (void)argc;
    (void)argv;
    AUTO_BUFFER Buffer page = {0};
    buffer_append_text(&page, HEAD);
    for (const Command *command = COMMANDS; command->name; command++) {
        if (!command->summary)
            continue;
        append_between(&page, "\\fBheeler ", command->name, command->options ? "\\fR [OPTIONS] " : "\\fR ");
        append_between(&page, "\\fI", command->operands, "\\fR\n.br\n");
    }
    buffer_append_text(&page, "\\fBheeler \\-\\-version\\fR\n.SH COMMANDS\n");
    for (const Command *command = COMMANDS; command->name; command++)
        if (command->summary)
            append_command(&page, command);
    buffer_append_text(&page, TAIL);
    return command_print(&page);
}
