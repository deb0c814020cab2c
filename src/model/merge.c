#include "model/merge.h"

#include "model/map.h"
#include "model/parts.h"

#define FNV_PRIME UINT64_C(1099511628211)

/* Points the link at a copy of its record, which may then be changed. */
#define UNSHARE(link) MODEL_REPLACE(link, model_copy(link))

#define RANKS_IN_ENTRY 32U

/* So that sorting need not reach into the records, which in a large job are in no cache. */
typedef struct {
    int number;
    SeenRank *rank;
} NumberedRank;

typedef struct {
    Snapshot *merged;
    Map by_hash;        /* indexes into its `stacks` */
    Numbers renumbered; /* the same, for each stack of the part in hand */
    Map routes;         /* indexes into its `routes`, by hash */
    Numbers new_routes; /* the same, for each route of the part in hand */
    Map listings;       /* whether it has one, by hash */
} Merger;

static uint64_t hash_text(uint64_t hash, const char *text) {
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * FNV_PRIME;
    return hash * FNV_PRIME;
}

static uint64_t hash_frames(const FrameList *frames) {
    uint64_t hash = 0;
    FOR_EACH (frame, *frames) {
        hash = hash_text(hash + (uint64_t)frame->line.value, frame->file);
        hash = hash_text(hash + (uint64_t)frame->offset.value, frame->module);
        hash = hash_text(hash_text(hash, frame->function), frame->source);
    }
    return hash;
}

/* After a collision a stack is merely stored twice. */
static int intern(Merger *merger, const FrameList *frames) {
    StackList *stacks = &merger->merged->stacks;
    uint64_t hash = hash_frames(frames);
    int *index = map_entry(&merger->by_hash, KEY_OF(hash));
    if (!stacks->items || !value_equal(&FrameList_type, &stacks->items[*index], frames)) {
        *index = (int)stacks->count;
        FrameList copy = {0};
        list_extend(&FrameList_type, &copy, frames);
        LIST_ADD(*stacks, copy);
    }
    return *index;
}

/* Ranks that are in step have the same route, so a job of any size has few. */
static int intern_route(Merger *merger, Route *route) {
    RouteList *routes = &merger->merged->routes;
    uint64_t hash = 0;
    FOR_EACH (path, route->paths)
        hash = hash * FNV_PRIME + hash_frames(&path);
    FOR_EACH (landmark, route->landmarks)
        hash = hash_text(hash + (uint64_t)landmark->count, landmark->label);
    FOR_EACH (leg, route->legs)
        hash = (hash + (uint64_t)leg->count) * FNV_PRIME;
    int *index = map_entry(&merger->routes, KEY_OF(hash));
    if (!routes->items || !value_equal(&Route_type, routes->items[*index], route)) {
        *index = (int)routes->count;
        LIST_ADD(*routes, model_ref(route));
    }
    return *index;
}

static void add_listing(Merger *merger, Listing *listing) {
    uint64_t hash = hash_text(hash_text((uint64_t)listing->line, listing->file), listing->function);
    Flag *is_known = map_entry(&merger->listings, KEY_OF(hash));
    if (!*is_known)
        LIST_ADD(merger->merged->listings, model_ref(listing));
    *is_known = true;
}

static void settle_stack(Merger *merger, FrameList *frames, MaybeNatural *stack) {
    if (frames->count > 0)
        SET_KNOWN(*stack, intern(merger, frames));
    else if (stack->known && merger->renumbered.items && (size_t)stack->value < merger->renumbered.count)
        stack->value = merger->renumbered.items[stack->value];
    else
        *stack = (MaybeNatural){0};
    FrameList_release(frames);
}

/* Most operations and many threads have no stack, and stay shared with the part. */
#define SETTLE(merger, holder)                                         \
    do {                                                               \
        if ((holder)->frames.count > 0 || (holder)->stack.known) {     \
            UNSHARE(holder);                                           \
            settle_stack(merger, &(holder)->frames, &(holder)->stack); \
        }                                                              \
    } while (0)

static void settle_exceptions(Merger *merger, SeenException **link) {
    for (; *link; link = &(*link)->context) {
        UNSHARE(*link);
        settle_stack(merger, &(*link)->frames, &(*link)->stack);
    }
}

static void settle_process(Merger *merger, SeenProcess **process) {
    UNSHARE(*process);
    for (size_t i = 0; i < (*process)->threads.count; i++) {
        SeenThread **thread = &(*process)->threads.items[i];
        SETTLE(merger, *thread);
        if ((*thread)->exception) {
            UNSHARE(*thread);
            settle_exceptions(merger, &(*thread)->exception);
        }
    }
}

static void settle_failure(Merger *merger, Failure **link) {
    UNSHARE(*link);
    Failure *failure = *link;
    settle_stack(merger, failure->frames.count > 0 ? &failure->frames : &failure->main_frames,
                 &failure->stack);
    FrameList_release(&failure->main_frames);
    settle_exceptions(merger, &failure->context);
}

static bool keeps_number(const Numbers *renumbered, MaybeNatural index) {
    return !index.known ||
           ((size_t)index.value < renumbered->count && renumbered->items[index.value] == index.value);
}

#define IS_SETTLED(merger, holder) \
    ((holder)->frames.count == 0 && keeps_number(&(merger)->renumbered, (holder)->stack))

