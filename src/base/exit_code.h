/* The exit codes that are heeler's own. */
#pragma once

#include <sys/wait.h>

enum {
    EXIT_USAGE = 2,
    EXIT_HANG = 124,
    EXIT_SUPERVISOR = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

/* As a shell gives it. */
static inline int exit_code_from_status(int status) {
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}
