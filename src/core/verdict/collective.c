#include "core/verdict/collective.h"

#include <string.h>

#include "base/text.h"

#define SHOWN_INPUTS 2
#define SHOWN_DIMENSIONS 6

const SeenGroup *rank_group(const Rank *rank, const char *name) {
    /* A name is used again after its group is destroyed. */
    for (size_t i = rank->seen->groups.count; i-- > 0;)
        if (text_equal(rank->seen->groups.items[i]->name, name))
            return rank->seen->groups.items[i];
    return NULL;
}

const SeenGroup *rank_default_group(const Rank *rank) {
    return OR_EMPTY(LIST_AT(rank->seen->groups, 0));
}

bool groups_are_same(const SeenGroup *a, const SeenGroup *b) {
    return a && b && text_equal(a->name, b->name) &&
           (!a->members || !b->members || text_equal(a->members, b->members));
}

bool group_is_on_device(const SeenGroup *group) {
    return group && backend_is_asynchronous(group->backend);
}

const Collective *rank_collective(const Rank *rank, const SeenGroup *group, int64_t number) {
    for (size_t i = rank->seen->collectives.count; i-- > 0;) {
        const Collective *collective = rank->seen->collectives.items[i];
        if (collective->number == number && text_equal(collective->group, group->name))
            return collective;
    }
    return NULL;
}

int64_t rank_position(const Rank *rank, const SeenGroup *group) {
    for (size_t i = rank->seen->collectives.count; i-- > 0;)
        if (text_equal(rank->seen->collectives.items[i]->group, group->name))
            return rank->seen->collectives.items[i]->number;
    return group->started.value;
}

int64_t rank_last_ended(const Rank *rank, const SeenGroup *group) {
    const SeenGroup *own = rank_group(rank, group->name);
    bool is_known =
        rank->current && rank->fault.kind == FAULT_NONE && group_is_on_device(own) && !own->ends_unknown;
    return is_known ? KNOWN_OR(own->finished, -1) : -1;
}

static const Collective *oldest_unfinished(const Rank *rank) {
    return LIST_AT(rank->seen->collectives, rank->ended);
}

Nanos rank_oldest_collective(const Rank *rank) {
    const Collective *oldest = oldest_unfinished(rank);
    return oldest ? oldest->time.value : NEVER;
}

Operation rank_oldest_operation(const Rank *rank) {
    FOR_EACH (transfer, rank->seen->transfers) {
        if (!transfer->queued)
            continue;
        if (KNOWN_OR(transfer->time, NEVER) < rank_oldest_collective(rank))
            return (Operation){.transfer = transfer, .stack = transfer->stack};
        break;
    }
    const Collective *collective = oldest_unfinished(rank);
    return (Operation){.collective = collective, .stack = OR_EMPTY(collective)->stack};
}

const Stack *operation_site(const Scene *scene, MaybeNatural stack) {
    const Stack *site = scene_stack(scene, stack);
    return site->has_user_code ? site : NULL;
}

bool operation_holds_stream(const Scene *scene, MaybeNatural stack) {
    const Stack *site = scene_stack(scene, stack);
    size_t below = site->frames.count;
    while (below > 0 && site->frames.items[below - 1] != site->place)
        below--;
    const char *callee = OR_EMPTY(LIST_AT(site->frames, below))->file,
               *source = OR_EMPTY(site->place)->source;
    return site->doing == DOING_TRANSFER ||
           (site->doing == DOING_COLLECTIVE && text_contains(callee, "c10d") && source &&
            !strstr(source, "async_op"));
}

void sites_find_all(Scene *scene) {
    for (Rank *rank = scene->ranks; rank < scene->ranks + scene->size; rank++)
        rank->issued = operation_site(scene, rank_oldest_operation(rank).stack);
}

