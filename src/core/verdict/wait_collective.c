/* A group's oldest open collective, which holds up its later ones. */
#include "base/text.h"
#include "core/verdict/collective.h"
#include "core/verdict/wait_transfer.h"
#include "core/verdict/words.h"

/* A watchdog notes the end of a collective up to a second late. */
#define RECORD_LAG_SECONDS 2.0

extern const WaitKind WAIT_COLLECTIVE;

/* The group's last collective that has ended on any GPU. */
static int64_t *last_ended(WaitGraph *graph, const SeenGroup *group) {
    return ledger_at(&graph->notes, -1, "ended " GROUP_FORMAT, GROUP_KEY(group));
}

static void note_ends(WaitGraph *graph) {
    for (const Rank *rank = graph->scene->ranks; rank < graph->scene->ranks + graph->scene->size; rank++) {
        for (size_t i = 0; rank->uses_device && i < rank->seen->groups.count; i++) {
            const SeenGroup *group = rank->seen->groups.items[i];
            if (!group_is_on_device(group))
                continue;
            int64_t *last = last_ended(graph, group), own = rank_last_ended(rank, group);
            *last = MAX(*last, own);
        }
    }
}

static void set_collective(Wait *wait, const SeenGroup *group, const Collective *collective) {
    wait->group = group;
    wait->collective = collective;
    wait->number = collective->number;
    wait->on_device = group_is_on_device(group);
}

/* Where its oldest operation has long ended on another GPU, the rank's own has stopped, or its watchdog has.
 * What it issued after that says nothing of whom it waits for. */
static bool enter_if_left_behind(WaitGraph *graph, const Rank *rank) {
    const Collective *oldest = rank->uses_device ? rank_oldest_operation(rank).collective : NULL;
    const SeenGroup *group = oldest ? rank_group(rank, oldest->group) : NULL;
    if (!group || oldest->number > *last_ended(graph, group) || collective_has_root(oldest) ||
        graph->scene->snapshot->quiet_s.value < RECORD_LAG_SECONDS)
        return false;
    Wait *wait = wait_enter(graph, rank, &WAIT_COLLECTIVE, "behind %lld " GROUP_FORMAT,
                            (long long)oldest->number, GROUP_KEY(group));
    set_collective(wait, group, wait->collective ? wait->collective : oldest);
    return true;
}

static void enter_open(WaitGraph *graph, const Rank *rank) {
    const SeenGroup *previous = NULL;
    const CollectiveList *collectives = &rank->seen->collectives;
    /* The last may be open though it has finished. */
    for (size_t i = MIN(rank->ended, collectives->count - 1); i < collectives->count; i++) {
        const Collective *collective = collectives->items[i];
        const SeenGroup *group =
            collective_is_open(rank, collective) ? rank_group(rank, collective->group) : NULL;
        if (!group || group == previous)
            continue;
        previous = group;
        Wait *wait = wait_enter(graph, rank, &WAIT_COLLECTIVE, "open " GROUP_FORMAT, GROUP_KEY(group));
        if (!wait->collective || collective->number < wait->number)
            set_collective(wait, group, collective);
    }
}

static void enter(WaitGraph *graph, const Rank *rank) {
    if (!rank->current || enter_if_left_behind(graph, rank))
        return;
    /* The oldest comes first, since a device works in order. */
    Nanos oldest = rank_oldest_collective(rank);
    transfers_enter_queued(graph, rank, INT64_MIN, oldest);
    enter_open(graph, rank);
    transfers_enter_queued(graph, rank, oldest, NEVER);
}

/* The member's collective with the wait's group and this number, or NULL. */
static const Collective *entry_of(const Wait *wait, const Rank *member, int64_t number) {
    const Collective *entry = rank_collective(member, wait->group, number);
    return entry && groups_are_same(rank_group(member, wait->group->name), wait->group) ? entry : NULL;
}

static bool names_differ(const Scene *scene, const Wait *wait, const Numbers *members, int64_t number) {
    const Collective *first = NULL;
    FOR_EACH (member, *members) {
        const Collective *entry = entry_of(wait, &scene->ranks[member], number);
        first = first ? first : entry;
        if (entry && !text_equal(collective_operation(entry), collective_operation(first)))
            return true;
    }
    return false;
}

