#include "core/verdict/scene.h"

#include "base/text.h"
#include "core/verdict/origin.h"

/* A thread that spins gets far less than a core on a crowded host, and one that is blocked gets none. */
#define BUSY_SHARE 0.05

/* A rank that heeler.testing forked has the test runner's frames outside its own. */
static FrameList without_runner(const char *entry, FrameList frames) {
    for (size_t i = frames.count; entry && i-- > 0;)
        if (text_equal(frames.items[i]->function, entry) && frame_origin(frames.items[i]) == ORIGIN_HEELER)
            return (FrameList){.items = frames.items + i + 1, .count = frames.count - i - 1};
    return frames;
}

static const Stack *add_stack(Scene *scene, FrameList frames) {
    Stack *stack = &scene->stacks[scene->stack_count++];
    *stack = stack_read(without_runner(scene->test_entry, frames));
    AUTO_BUFFER Buffer look = {0};
    AUTO_BUFFER Buffer site = {0};
    stack_append_look(&look, stack);
    stack_append_site(&site, stack);
    stack->look = ledger_number(&scene->ids, "%s", buffer_text(&look));
    stack->site = ledger_number(&scene->ids, "%s", buffer_text(&site));
    return stack;
}

const Stack *scene_add_stack(Scene *scene, FrameList frames) {
    LIST_ADD(scene->kept_stacks, frames);
    return add_stack(scene, frames);
}

const char *scene_keep_text(Scene *scene, char *text) {
    LIST_ADD(scene->kept_texts, text);
    return text;
}

SeenRank *scene_amend_rank(Scene *scene, Rank *rank) {
    SeenRank *own = rank->answered ? model_copy(rank->seen) : MODEL_NEW(SeenRank);
    LIST_ADD(scene->kept_ranks, own);
    rank->seen = own;
    rank->answered = true;
    return own;
}

const Stack *scene_empty_stack(const Scene *scene) {
    return &scene->stacks[scene->saved_stack_count];
}

const Stack *scene_stack(const Scene *scene, MaybeNatural index) {
    bool is_saved = index.known && (size_t)index.value < scene->saved_stack_count;
    return is_saved ? &scene->stacks[index.value] : scene_empty_stack(scene);
}

size_t scene_id_count(const Scene *scene) {
    return scene->ids.values.count;
}

/* For a kernel that says only that a thread is blocked, as gVisor does. */
static KernelWaitKind wait_from_source(const Frame *innermost) {
    const char *source = OR_EMPTY(innermost)->source;
    return text_contains(source, "sleep(")      ? KERNEL_WAIT_SLEEP
           : text_contains(source, ".acquire(") ? KERNEL_WAIT_LOCK
           : text_contains(source, "os.wait")   ? KERNEL_WAIT_CHILD
                                                : KERNEL_WAIT_NONE;
}

Spot scene_spot(const Scene *scene, const SeenProcess *process, const SeenThread *thread) {
    thread = OR_EMPTY(thread);
    Spot spot = {OR_EMPTY(process), thread, scene_stack(scene, thread->stack),
                 OR_EMPTY(thread->waits_for)->kind};
    if (!thread->waits_for && !thread->syscall && text_equal(thread->state, "S"))
        spot.waits_for = wait_from_source(LIST_LAST(spot.stack->frames));
    return spot;
}

bool spot_has_process(const Spot *spot) {
    return (const void *)spot->process != MODEL_EMPTY;
}

bool spot_is_moving(const Spot *spot) {
    return spot->thread->moving.value;
}

bool spot_uses_cpu(const Spot *spot) {
    return spot->thread->cpu.value >= BUSY_SHARE;
}

bool spot_is_busy(const Spot *spot) {
    return spot_uses_cpu(spot) || text_equal(spot->thread->state, "R");
}

bool process_is_stopped(const SeenProcess *process) {
    return text_equal(process->state, "T") || text_equal(process->state, "t");
}

bool processes_share_command(const SeenProcess *a, const SeenProcess *b) {
    return a->command && text_equal(a->command, b->command);
}

int64_t rank_steps(const Rank *rank) {
    return rank->seen->steps.value > 0 ? rank->seen->steps.value : rank->seen->beats.value;
}

const SeenSection *rank_overdue_section(const Rank *rank) {
    for (size_t i = rank->seen->sections.count; i-- > 0;)
        if (rank->seen->sections.items[i]->overdue)
            return rank->seen->sections.items[i];
    return NULL;
}

