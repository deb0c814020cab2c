/* Holds one thread still for a moment, as a debugger would, to learn its registers. No signal is sent, and
 * the kernel lets the thread go if the probe dies. A thread that was stopped stays stopped. */
#pragma once

#include <sys/types.h>

#include "probe/registers.h"

typedef struct {
    pid_t tid;
    int signal; /* one that arrived meanwhile, and is passed on */
} Halt;

/* Fails where ptrace is refused or a debugger is attached. Call halt_end from the same thread. */
int halt_begin(Halt *halt, pid_t pid, pid_t tid, Registers *registers);
void halt_end(const Halt *halt);