static bool find_mismatch(const Scene *scene, Wait *wait, const Numbers *members, int64_t number) {
    AUTO_BUFFER Buffer key = {0};
    bool by_name = names_differ(scene, wait, members, number);
    FOR_EACH (member, *members) {
        const Collective *entry = entry_of(wait, &scene->ranks[member], number);
        if (!entry)
            continue;
        buffer_consume(&key, key.length);
        collective_append_form(&key, entry, wait->group, by_name);
        sides_add(&wait->mismatch, buffer_text(&key), member);
    }
    if (wait->mismatch.count < 2)
        sides_release(&wait->mismatch);
    else
        wait->number = number;
    return wait->mismatch.count > 0;
}

static bool is_absent(const Wait *wait, const Rank *member) {
    if (!member->answered)
        return false;
    if (member->stopped)
        return true;
    if (!member->current)
        return !rank_failed_in_backend(member) && !rank_seems_to_wait(member);
    const SeenGroup *group = rank_group(member, wait->group->name);
    return !groups_are_same(group, wait->group) || rank_position(member, group) < wait->number;
}

/* Whether a member that has entered the collective may still be unable to do its part. On a device, it stands
 * in line behind the collectives that the rank entered earlier. */
static bool is_hindered(const WaitGraph *graph, const Wait *wait, const Rank *member) {
    const Wait *oldest = graph_first_wait(graph, member->number);
    if (!member->answered || member->focus.stack->at_prompt)
        return true;
    if (!oldest)
        return (member->exit && !rank_has_finished(member)) || member->fault.hardware == HARDWARE_GPU;
    if (OR_EMPTY(entry_of(wait, member, wait->number))->reached.value ||
        rank_last_ended(member, wait->group) >= wait->number)
        return false;
    return oldest != wait && (oldest->kind->is_guessed || wait->on_device);
}

static void aim(WaitGraph *graph, Wait *wait) {
    const Scene *scene = graph->scene;
    AUTO_NUMBERS Numbers members = graph_members(graph, wait->group);
    const Collective *first = NULL;
    bool aborted = false, identical = true;
    wait->is_recorded = true;
    FOR_EACH (number, members) {
        const Rank *member = &scene->ranks[number];
        const Collective *entry = entry_of(wait, member, wait->number);
        first = first ? first : entry;
        identical &= !entry || collectives_are_identical(entry, first);
        aborted |= member->fault.kind == FAULT_ERROR && rank_failed_in_backend(member);
        if (is_absent(wait, member)) {
            numbers_add(&wait->targets, number);
            wait->is_recorded &= member->current || member->exit;
        }
    }
    /* Some members can get through a mismatch that aborts another. */
    if ((!identical && find_mismatch(scene, wait, &members, wait->number)) ||
        (aborted && wait->number > 0 && find_mismatch(scene, wait, &members, wait->number - 1)) ||
        wait->targets.count > 0)
        return;
    wait->is_recorded = false;
    FOR_EACH (member, members)
        if (is_hindered(graph, wait, &scene->ranks[member]))
            wait_add_hindered(graph, wait, member);
}

/* An operation's own timeout comes before its group's. */
static double timeout(const Rank *waiter, const Wait *wait) {
    const Collective *own = OR_EMPTY(rank_collective(waiter, wait->group, wait->number));
    return KNOWN_OR(own->timeout_s, OR_EMPTY(rank_group(waiter, wait->group->name))->timeout_s.value);
}

static void describe(Buffer *out, const Scene *scene, const Wait *wait) {
    AUTO_NUMBERS Numbers inside = {0};
    FOR_EACH (waiter, wait->waiters)
        if (collective_is_open(&scene->ranks[waiter],
                               rank_collective(&scene->ranks[waiter], wait->group, wait->number)))
            numbers_add(&inside, waiter);
    buffer_printf(out, "%s %s %s #%lld", ranks_text(inside.count ? &inside : &wait->waiters).text,
                  words_entered(wait->group), collective_operation(wait->collective),
                  (long long)wait->number);
    words_append_group(out, scene, wait->group);
    wait_append_missing(out, wait, "and yet it has not ended");
}

const WaitKind WAIT_COLLECTIVE = {
    .prepare = note_ends,
    .enter = enter,
    .runs_aside = true,
    .aim = aim,
    .is_shared = true,
    .calls = DOING_BIT(DOING_COLLECTIVE) | DOING_BIT(DOING_BACKWARD) | DOING_BIT(DOING_WORK_WAIT),
    .timeout = timeout,
    .describe = describe,
};
