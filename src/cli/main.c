#include <stdio.h>

#include "base/exit_code.h"
#include "base/json_arena.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"

static void print_usage(FILE *stream) {
    AUTO_BUFFER Buffer text = {0};
    help_append_overview(&text);
    (void)fputs(text.data, stream);
}

int main(int argc, char **argv) {
    json_arena_install();
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    const char *name = argv[1];
    const Command *topic = argc > 2 && text_equal(name, "help") ? command_find(argv[2]) : NULL;
    if (topic && topic->summary)
        return topic->run(2, (char *[]){argv[2], "--help", NULL});
    if (text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help")) {
        print_usage(stdout);
        return 0;
    }
    if (text_equal(name, "--version")) {
        puts("heeler " HEELER_VERSION);
        return 0;
    }
    const Command *command = command_find(name);
    if (command)
        return command->run(argc - 1, argv + 1);
    say("'%s' is not a command. To launch a job, use `heeler run` or `heeler watch`; `heeler --help` lists "
        "the others",
        name);
    return EXIT_USAGE;
}
