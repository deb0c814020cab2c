#include "fault/strike.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "pulse/faults_fire.h"

static void write_to_nowhere(void) {
    static int *volatile nowhere;
    *nowhere = 0; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static void sleep_for(Nanos time) {
    struct timespec left = {time / SECOND, time % SECOND};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

int fault_signal(const Fault *fault) {
    switch (fault->kind) {
    case FAULT_KILL:
        return SIGKILL;
    case FAULT_SEGV:
        return SIGSEGV;
    case FAULT_STOP:
        return SIGSTOP;
    default:
        return 0;
    }
}

void fault_strike(const Fault *fault) {
    switch (fault->kind) {
    case FAULT_KILL:
    case FAULT_STOP:
        (void)raise(fault_signal(fault));
        break;
    case FAULT_SEGV:
        write_to_nowhere();
        break;
    case FAULT_EXIT:
        _exit(fault->exit_code);
    case FAULT_RAISE: /* as an exception that nothing catches does in C++ */
        abort();
    case FAULT_HANG:
    case FAULT_LOSE_NODE: /* the agent does the rest */
        for (;;)
            pause();
    case FAULT_SPIN:
        for (volatile unsigned turns = 0;; turns++)
            continue;
    default:
        sleep_for(fault->pause);
    }
}

void faults_strike_armed(PulsePage *page, const char *section) {
    faults_advance(page, section, STAGE_DUE);
    uint32_t next = 0;
    for (const Fault *fault; (fault = faults_take(page, section, &next));)
        fault_strike(fault);
}