bool collective_is_open(const Rank *rank, const Collective *collective) {
    if (!collective || !collective->finished)
        return collective != NULL;
    /* The recorder also retires a collective that ended in an error. */
    Doing doing = rank->fault.stack->doing;
    return collective == LIST_LAST(rank->seen->collectives) &&
           (doing == DOING_COLLECTIVE || doing == DOING_BACKWARD || doing == DOING_WORK_WAIT) &&
           rank_failed_in_backend(rank);
}

const char *collective_operation(const Collective *collective) {
    const char *name = text_or(collective->operation, "a collective");
    const char *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

bool collective_has_root(const Collective *collective) {
    const char *operation = collective_operation(collective);
    return strstr(operation, "broadcast") || text_equal(operation, "reduce") ||
           text_equal(operation, "_reduce_oop") || text_equal(operation, "gather") ||
           text_equal(operation, "scatter");
}

/* Whether every member must give this collective the same number of elements, and it says how many. */
static bool has_fixed_size(const Collective *collective, const SeenGroup *group) {
    const char *operation = collective_operation(collective);
    if (collective->sizes.count == 0)
        return false;
    return text_equal(operation, "all_reduce") || text_equal(operation, "allreduce") ||
           text_equal(operation, "broadcast") || text_equal(operation, "reduce") ||
           text_equal(operation, "gather") || text_ends_with(operation, "_base") ||
           (text_equal(operation, "all_gather") && !group_is_on_device(group));
}

static uint64_t count_elements(const Collective *collective) {
    uint64_t total = 0;
    FOR_EACH (shape, collective->sizes) {
        uint64_t product = 1;
        FOR_EACH (length, shape)
            product *= (uint64_t)length;
        total += product;
    }
    return total;
}

static const char *first_type(const Collective *collective) {
    return text_or(LIST_AT(collective->types, 0), "");
}

/* PyTorch has several names for what is one collective to a device's backend. This is equal for those. */
static const char *device_name(const Collective *collective) {
    static const char *const FORMS[][2] = {{"all_gather", "allgather"},
                                           {"reduce_scatter", "reduce_scatter"},
                                           {"all_to_all", "alltoall"},
                                           {"all_reduce", "allreduce"}};
    const char *operation = collective_operation(collective), *name = operation;
    for (size_t i = 0; i < COUNT_OF(FORMS); i++)
        if (strstr(operation, FORMS[i][0]) || strstr(operation, FORMS[i][1]))
            name = FORMS[i][0];
    bool is_one_number = text_equal(name, "all_reduce") && count_elements(collective) == 1;
    return is_one_number || strstr(operation, "barrier") ? "barrier" : name;
}

bool collectives_are_identical(const Collective *a, const Collective *b) {
    return text_equal(a->operation, b->operation) && text_equal(first_type(a), first_type(b)) &&
           value_equal(&ShapeList_type, &a->sizes, &b->sizes);
}

void collective_append_form(Buffer *out, const Collective *collective, const SeenGroup *group,
                            bool names_differ) {
    if (names_differ && group_is_on_device(group))
        buffer_append_text(out, device_name(collective));
    else if (has_fixed_size(collective, group))
        buffer_printf(out, "%s %llu %s", collective_operation(collective),
                      (unsigned long long)count_elements(collective), first_type(collective));
    else
        buffer_append_text(out, collective_operation(collective));
}

void collective_append_sizes(Buffer *out, const Collective *collective) {
    for (size_t i = 0; i < MIN(collective->sizes.count, SHOWN_INPUTS); i++) {
        const IntegerList *shape = &collective->sizes.items[i];
        buffer_append_text(out, i ? " [" : "[");
        for (size_t j = 0; j < MIN(shape->count, SHOWN_DIMENSIONS); j++)
            buffer_printf(out, "%s%lld", j ? ", " : "", (long long)shape->items[j]);
        buffer_append_text(out, shape->count > SHOWN_DIMENSIONS ? ", ...]" : "]");
    }
    if (collective->sizes.count > SHOWN_INPUTS)
        buffer_append_text(out, " ...");
    if (*first_type(collective))
        buffer_printf(out, " %s", first_type(collective));
}
