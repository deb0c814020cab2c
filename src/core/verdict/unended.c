#include "core/verdict/unended.h"

#include "base/text.h"
#include "core/verdict/collective.h"

typedef struct {
    Map first_open;                     /* by group */
    Map numbers;                        /* by group and number: an index into `models` */
    LIST_OF(const Collective *) models; /* the first that was seen under each */
} Comparison;

static int64_t *first_open(Comparison *comparison, const SeenGroup *group) {
    return ledger_at(&comparison->first_open, INT64_MAX, GROUP_FORMAT, GROUP_KEY(group));
}

static void open_from(Comparison *comparison, const SeenGroup *group, int64_t number) {
    int64_t *first = first_open(comparison, group);
    *first = MIN(*first, number);
}

static const SeenGroup *unended_group(const Rank *rank, const Collective *collective) {
    const SeenGroup *group = rank_group(rank, collective->group);
    return group && group->ends_unknown ? group : NULL;
}

static bool differ(const Collective *a, const Collective *b, const SeenGroup *group) {
    if (collectives_are_identical(a, b))
        return false;
    bool names_differ = !text_equal(collective_operation(a), collective_operation(b));
    AUTO_BUFFER Buffer first = {0};
    AUTO_BUFFER Buffer second = {0};
    collective_append_form(&first, a, group, names_differ);
    collective_append_form(&second, b, group, names_differ);
    return !text_equal(buffer_text(&first), buffer_text(&second));
}

static void compare_rank(Comparison *comparison, const Rank *rank) {
    FOR_EACH (group, rank->seen->groups)
        if (group->ends_unknown && group->started.known)
            open_from(comparison, group, rank_position(rank, group) + 1);
    FOR_EACH (collective, rank->seen->collectives) {
        const SeenGroup *group = unended_group(rank, collective);
        if (!group)
            continue;
        size_t index = (size_t)ledger_number(&comparison->numbers, "%lld " GROUP_FORMAT,
                                             (long long)collective->number, GROUP_KEY(group));
        if (index >= comparison->models.count)
            LIST_ADD(comparison->models, collective);
        else if (differ(comparison->models.items[index], collective, group))
            open_from(comparison, group, collective->number);
    }
}

static void mark_rank(Scene *scene, Comparison *comparison, Rank *rank) {
    SeenRank *own = NULL;
    for (size_t i = 0; i < rank->seen->collectives.count; i++) {
        const Collective *collective = rank->seen->collectives.items[i];
        const SeenGroup *group = unended_group(rank, collective);
        if (!group || collective->number < *first_open(comparison, group))
            continue;
        own = own ? own : scene_amend_rank(scene, rank);
        MODEL_REPLACE(own->collectives.items[i], model_copy(collective));
        own->collectives.items[i]->finished = false;
        rank->ended = MIN(rank->ended, i);
    }
}

void unended_mark_all(Scene *scene) {
    Comparison comparison = {0};
    for (int i = 0; i < scene->size; i++)
        if (scene->ranks[i].current && scene->ranks[i].has_unended)
            compare_rank(&comparison, &scene->ranks[i]);
    for (int i = 0; i < scene->size; i++)
        if (scene->ranks[i].current && scene->ranks[i].has_unended)
            mark_rank(scene, &comparison, &scene->ranks[i]);
    map_clear(&comparison.first_open);
    map_clear(&comparison.numbers);
    free(comparison.models.items);
}
