#include "verdict/waits.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "verdict/collective.h"
#include "verdict/fault.h"

/* Far above any real job, and it keeps a hostile snapshot from costing ranks times groups. */
#define MEMBER_BUDGET (1 << 23)

typedef struct {
    WaitGraph *graph;
    const Scene *scene;
    json_t *by_key; /* a wait's key -> its index */
    json_t *by_pid; /* "node:pid" -> rank; filled on first use */
    size_t members_seen;
} Builder;

const Stack *rank_call_stack(const Rank *rank) {
    return rank_failed_in_backend(rank) ? rank->fault.stack : rank->focus.stack;
}

/* Makes the rank a waiter of the wait with this key, which is created if it is new. */
static Wait *enter(Builder *builder, const Rank *rank, WaitKind kind, const char *key, const json_t *detail) {
    WaitGraph *graph = builder->graph;
    int index = id_for(builder->by_key, key);
    if ((size_t)index == graph->count) {
        graph->waits = xgrow(graph->waits, &graph->capacity, graph->count + 1, sizeof *graph->waits);
        graph->waits[graph->count++] = (Wait){.kind = kind, .detail = detail, .number = INT64_MAX};
    }
    Wait *wait = &graph->waits[index];
    if (wait->waiters.count == 0 || wait->waiters.items[wait->waiters.count - 1] != rank->number) {
        numbers_add(&wait->waiters, rank->number);
        numbers_add(&graph->waits_of[rank->number], index);
    }
    return wait;
}

static Wait *enter_group(Builder *builder, const Rank *rank, WaitKind kind, const json_t *group) {
    AUTO_FREE char *key =
        xformat("%d %s %s", kind, json_get_text(group, "name", ""), json_get_text(group, "members", ""));
    return enter(builder, rank, kind, key, group);
}

static void enter_collectives(Builder *builder, const Rank *rank) {
    size_t i;
    const json_t *collective, *previous_group = NULL;
    json_array_foreach (json_object_get(rank->json, "collectives"), i, collective) {
        if (!collective_is_open(rank, collective))
            continue;
        const json_t *group = rank_group(rank, json_get_text(collective, "group", ""));
        if (!group || group == previous_group)
            continue;
        previous_group = group;
        Wait *wait = enter_group(builder, rank, WAIT_COLLECTIVE, group);
        int64_t number = json_get_integer(collective, "number", 0);
        if (!wait->group || number < wait->number) {
            wait->number = number;
            wait->detail = collective;
            wait->group = group;
        }
    }
}

/* One that nobody waits for may well have ended: the backend does not say. */
static bool is_held_by(const Rank *rank, const json_t *transfer) {
    if (json_get_flag(transfer, "failed"))
        return rank->fault.kind == FAULT_CONSEQUENCE;
    int64_t tid = json_get_integer(rank->focus.thread, "tid", 0);
    return json_get_flag(transfer, "blocking") && (tid == 0 || json_get_integer(transfer, "tid", tid) == tid);
}

static bool enter_transfer(Builder *builder, const Rank *rank) {
    const json_t *transfers = json_object_get(rank->json, "transfers");
    for (size_t i = json_array_size(transfers); i-- > 0;) {
        if (is_held_by(rank, json_array_get(transfers, i))) {
            AUTO_FREE char *key = xformat("transfer %d", rank->number);
            enter(builder, rank, WAIT_TRANSFER, key, json_array_get(transfers, i));
            return true;
        }
    }
    return false;
}

static int rank_with_pid(Builder *builder, int node, int64_t pid) {
    const Scene *scene = builder->scene;
    for (int number = json_object_size(builder->by_pid) ? scene->size : 0; number < scene->size; number++) {
        size_t i;
        const json_t *process;
        json_array_foreach (json_object_get(scene->ranks[number].json, "processes"), i, process) {
            AUTO_FREE char *key =
                xformat("%d:%lld", scene->ranks[number].node, (long long)json_get_integer(process, "pid", 0));
            json_set_integer(builder->by_pid, key, number);
        }
    }
    AUTO_FREE char *key = xformat("%d:%lld", node, (long long)pid);
    return (int)json_get_integer(builder->by_pid, key, -1);
}

