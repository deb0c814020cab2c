#include "cli/outside_pack.h"

#include <errno.h>

#include "base/text.h"
#include "cli/outside.h"
#include "core/verdict/stack.h"
#include "node/probe/peers.h"
#include "node/probe/ranks.h"
#include "node/probe/target.h"
#include "node/probe/unnumbered.h"
#include "node/proc/tree.h"

#define SAMPLE (100 * MILLISECOND)
#define READ_TIMEOUT (5 * SECOND)

void pack_release(Pack *pack) {
    numbers_release(&pack->pids);
}

static SeenProcessList look(const pid_t *pids, size_t count, Nanos sample) {
    ProbeOptions options = {.native = sample ? NATIVE_FRAMES_WITHOUT_PYTHON : NATIVE_FRAMES_NONE,
                            .sample_gap = sample,
                            .deadline = clock_now() + sample + READ_TIMEOUT,
                            .claims = true,
                            .skip_sockets = true};
    AUTO_NUMBERS Numbers gone = {0};
    return outside_look(pids, count, &options, &gone);
}

static bool run_one_program(pid_t one, pid_t other) {
    AUTO_FREE char *first = proc_read_link(target_path(&(Target){.live_tid = one}, "exe").text);
    AUTO_FREE char *second = proc_read_link(target_path(&(Target){.live_tid = other}, "exe").text);
    return first && text_equal(first, second);
}

static bool has_any(const ProcessList *processes, const Numbers *pids) {
    FOR_EACH (pid, *pids)
        if (process_list_has(processes, pid))
            return true;
    return false;
}

/* It is there for its parent's sake, as a DataLoader's worker is. */
static bool is_worker(const SeenProcess *process) {
    FrameList frames = OR_EMPTY(LIST_AT(process->threads, 0))->frames;
    FOR_EACH (frame, frames)
        if (text_contains(frame->file, "/multiprocessing/") && text_equal(frame->function, "_bootstrap"))
            return true;
    return stack_read(frames).role == ROLE_SERVICE;
}

/* With no ranks, a Python is a job by itself, and so is the only one below a shell. */
static int take_alone(const SeenProcessList *below, Pack *pack, Error *error) {
    AUTO_NUMBERS Numbers inside = {0};
    FOR_EACH (process, *below) {
        bool is_inside = numbers_contain(&inside, process->parent);
        if (process->python && !is_inside)
            numbers_add(&pack->pids, process->pid);
        if (process->python || is_inside)
            numbers_add(&inside, process->pid);
        numbers_sort(&inside);
    }
    const SeenProcess *top = OR_EMPTY(LIST_AT(*below, 0));
    if (pack->pids.count == 1)
        return 0;
    if (top->problem && top->threads.count > 0)
        return error_set(error, -EPERM, "found no job around pid %d: %.900s", top->pid, top->problem);
    return error_set(error, -ESRCH, "found no job around pid %d; `heeler stacks %d` shows its stacks",
                     top->pid, top->pid);
}

/* A worker runs the same program as its rank, and that either runs its launcher's or was started by a shell.
 */
static int find_unnumbered(pid_t pid, Pack *pack, Error *error) {
    AUTO(process_list_release) ProcessList lineage = {0};
    process_list_lineage(pid, &lineage);
    AUTO(SeenProcessList_release) SeenProcessList below = look(&pid, 1, 0);
    if (below.count == 0)
        return error_set(error, -ESRCH, "pid %d has ended", pid);
    *pack = (Pack){unnumbered_find(&below), true};
    bool climbs = below.items[0]->python != NULL;
    for (size_t i = 1; i < lineage.count && climbs && pack->pids.count == 0; i++) {
        pid_t above = lineage.items[i].pid;
        climbs = run_one_program(above, pid);
        if (above == 1 && !climbs)
            break; /* that would be the whole host */
        AUTO(SeenProcessList_release) SeenProcessList wider = look(&above, 1, 0);
        pack->pids = unnumbered_find(&wider);
        if (climbs && wider.count > 0 && is_worker(below.items[0]))
            value_assign(&SeenProcessList_type, &below, &wider);
        else if (!has_any(&lineage, &pack->pids))
            numbers_release(&pack->pids);
    }
    return pack->pids.count > 0 ? 0 : take_alone(&below, pack, error);
}

int pack_find(pid_t pid, Pack *pack, Error *error) {
    int result = peers_find(pid, READ_TIMEOUT, &pack->pids, error);
    if (result < 0 || pack->pids.count > 1)
        return result;
    if (pack->pids.count == 0)
        return find_unnumbered(pid, pack, error);
    /* Slurm's one task on this node may be a launcher. */
    AUTO(SeenProcessList_release) SeenProcessList below = look(pack->pids.items, 1, 0);
    AUTO_NUMBERS Numbers unnumbered = unnumbered_find(&below);
    if (unnumbered.count > 0) {
        pack->imposed = true;
        pack->pids.count = 0;
        numbers_add_all(&pack->pids, &unnumbered);
    }
    return 0;
}

Snapshot *pack_look(const Pack *pack) {
    AUTO(SeenProcessList_release)
    SeenProcessList processes = look(pack->pids.items, pack->pids.count, SAMPLE);
    if (pack->imposed)
        ranks_impose(&processes, &pack->pids);
    return outside_snapshot(&processes);
}
