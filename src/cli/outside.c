#include "cli/outside.h"

#include <limits.h>

#include "model/merge.h"
#include "node/probe/ranks.h"
#include "node/probe/target.h"

#define SOURCES_TIMEOUT (2 * SECOND)
#define SECRETS_TIMEOUT (5 * SECOND)

pid_t outside_process_of(pid_t id) {
    AUTO_FREE char *status = proc_read_thread(id, id, "status");
    return (pid_t)proc_field_integer(status, "Tgid:", id);
}

/* A process that is in several trees is kept in the largest, where it comes after its parent. Empties the
 * trees. */
static SeenProcessList join_trees(SeenProcessList *trees, size_t count) {
    AUTO_NUMBERS Numbers taken = {0};
    for (size_t i = 0; i < count; i++)
        for (size_t j = 1; j < trees[i].count; j++)
            numbers_add(&taken, trees[i].items[j]->pid);
    SeenProcessList processes = {0};
    for (SeenProcessList *tree = trees; tree < trees + count; tree++) {
        numbers_sort(&taken);
        if (tree->count > 0 && !numbers_contain(&taken, tree->items[0]->pid)) {
            list_extend(&SeenProcessList_type, &processes, tree);
            numbers_add(&taken, tree->items[0]->pid);
        }
        SeenProcessList_release(tree);
    }
    return processes;
}

static void learn_secrets(Secrets *secrets, SeenProcessList *processes) {
    secrets_add_words(secrets, environ);
    secrets_take_from(secrets, processes);
}

void outside_learn_secrets(const pid_t *pids, size_t count, Secrets *secrets) {
    AUTO_FREE SeenProcessList *trees = xcalloc(count + 1, sizeof *trees);
    probe_trees(pids, count, &(ProbeOptions){.deadline = clock_now() + SECRETS_TIMEOUT, .skip_sockets = true},
                trees);
    AUTO(SeenProcessList_release) SeenProcessList processes = join_trees(trees, count);
    learn_secrets(secrets, &processes);
}

SeenProcessList outside_look(const pid_t *pids, size_t count, const ProbeOptions *options, Numbers *gone) {
    AUTO_FREE SeenProcessList *trees = xcalloc(count + 1, sizeof *trees);
    probe_trees(pids, count, options, trees);
    for (size_t i = 0; i < count; i++)
        if (trees[i].count == 0)
            numbers_add(gone, pids[i]);
    SeenProcessList processes = join_trees(trees, count);
    probe_add_sources(&SeenProcessList_type, &processes, NULL, clock_now() + SOURCES_TIMEOUT);
    AUTO(secrets_release) Secrets secrets = {0};
    learn_secrets(&secrets, &processes);
    secrets_redact(&secrets, &SeenProcessList_type, &processes);
    return processes;
}

Snapshot *outside_snapshot(const SeenProcessList *processes) {
    AUTO_MODEL Snapshot *found = ranks_find(processes);
    if (!found)
        return NULL;
    found->trigger = TRIGGER_WHY;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    FOR_EACH (rank, found->ranks)
        rank->host = text_new(host);
    return snapshot_merge(&(SnapshotList){.items = &found, .count = 1});
}
