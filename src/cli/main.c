#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/exit_code.h"
#include "base/json.h"
#include "base/say.h"
#include "cli/commands.h"

#pragma weak command_run
#pragma weak command_why
#pragma weak command_stacks
#pragma weak command_report
#pragma weak command_beat
#pragma weak command_capture
#pragma weak command_last_words
#pragma weak command_notify

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL for those that heeler runs itself */
} COMMANDS[] = {
    {"run", command_run, "Launch and supervise a job; takes torchrun's options"},
    {"why", command_why, "Diagnose a running job, and leave it running"},
    {"stacks", command_stacks, "Show the merged stacks of any processes"},
    {"report", command_report, "Show a saved report"},
    {"beat", command_beat, "Tell the supervisor of progress, from a shell script"},
    {"_capture", command_capture, NULL},
    {"_last-words", command_last_words, NULL},
    {"_notify", command_notify, NULL},
};

static void print_usage(FILE *stream) {
    (void)fputs("Usage: heeler COMMAND [ARGUMENTS]\n\nA supervisor for distributed training.\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (COMMANDS[i].summary)
            (void)fprintf(stream, "  %-8s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    (void)fputs("\n`heeler COMMAND --help` tells more, and `heeler --version` gives the version.\n", stream);
}

int main(int argc, char **argv) {
    json_set_alloc_funcs(xmalloc, free);
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        puts("heeler " HEELER_VERSION);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (strcmp(name, COMMANDS[i].name) == 0)
            return COMMANDS[i].run(argc - 1, argv + 1);
    say("'%s' is not a command. To launch a job, use `heeler run`; `heeler --help` lists the others", name);
    return EXIT_USAGE;
}
