/* `heeler watch`: a job whose one worker is a command as the user typed it. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/duration.h"
#include "base/exit_code.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "cli/run_settings.h"

const OptionGroup WATCH_OPTIONS[] = {
    {"Hooks", RUN_HOOK_OPTIONS},
    {"Stalls and hangs", RUN_HANG_OPTIONS},
    {"Restarting and stopping", RUN_STOP_OPTIONS},
    {"Where one heeler meets those of other nodes", RUN_NODE_OPTIONS},
    {"Rehearsing failures", RUN_FAULT_OPTIONS},
    {0},
};

/* MPICH passes its ranks a descriptor, and a shell's <(...) does too. */
static void list_inherited_descriptors(Numbers *fds) {
    DIR *directory = opendir("/proc/self/fd");
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            numbers_add(fds, fd);
    }
    if (directory)
        closedir(directory);
}

static uint64_t list_ignored_signals(void) {
    uint64_t ignored = 0;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            ignored |= UINT64_C(1) << (number - 1);
    }
    return ignored;
}

static Surroundings describe_surroundings(void) {
    Surroundings found = {.ignored_signals = list_ignored_signals()};
    list_inherited_descriptors(&found.fds);
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    found.shares_terminal = terminal >= 0;
    return found;
}

int command_watch(int argc, char **argv) {
    Error error;
    AUTO(run_options_release) AgentConfig config = {0};
    int result =
        settings_parse(WATCH_OPTIONS, argc, argv, &(Settings){.config = &config, .watches = true}, &error);
    if (result == OPTIONS_ASK_FOR_HELP)
        return help_print(command_find("watch"), argv);
    if (result < 0) {
        say("%s", error.text);
        return EXIT_USAGE;
    }
    if (text_equal(path_base_name(config.launch.arguments.items[0]), "srun"))
        say("warning: srun's tasks are not this command's children, so heeler will see no rank. "
            "Write `srun ... heeler watch -- COMMAND`");
    config.launch.surroundings = describe_surroundings();
    return command_run_job(&config);
}