static bool enter_file_lock(Builder *builder, const Rank *rank) {
    if (!text_equal(spot_waits_for(&rank->focus), "file_lock"))
        return false;
    const json_t *lock = json_object_get(rank->focus.thread, "waits_for");
    int holder = rank_with_pid(builder, rank->node, json_get_integer(lock, "pid", -1));
    if (holder < 0 || holder == rank->number)
        return false;
    AUTO_FREE char *key = xformat("lock %d", holder);
    Wait *wait = enter(builder, rank, WAIT_FILE_LOCK, key, lock);
    if (wait->targets.count == 0)
        numbers_add(&wait->targets, holder);
    return true;
}

/* Whether the stack alone says that the rank is waiting for others. */
static bool seems_to_wait(const Rank *rank) {
    if (rank->fault.kind == FAULT_CONSEQUENCE)
        return true;
    const Spot *focus = &rank->focus;
    bool has_record = rank->current && json_array_size(json_object_get(rank->json, "collectives")) > 0;
    if (focus->stack->doing == DOING_BACKWARD)
        return !has_record && !spot_is_busy(focus);
    if (focus->stack->doing == DOING_DEVICE_WAIT)
        return !has_record && !spot_is_moving(focus) && !json_get_flag(focus->thread, "holds_gil");
    return doing_involves_peers(focus->stack->doing);
}

static void enter_recorded_waits(Builder *builder, const Rank *rank) {
    const json_t *joining = json_object_get(rank->json, "joining");
    if (json_is_object(joining))
        enter_group(builder, rank, WAIT_JOIN, joining);
    else if (!enter_transfer(builder, rank) && rank->current)
        enter_collectives(builder, rank);
}

static void enter_waits(Builder *builder, const Rank *rank) {
    bool has_own_reason = rank->fault.kind == FAULT_ERROR || rank->fault.kind == FAULT_EXIT || rank->exit ||
                          rank->stopped || rank->focus.stack->at_prompt;
    if (!rank->json || (has_own_reason && !rank_failed_in_backend(rank)) || enter_file_lock(builder, rank))
        return;
    enter_recorded_waits(builder, rank);
    if (builder->graph->waits_of[rank->number].count == 0 && seems_to_wait(rank))
        enter(builder, rank, WAIT_UNKNOWN, "unknown", NULL);
}

static Numbers read_members(Builder *builder, const json_t *group) {
    Numbers members = {0};
    if (builder->members_seen < MEMBER_BUDGET)
        numbers_parse(&members, json_get_text(group, "members", "0-9999999"), builder->scene->size);
    builder->members_seen += members.count;
    return members;
}

/* The member's collective with the wait's group and this number, or NULL. */
static const json_t *entry_of(const Wait *wait, const Rank *member, int64_t number) {
    const char *name = json_get_text(wait->group, "name", "");
    const json_t *entry = rank_collective(member, name, number);
    return entry && groups_are_same(rank_group(member, name), wait->group) ? entry : NULL;
}

static bool find_mismatch(const Scene *scene, Wait *wait, const Numbers *members, int64_t number) {
    AUTO_BUFFER Buffer key = {0};
    for (size_t i = 0; i < members->count; i++) {
        const json_t *entry = entry_of(wait, &scene->ranks[members->items[i]], number);
        if (!entry)
            continue;
        buffer_consume(&key, key.length);
        collective_append_signature(&key, entry, collective_has_fixed_size(entry, wait->group));
        sides_add(&wait->mismatch, buffer_text(&key), members->items[i]);
    }
    if (wait->mismatch.count < 2)
        sides_release(&wait->mismatch);
    else
        wait->number = number;
    return wait->mismatch.count > 0;
}

static bool is_absent(const Wait *wait, const Rank *member) {
    if (!member->json)
        return false;
    if (member->stopped)
        return true;
    if (!member->current)
        return !rank_failed_in_backend(member) && !seems_to_wait(member);
    const json_t *group = rank_group(member, json_get_text(wait->group, "name", ""));
    return !groups_are_same(group, wait->group) || rank_position(member, group) < wait->number;
}

