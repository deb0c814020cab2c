#include "core/profile/flames.h"

static void choose_ranks(const Tally *tally, const HoldupList *findings, Numbers *chosen) {
    FOR_EACH (finding, *findings)
        for (size_t i = 0; i < MIN(finding->ranks.count, FLAME_RANKS_MAX / 2 / findings->count); i++)
            numbers_add(chosen, finding->ranks.items[i]);
    numbers_sort(chosen);
    size_t count = tally->ranks.count;
    size_t places = count <= FLAME_RANKS_MAX ? count : FLAME_RANKS_MAX - chosen->count;
    for (size_t i = 0; i < places; i++)
        numbers_add(chosen, tally->ranks.items[i * count / places].seen->rank);
    numbers_sort(chosen);
}

static void want_stacks(const StackTree *tree, const StackCountList *counts, bool *wanted) {
    FOR_EACH (count, *counts)
        for (int node = tree_clamp(tree, count.node); node && !wanted[node]; node = tree_parent(tree, node))
            wanted[node] = true;
}

static StackCountList renumber(const StackCountList *counts, const StackTree *tree, const int *indexes) {
    StackCountList renumbered = {0};
    FOR_EACH (count, *counts) {
        count.node = indexes[tree_clamp(tree, count.node)];
        if (count.samples > 0 && renumbered.count < RECORDING_COUNTS_MAX)
            LIST_ADD(renumbered, count);
    }
    return renumbered;
}

static RankFlame *flame_of(const RankTally *rank, TreeBuilder *builder) {
    const StackTree *tree = &rank->part->tree;
    AUTO_FREE bool *wanted = xcalloc(tree->nodes.count + 1, sizeof *wanted);
    want_stacks(tree, &rank->seen->counts, wanted);
    want_stacks(tree, &rank->seen->suppliers, wanted);
    AUTO_FREE int *indexes = tree_graft(builder, tree, wanted);
    RankFlame *flame = MODEL_NEW(RankFlame);
    *flame = (RankFlame){rank->seen->rank, renumber(&rank->seen->counts, tree, indexes),
                         renumber(&rank->seen->suppliers, tree, indexes)};
    return flame;
}

Flames *flames_make(const Tally *tally, const HoldupList *findings) {
    AUTO_NUMBERS Numbers chosen = {0};
    choose_ranks(tally, findings, &chosen);
    AUTO(tree_builder_release) TreeBuilder builder = tree_builder_new(FLAME_NODES_MAX);
    Flames *flames = MODEL_NEW(Flames);
    FOR_EACH (rank, tally->ranks)
        if (numbers_contain(&chosen, rank.seen->rank) && flames->ranks.count < FLAME_RANKS_MAX)
            LIST_ADD(flames->ranks, flame_of(&rank, &builder));
    value_assign(&StackTree_type, &flames->tree, &builder.tree);
    return flames;
}
