#include "verdict/proof.h"

#include "base/alloc.h"
#include "verdict/collective.h"

/* Creating a group is not progress, so a healthy job that creates many can be seen at two different ones. */
#define JOIN_SETTLED_SECONDS 5.0
#define SHORT_TIMEOUT_SECONDS 60.0
#define WORKING_SHARE 0.2

bool debugger_is_present(const Scene *scene) {
    for (size_t i = 0; i < scene->saved_stack_count; i++)
        if (scene->stacks[i].at_prompt)
            return true;
    for (int number = 0; number < scene->size; number++) {
        size_t i;
        const json_t *process;
        json_array_foreach (json_object_get(scene->ranks[number].json, "processes"), i, process)
            if (json_get_integer(process, "tracer", 0) > 0)
                return true;
    }
    return false;
}

typedef enum {
    THREADS_NONE,
    THREADS_DORMANT,
    THREADS_WORKING
} OtherThreads;

/* Any thread but the main one that could yet make a call for the rank. */
static OtherThreads find_other_threads(const Scene *scene, const Rank *rank) {
    OtherThreads found = THREADS_NONE;
    size_t i;
    const json_t *thread;
    json_array_foreach (json_object_get(rank->main.process, "threads"), i, thread) {
        const Stack *stack = scene_stack(scene, thread);
        bool working = json_get_number(thread, "cpu", 0) >= WORKING_SHARE;
        bool runs_python = stack->has_python && !stack->is_housekeeping;
        /* Autograd has threads of its own for a device. */
        bool runs_backward = working && rank->main.stack->doing == DOING_BACKWARD;
        if (i == 0 || !(runs_python || runs_backward))
            continue;
        if (working)
            return THREADS_WORKING;
        found = THREADS_DORMANT;
    }
    return found;
}

static bool join_has_settled(const Scene *scene, const Wait *wait) {
    for (size_t i = 0; i < wait->waiters.count; i++) {
        const json_t *joining = json_object_get(scene->ranks[wait->waiters.items[i]].json, "joining");
        if (json_get_number(joining, "elapsed_s", 0) < JOIN_SETTLED_SECONDS)
            return false;
    }
    return true;
}

/* A script may count on a short timeout, catch it and recover. If it does not, it soon ends by itself. */
static bool will_time_out(const Scene *scene, const Wait *wait) {
    const Rank *rank = &scene->ranks[wait->waiters.items[0]];
    const json_t *group = rank_group(rank, json_get_text(wait->detail, "group", ""));
    double timeout = json_get_number(group, "timeout_s", 0);
    return timeout > 0 && timeout <= SHORT_TIMEOUT_SECONDS;
}

/* Given that no main thread will move before one of the job's waits ends. */
static bool is_endless(const Scene *scene, const Wait *wait, const bool *may_act) {
    if (wait->mismatch.count > 0)
        return true;
    if (!wait->is_recorded || (wait->kind == WAIT_JOIN && !join_has_settled(scene, wait)))
        return false;
    size_t helpless = 0;
    for (size_t i = 0; i < wait->targets.count; i++)
        helpless += !may_act[wait->targets.items[i]];
    return helpless > 0 && (!wait->needs_one || helpless == wait->targets.count);
}

static bool has_mismatch(const WaitGraph *graph) {
    for (size_t i = 0; i < graph->count; i++)
        if (graph->waits[i].mismatch.count > 0)
            return true;
    return false;
}

/* Every rank has gone or is blocked, and no wait can end unless one of them moves first. */
bool deadlock_is_proven(const WaitGraph *graph) {
    const Scene *scene = graph->scene;
    /* A device may be at a long kernel of the rank's own, which cannot mend a mismatch. */
    Grip needed = has_mismatch(graph) ? GRIP_DEVICE : GRIP_FIRM;
    AUTO_FREE bool *may_act = xcalloc((size_t)scene->size + 1, sizeof *may_act);
    bool any_alive = false;
    for (int i = 0; i < scene->size; i++) {
        const Rank *rank = &scene->ranks[i];
        if (rank->exit)
            continue;
        OtherThreads others = find_other_threads(scene, rank);
        bool is_held = graph->grips[i] >= needed ||
                       (rank->main.stack->is_after_test && !rank->main.stack->has_user_code);
        if (!is_held || others == THREADS_WORKING)
            return false;
        may_act[i] = others != THREADS_NONE || json_object_get(rank->main.process, "problem");
        any_alive = true;
    }
    for (size_t i = 0; i < graph->count; i++)
        if (will_time_out(scene, &graph->waits[i]) || !is_endless(scene, &graph->waits[i], may_act))
            return false;
    return any_alive && !debugger_is_present(scene);
}