/* Whether settling would change nothing. Ranks that have failed are few, and are not looked into. */
static bool is_settled(const Merger *merger, const SeenRank *rank) {
    bool is_same = rank->failures.count == 0 && keeps_number(&merger->new_routes, rank->route);
    FOR_EACH (process, rank->processes)
        FOR_EACH (thread, process->threads)
            is_same &= !thread->exception && IS_SETTLED(merger, thread);
    FOR_EACH (collective, rank->collectives)
        is_same &= IS_SETTLED(merger, collective);
    FOR_EACH (transfer, rank->transfers)
        is_same &= IS_SETTLED(merger, transfer);
    return is_same;
}

static SeenRank *settled_rank(Merger *merger, SeenRank *original) {
    if (is_settled(merger, original))
        return model_ref(original);
    SeenRank *rank = model_copy(original);
    for (size_t i = 0; i < rank->processes.count; i++)
        settle_process(merger, &rank->processes.items[i]);
    for (size_t i = 0; i < rank->failures.count; i++)
        settle_failure(merger, &rank->failures.items[i]);
    for (size_t i = 0; i < rank->collectives.count; i++)
        SETTLE(merger, rank->collectives.items[i]);
    for (size_t i = 0; i < rank->transfers.count; i++)
        SETTLE(merger, rank->transfers.items[i]);
    bool has_route = rank->route.known && (size_t)rank->route.value < merger->new_routes.count;
    rank->route = (MaybeNatural){has_route, has_route ? merger->new_routes.items[rank->route.value] : 0};
    return rank;
}

static void take_job_fields(Snapshot *merged, const Snapshot *part) {
    for (size_t i = 0; i < Snapshot_type.count; i++) {
        const Field *field = &Snapshot_type.fields[i];
        void *own = field_at(field, merged);
        if (own == &merged->ranks || own == &merged->stacks || own == &merged->routes ||
            own == &merged->listings)
            continue;
        if (field->type->kind == TYPE_LIST)
            list_extend(field->type, own, field_at(field, part));
        else if (!value_is_set(field->type, own))
            value_assign(field->type, own, field_at(field, part));
    }
}

static bool have_same_places(const Snapshot *a, const Snapshot *b) {
    return value_equal(&StackList_type, &a->stacks, &b->stacks) &&
           value_equal(&RouteList_type, &a->routes, &b->routes) &&
           value_equal(&ListingList_type, &a->listings, &b->listings);
}

static void take_places(Merger *merger, const Snapshot *part) {
    merger->renumbered.count = merger->new_routes.count = 0;
    for (size_t i = 0; i < part->stacks.count; i++)
        numbers_add(&merger->renumbered, intern(merger, &part->stacks.items[i]));
    FOR_EACH (route, part->routes)
        numbers_add(&merger->new_routes, intern_route(merger, route));
    FOR_EACH (listing, part->listings)
        add_listing(merger, listing);
}

/* The part whose places most have, if there is one. Where those come first, its like need no new numbers, and
 * their ranks no copies. */
static const Snapshot *find_usual(const SnapshotList *parts) {
    const Snapshot *usual = OR_EMPTY((Snapshot *)NULL);
    size_t lead = 0;
    FOR_EACH (part, *parts) {
        usual = lead ? usual : part;
        lead = have_same_places(usual, part) ? lead + 1 : lead - 1;
    }
    return usual;
}

/* Whether this is the rank's first claim. Each entry has a bit for each of several ranks. */
static bool claim(Map *claims, int rank) {
    unsigned first = (unsigned)rank / RANKS_IN_ENTRY;
    Count *bits = map_entry(claims, KEY_OF(first)), before = *bits;
    *bits |= (Count)1 << (unsigned)rank % RANKS_IN_ENTRY;
    return *bits != before;
}

static int compare_ranks(const void *left, const void *right) {
    return ((const NumberedRank *)left)->number - ((const NumberedRank *)right)->number;
}

Snapshot *snapshot_merge(const SnapshotList *parts) {
    Snapshot *merged = MODEL_NEW(Snapshot);
    merged->format = SNAPSHOT_FORMAT;
    Merger merger = {.merged = merged,
                     .by_hash.type = &Natural_type,
                     .routes.type = &Natural_type,
                     .listings.type = &Flag_type};
    AUTO_MAP Map claims = {.type = &Count_type};
    LIST_OF(NumberedRank) ranks = {0};
    const Snapshot *in_hand = find_usual(parts);
    take_places(&merger, in_hand);
    FOR_EACH (part, *parts) {
        take_job_fields(merged, part);
        if (!have_same_places(in_hand, part))
            take_places(&merger, part);
        in_hand = part;
        FOR_EACH (rank, part->ranks)
            if (claim(&claims, rank->rank))
                LIST_ADD(ranks, {rank->rank, settled_rank(&merger, rank)});
    }
    numbers_release(&merger.renumbered);
    numbers_release(&merger.new_routes);
    if (ranks.count > 1)
        qsort(ranks.items, ranks.count, sizeof *ranks.items, compare_ranks);
    FOR_EACH (numbered, ranks)
        LIST_ADD(merged->ranks, numbered.rank);
    free(ranks.items);
    map_clear(&merger.by_hash);
    map_clear(&merger.routes);
    map_clear(&merger.listings);
    return merged;
}