/* Whether a member that has entered the collective may still be unable to do its part. On a device, it stands
 * in line behind the collectives that the rank entered earlier. */
static bool is_hindered(const WaitGraph *graph, const Wait *wait, const Rank *member) {
    const Numbers *own = &graph->waits_of[member->number];
    if (!member->json || member->focus.stack->at_prompt)
        return true;
    if (own->count == 0)
        return member->exit && member->fault.kind != FAULT_FINISHED;
    const Wait *oldest = &graph->waits[own->items[0]];
    return oldest != wait && (oldest->kind == WAIT_UNKNOWN || group_is_on_device(wait->group));
}

static void aim_collective(Builder *builder, Wait *wait) {
    const Scene *scene = builder->scene;
    AUTO_NUMBERS Numbers members = read_members(builder, wait->group);
    bool aborted = false;
    wait->is_recorded = true;
    for (size_t i = 0; i < members.count; i++) {
        const Rank *member = &scene->ranks[members.items[i]];
        aborted |= member->fault.kind == FAULT_ERROR && rank_failed_in_backend(member);
        if (is_absent(wait, member)) {
            numbers_add(&wait->targets, member->number);
            wait->is_recorded &= member->current || member->exit;
        }
    }
    /* Some members can get through a mismatch that aborts another. */
    if (find_mismatch(scene, wait, &members, wait->number) ||
        (aborted && wait->number > 0 && find_mismatch(scene, wait, &members, wait->number - 1)) ||
        wait->targets.count > 0)
        return;
    wait->is_recorded = false;
    for (size_t i = 0; i < members.count; i++)
        if (is_hindered(builder->graph, wait, &scene->ranks[members.items[i]]))
            numbers_add(&wait->targets, members.items[i]);
}

static bool has_joined(const Wait *wait, const Rank *member) {
    if (member->stopped || (member->exit && member->fault.kind != FAULT_CONSEQUENCE))
        return false;
    const json_t *group = rank_group(member, json_get_text(wait->detail, "name", ""));
    const json_t *joining = json_object_get(member->json, "joining");
    if (groups_are_same(group, wait->detail) && !json_get_flag(group, "destroyed"))
        return true;
    return joining ? groups_are_same(joining, wait->detail) : rank_call_stack(member)->doing == DOING_JOIN;
}

static void aim_join(Builder *builder, Wait *wait) {
    AUTO_NUMBERS Numbers members = read_members(builder, wait->detail);
    for (size_t i = 0; i < members.count; i++)
        if (!has_joined(wait, &builder->scene->ranks[members.items[i]]))
            numbers_add(&wait->targets, members.items[i]);
    wait->is_recorded = true;
}

static const json_t *find_counterpart(const Rank *peer, int rank, const json_t *transfer) {
    size_t i;
    const json_t *other;
    json_array_foreach (json_object_get(peer->json, "transfers"), i, other) {
        int64_t its_peer = json_get_integer(other, "peer", -1);
        if ((its_peer == rank || its_peer < 0) &&
            !text_equal(json_get_text(other, "operation", ""), json_get_text(transfer, "operation", "")) &&
            text_equal(json_get_text(other, "group", ""), json_get_text(transfer, "group", "")) &&
            json_get_integer(other, "tag", 0) == json_get_integer(transfer, "tag", 0) &&
            !json_get_flag(other, "failed"))
            return peer->stopped || peer->exit ? NULL : other;
    }
    return NULL;
}

static void aim_transfer(Builder *builder, Wait *wait) {
    const Scene *scene = builder->scene;
    const Rank *rank = &scene->ranks[wait->waiters.items[0]];
    int64_t peer = json_get_integer(wait->detail, "peer", -1);
    AUTO_NUMBERS Numbers peers = {0};
    wait->needs_one = peer < 0;
    wait->is_recorded = true;
    if (wait->needs_one)
        peers = read_members(builder, rank_group(rank, json_get_text(wait->detail, "group", "")));
    else if (peer < scene->size)
        numbers_add(&peers, (int)peer);
    for (size_t i = 0; i < peers.count; i++) {
        const Rank *other = &scene->ranks[peers.items[i]];
        const json_t *counterpart = find_counterpart(other, rank->number, wait->detail);
        wait->is_recorded &= !counterpart;
        if (json_get_flag(counterpart, "blocking")) {
            numbers_release(&wait->targets);
            return;
        }
        if (other != rank || !wait->needs_one)
            numbers_add(&wait->targets, other->number);
    }
}

