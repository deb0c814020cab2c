#include "core/verdict/groups.h"

#include <string.h>

#include "base/signal_name.h"
#include "core/verdict/rank.h"

typedef struct {
    const Numbers *ranks;
    bool guilty;
} Group;

static void append_state(Buffer *out, const WaitGraph *graph, const Rank *rank) {
    if (!rank->answered)
        buffer_append_text(out, "no answer");
    else if (rank->fault.kind == FAULT_CONSEQUENCE)
        buffer_append_text(out, rank->fault.error_kind == ERROR_TIMEOUT ? "timed out" : "lost a peer");
    else if (rank_signal(rank))
        buffer_append_text(out, signal_name(rank_signal(rank)).text);
    else if (rank->exit)
        buffer_printf(out, "exited with %d", rank_exit_code(rank));
    else if (rank->stopped)
        buffer_append_text(out, "stopped");
    else if (rank->fault.hardware == HARDWARE_GPU && !rank->fault.record)
        buffer_append_text(out, "its GPU has failed");
    else if (rank->has_left || rank_has_failed(rank))
        buffer_append_text(out, "leaving");
    else if (graph->grips[rank->number] >= GRIP_PROBABLE)
        buffer_append_text(out, "waiting");
    else if (rank->main.stack->frames.count == 0)
        buffer_append_text(out, "no stack");
}

/* `awaited` has each wait's targets in words, filled in on first use. */
static void append_awaited(Buffer *out, const WaitGraph *graph, const Numbers *ranks, RanksText *awaited) {
    const Numbers *waits = &graph->waits_of[ranks->items[0]];
    const Wait *wait = &graph->waits[waits->items[0]];
    for (size_t i = 1; i < ranks->count; i++) {
        const Wait *other = &graph->waits[graph->waits_of[ranks->items[i]].items[0]];
        if (other != wait && (other->targets.count != 1 || wait->targets.count != 1 ||
                              other->targets.items[0] != wait->targets.items[0]))
            return;
    }
    if (wait->targets.count == 0)
        return;
    RanksText *text = &awaited[waits->items[0]];
    if (!*text->text)
        *text = ranks_text(&wait->targets);
    buffer_printf(out, " for %s", text->text);
}

static int compare_groups(const void *left, const void *right) {
    const Group *a = left, *b = right;
    if (a->guilty != b->guilty)
        return a->guilty ? -1 : 1;
    if (!a->guilty && a->ranks->count != b->ranks->count)
        return a->ranks->count > b->ranks->count ? -1 : 1;
    return a->ranks->items[0] - b->ranks->items[0];
}

static RankGroup *describe(const WaitGraph *graph, const Group *group, RanksText *awaited) {
    const Rank *first = &graph->scene->ranks[group->ranks->items[0]];
    RankGroup *described = MODEL_NEW(RankGroup);
    numbers_add_all(&described->ranks, group->ranks);
    list_extend(&FrameList_type, &described->frames, &rank_shown_stack(first)->frames);
    AUTO_BUFFER Buffer state = {0};
    append_state(&state, graph, first);
    if (strcmp(buffer_text(&state), "waiting") == 0)
        append_awaited(&state, graph, group->ranks, awaited);
    described->state = text_new(state.data);
    return described;
}

RankGroupList groups_describe(const Finding *finding) {
    const WaitGraph *graph = finding->graph;
    const Scene *scene = graph->scene;
    AUTO_SIDES Sides sides = {0};
    AUTO_BUFFER Buffer key = {0};
    for (int i = 0; i < scene->size; i++) {
        const int marks[] = {rank_shown_stack(&scene->ranks[i])->look,
                             numbers_contain(&finding->culprits, i)};
        buffer_consume(&key, key.length);
        buffer_append(&key, marks, sizeof marks);
        append_state(&key, graph, &scene->ranks[i]);
        sides_add_by_key(&sides, (Key){key.data, key.length}, i);
    }
    AUTO_FREE Group *groups = xcalloc(sides.count + 1, sizeof *groups);
    for (size_t i = 0; i < sides.count; i++)
        groups[i] = (Group){&sides.sides[i], numbers_contain(&finding->culprits, sides.sides[i].items[0])};
    qsort(groups, sides.count, sizeof *groups, compare_groups);

    AUTO_FREE RanksText *awaited = xcalloc(graph->count + 1, sizeof *awaited);
    RankGroupList list = {0};
    for (size_t i = 0; i < sides.count; i++)
        LIST_ADD(list, describe(graph, &groups[i], awaited));
    return list;
}
