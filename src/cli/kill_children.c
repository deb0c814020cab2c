/* `heeler _kill-children`: ends every other descendant of the process that runs it, and waits until they have
 * gone. The caller's own children stay as zombies, for whoever is waiting for them. */
#include <signal.h>
#include <string.h>
#include <time.h>

#include "base/say.h"
#include "cli/commands.h"
#include "proc/sweep.h"

#define FREEZE_ROUNDS 100

static bool is_live(const ProcessInfo *process) {
    return process->pid != getpid() && !process_is_zombie(process);
}

/* The caller is no subreaper, so an orphan would leave its tree. A stopped process can neither fork nor
 * exit, so the tree is frozen before anything in it is killed. */
static void freeze_descendants(pid_t root, ProcessList *frozen) {
    for (int round = 0, running = 1; running && round < FREEZE_ROUNDS; round++) {
        process_list_release(frozen);
        process_list_tree(root, frozen);
        running = 0;
        for (size_t i = 1; i < frozen->count; i++)
            if (is_live(&frozen->items[i]) && !strchr("Tt", frozen->items[i].state))
                running += process_signal(&frozen->items[i], SIGSTOP) == 0;
        if (running)
            nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
}

static bool wait_until_gone(const ProcessInfo *process, Nanos deadline) {
    while (process_is_running(process) && clock_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    return !process_is_running(process);
}

int command_kill_children(int argc, char **argv) {
    (void)argc;
    (void)argv;
    AUTO(process_list_release) ProcessList tree = {0};
    freeze_descendants(getppid(), &tree);
    for (size_t i = tree.count; i-- > 1;)
        if (is_live(&tree.items[i]))
            process_signal(&tree.items[i], SIGKILL);
    int survivors = 0;
    Nanos deadline = clock_now() + SWEEP_PATIENCE;
    for (size_t i = 1; i < tree.count; i++) {
        if (!is_live(&tree.items[i]) || wait_until_gone(&tree.items[i], deadline))
            continue;
        say("SIGKILL could not end %s (pid %d)", tree.items[i].name, tree.items[i].pid);
        survivors++;
    }
    return survivors > 0;
}