static const SeenProcess *find_process(const SeenRank *seen, int pid) {
    FOR_EACH (process, seen->processes)
        if (pid && process->pid == pid)
            return process;
    return NULL;
}

/* The process that is the rank: the hooks' word for it, or else the first Python behind any wrapper. */
static const SeenProcess *find_owner(const SeenRank *seen) {
    const SeenProcess *named = find_process(seen, seen->trainer);
    if ((named && !text_equal(named->state, "Z")) || (named = find_process(seen, seen->owner)))
        return named;
    FOR_EACH (process, seen->processes)
        if (!seen->owner && process->python)
            return process;
    return LIST_AT(seen->processes, 0);
}

/* Other threads may share the stack and be doing something else, so the spot gets a copy. */
void scene_set_doing(Scene *scene, Spot *spot, Doing doing) {
    if (doing == spot->stack->doing)
        return;
    Stack *copy = &scene->stacks[scene->stack_count++];
    *copy = *spot->stack;
    copy->doing = doing;
    spot->stack = copy;
}

static void read_rank(const Scene *scene, Rank *rank, const SeenRank *seen) {
    const Joining *joining = OR_EMPTY(seen->joining);
    rank->answered = true;
    rank->seen = seen;
    rank->node = seen->node.value;
    rank->exit = seen->exit;
    rank->current = seen->collectives_current.value;
    rank->joining = (SeenGroup){.name = joining->name, .members = joining->members, .side = joining->side};
    FOR_EACH (group, seen->groups) {
        rank->uses_device |= backend_is_asynchronous(group->backend);
        rank->has_unended |= group->ends_unknown;
    }
    while (rank->ended < seen->collectives.count && seen->collectives.items[rank->ended]->finished)
        rank->ended++;
    const SeenProcess *owner = rank->exit ? NULL : find_owner(seen);
    if (!owner)
        return;
    rank->main = rank->focus = scene_spot(scene, owner, LIST_AT(owner->threads, 0));
    rank->stopped = process_is_stopped(owner);
}

void scene_read(Scene *scene, const Snapshot *snapshot) {
    *scene = (Scene){.snapshot = snapshot,
                     .size = snapshot->world_size.value <= MAX_RANKS ? (int)snapshot->world_size.value : 0,
                     .saved_stack_count = snapshot->stacks.count};
    FOR_EACH (seen, snapshot->ranks) {
        if (seen->rank < MAX_RANKS)
            scene->size = MAX(scene->size, seen->rank + 1);
        scene->test_entry = text_or(scene->test_entry, seen->test_entry);
    }
    scene->stacks = xcalloc(snapshot->stacks.count + 1 + 2 * snapshot->ranks.count, sizeof *scene->stacks);
    FOR_EACH (frames, snapshot->stacks)
        add_stack(scene, frames);
    add_stack(scene, (FrameList){0});

    Spot nowhere = scene_spot(scene, NULL, NULL);
    scene->ranks = xcalloc((size_t)scene->size + 1, sizeof *scene->ranks);
    for (int number = 0; number < scene->size; number++)
        scene->ranks[number] = (Rank){.number = number,
                                      .seen = OR_EMPTY((SeenRank *)NULL),
                                      .main = nowhere,
                                      .focus = nowhere,
                                      .fault = {.stack = nowhere.stack, .time = NEVER}};
    FOR_EACH (seen, snapshot->ranks)
        if (seen->rank < scene->size && !scene->ranks[seen->rank].answered)
            read_rank(scene, &scene->ranks[seen->rank], seen);
}

void scene_release(Scene *scene) {
    free(scene->ranks);
    free(scene->stacks);
    map_clear(&scene->ids);
    TextList_release(&scene->kept_texts);
    StackList_release(&scene->kept_stacks);
    SeenRankList_release(&scene->kept_ranks);
}

Numbers ranks_where(const Scene *scene, RankTest *test) {
    Numbers ranks = {0};
    for (int i = 0; i < scene->size; i++)
        if (test(&scene->ranks[i]))
            numbers_add(&ranks, i);
    return ranks;
}

bool ranks_narrow(Numbers *ranks, const Scene *scene, RankTest *test) {
    size_t kept = 0;
    for (size_t i = 0; i < ranks->count; i++)
        if (test(&scene->ranks[ranks->items[i]]))
            ranks->items[kept++] = ranks->items[i];
    if (kept > 0)
        ranks->count = kept;
    return kept > 0;
}
