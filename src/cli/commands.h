/* One function for each command. `argv[0]` is the command's name, and the result is the exit code. */
#pragma once

#include "cli/option.h"
#include "node/agent/config.h"

int command_run(int argc, char **argv);
int command_watch(int argc, char **argv);
int command_status(int argc, char **argv);
int command_why(int argc, char **argv);
int command_profile(int argc, char **argv);
int command_stop(int argc, char **argv);
int command_restart(int argc, char **argv);
int command_stacks(int argc, char **argv);
int command_report(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_drill(int argc, char **argv);
int command_beat(int argc, char **argv);
int command_completion(int argc, char **argv);

/* What `heeler run` does once it has read its options. */
int command_run_job(const AgentConfig *config);

/* heeler, or its build, runs these itself. */
int command_capture(int argc, char **argv);
int command_gpus(int argc, char **argv);
int command_kill_children(int argc, char **argv);
int command_last_words(int argc, char **argv);
int command_manual(int argc, char **argv);
int command_record(int argc, char **argv);
int command_schema(int argc, char **argv);
int command_shell(int argc, char **argv);

typedef struct {
    const char *arguments; /* after "heeler " */
    const char *purpose;
} Example;

/* From these come the list of commands, the manual page and the shells' completion. */
typedef struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL, like all that follows, for those that heeler runs itself */
    const char *operands;
    const Example *examples; /* what people do most; ends with an empty one */
    const char *description;
    const OptionGroup *options; /* may be NULL */
} Command;

extern const Command COMMANDS[]; /* ends with a row that has no name */

const Command *command_find(const char *name);
const Option *command_next_option(const Command *command, const Option *option);

/* Its operands are a script and the script's own arguments. */
bool command_takes_script(const Command *command);

/* For commands that take a few options, and at most one other argument. */
typedef struct {
    bool json;
    bool watch;
    bool force;
    const char *html;
    const char *speedscope;
    const char *value; /* of any other option */
    const char *operand;
} SimpleArguments;

enum {
    COMMAND_GOES_ON = -1
};

/* Returns COMMAND_GOES_ON, or the exit code once it has printed the help or a complaint. */
int command_read_arguments(int argc, char **argv, SimpleArguments *arguments);

/* `argv` ends with NULL, and has the word that asked for it. Returns the exit code. */
int help_print(const Command *command, char **argv);
void help_append_overview(Buffer *out);

/* Writes to standard output, and returns the exit code. */
int command_print(const Buffer *text);
