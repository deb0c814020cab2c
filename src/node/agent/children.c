#include "node/agent/children.h"

#include <sys/wait.h>

/* A job that forks and exits without end must not keep the loop here. */
#define REAPS_AT_ONCE 4096

void children_reap(Children *children) {
    int status;
    int reaped = 0;
    for (pid_t pid; reaped < REAPS_AT_ONCE && (pid = waitpid(-1, &status, WNOHANG)) > 0; reaped++)
        if (!helpers_note_reaped(children->helpers, pid, status) &&
            !standbys_note_reaped(children->standbys, pid))
            children->ended(children->context, pid, status);
    if (reaped == REAPS_AT_ONCE)
        signal_own_process(SIGCHLD);
    children->reaped(children->context);
}

/* Standbys stay in the fork server's session, also before the agent has heard of them, until they are ranks.
 */
static bool is_agents_own(void *context, pid_t child) {
    const Children *children = context;
    pid_t server = children->fork_server->pid;
    return helpers_contain(children->helpers, child) || standbys_contain(children->standbys, child) ||
           (server && getsid(child) == server && !ranks_with_pid(children->ranks, child));
}

static bool is_dying_rank(void *context, pid_t pid) {
    const Children *children = context;
    return numbers_contain(&children->ranks->dying, pid);
}

Sweep children_new_sweep(Children *children) {
    return (Sweep){.spares = is_agents_own, .overlooks = is_dying_rank, .context = children};
}

void children_list_job(Children *children, ProcessList *list) {
    Sweep sweep = children_new_sweep(children);
    sweep_list(&sweep, list);
}