/* With nothing to say whom they wait for, it is those who wait for no one; last of all those who finished. */
static void aim_unknown(const WaitGraph *graph, Wait *wait) {
    for (int pass = 0; pass < 2 && wait->targets.count == 0; pass++) {
        for (int i = 0; i < graph->scene->size; i++) {
            const Rank *rank = &graph->scene->ranks[i];
            bool is_last_resort = !rank->json || rank->fault.kind == FAULT_FINISHED;
            if (graph->waits_of[i].count == 0 && (pass > 0 || !is_last_resort))
                numbers_add(&wait->targets, i);
        }
    }
}

static Grip find_grip(const WaitGraph *graph, const Rank *rank) {
    const Numbers *own = &graph->waits_of[rank->number];
    if (own->count == 0)
        return GRIP_NONE;
    const Wait *first = &graph->waits[own->items[0]];
    if (first->kind >= WAIT_FILE_LOCK || rank_failed_in_backend(rank))
        return GRIP_PROBABLE;
    const Spot *focus = &rank->focus;
    Doing doing = focus->stack->doing;
    bool on_device = group_is_on_device(first->group), busy = spot_is_busy(focus);
    bool still = focus->thread == rank->main.thread && !spot_is_moving(focus);
    if (on_device && doing == DOING_DEVICE_WAIT)
        return still ? GRIP_DEVICE : GRIP_PROBABLE;
    if (!doing_involves_peers(doing))
        return on_device && busy && !spot_is_moving(focus) ? GRIP_PROBABLE : GRIP_LOOSE;
    bool call_fits =
        doing == DOING_WORK_WAIT ||
        (first->kind == WAIT_COLLECTIVE && (doing == DOING_COLLECTIVE || doing == DOING_BACKWARD)) ||
        (first->kind == WAIT_TRANSFER && doing == DOING_TRANSFER) ||
        (first->kind == WAIT_JOIN && doing == DOING_JOIN);
    bool computing = busy && (!on_device || doing == DOING_BACKWARD);
    return still && call_fits && !computing ? GRIP_FIRM : GRIP_PROBABLE;
}

void waits_build(WaitGraph *graph, const Scene *scene) {
    json_auto_t *by_key = json_object();
    json_auto_t *by_pid = json_object();
    Builder builder = {.graph = graph, .scene = scene, .by_key = by_key, .by_pid = by_pid};
    *graph = (WaitGraph){.scene = scene,
                         .waits_of = xcalloc((size_t)scene->size + 1, sizeof *graph->waits_of),
                         .grips = xcalloc((size_t)scene->size + 1, sizeof *graph->grips)};
    for (int i = 0; i < scene->size; i++)
        enter_waits(&builder, &scene->ranks[i]);
    for (size_t i = 0; i < graph->count; i++) {
        Wait *wait = &graph->waits[i];
        if (wait->kind == WAIT_COLLECTIVE)
            aim_collective(&builder, wait);
        else if (wait->kind == WAIT_JOIN)
            aim_join(&builder, wait);
        else if (wait->kind == WAIT_TRANSFER)
            aim_transfer(&builder, wait);
        else if (wait->kind == WAIT_UNKNOWN)
            aim_unknown(graph, wait);
    }
    for (int i = 0; i < scene->size; i++)
        graph->grips[i] = find_grip(graph, &scene->ranks[i]);
}

void waits_release(WaitGraph *graph) {
    for (size_t i = 0; i < graph->count; i++) {
        numbers_release(&graph->waits[i].waiters);
        numbers_release(&graph->waits[i].targets);
        sides_release(&graph->waits[i].mismatch);
    }
    for (int i = 0; i < graph->scene->size; i++)
        numbers_release(&graph->waits_of[i]);
    free(graph->waits);
    free(graph->waits_of);
    free(graph->grips);
}
