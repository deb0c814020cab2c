#include "core/job/roster.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "core/job/step.h"

#define HOSTS_NAMED 6
#define RANKS_NAMED 256

void roster_init(Roster *roster, const JobConfig *config) {
    *roster = (Roster){.config = config};
    if (config->node_rank >= 0)
        roster->by_rank = xcalloc((size_t)config->max_nodes, sizeof(Node *));
}

static void node_free(Node *node) {
    free(node->host);
    Seat_release(&node->seat);
    NameList_release(&node->faults);
    model_unref(node->memory);
    model_unref(node->roll);
    model_unref(node->kept);
    free(node);
}

void roster_release(Roster *roster) {
    for (size_t i = 0; i < roster->count; i++)
        node_free(roster->nodes[i]);
    free(roster->nodes);
    free(roster->by_rank);
}

bool roster_is_fixed(const Roster *roster) {
    return roster->by_rank != NULL;
}

int roster_nodes_needed(const Roster *roster) {
    return roster_is_fixed(roster) ? roster->config->max_nodes : roster->config->min_nodes;
}

static size_t position_of(const Roster *roster, int peer) {
    /* Peers are numbered as they come, so unless some have gone this needs no search. */
    size_t low = 0;
    if (peer >= 0 && (size_t)peer < roster->count && roster->nodes[peer]->peer == peer)
        return (size_t)peer;
    if (roster->count > 0 && roster->nodes[roster->count - 1]->peer < peer)
        return roster->count;
    for (size_t high = roster->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (roster->nodes[middle]->peer < peer)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Node *roster_find(const Roster *roster, int peer) {
    size_t at = position_of(roster, peer);
    return at < roster->count && roster->nodes[at]->peer == peer ? roster->nodes[at] : NULL;
}

Node *roster_find_instance(const Roster *roster, int64_t instance, int first_peer) {
    for (size_t i = position_of(roster, first_peer); i < roster->count; i++)
        if (roster->nodes[i]->instance == instance)
            return roster->nodes[i];
    return NULL;
}

static bool is_available(const Node *node) {
    return !node->contender && !node->leaving;
}

static void give_place(Roster *roster, Node *node) {
    node->contender = false;
    if (roster_is_fixed(roster))
        roster->by_rank[node->node_rank] = node;
    roster->available += is_available(node);
}

Node *roster_add(Roster *roster, const Node *node) {
    Node *added = xmalloc(sizeof *added);
    *added = *node;
    size_t at = position_of(roster, node->peer);
    roster->nodes = xgrow(roster->nodes, &roster->capacity, roster->count + 1, sizeof(Node *));
    memmove(&roster->nodes[at + 1], &roster->nodes[at], (roster->count++ - at) * sizeof(Node *));
    roster->nodes[at] = added;
    roster->unproven += added->unproven;

    Node *holder = roster_is_fixed(roster) ? roster->by_rank[node->node_rank] : NULL;
    added->contender = holder != NULL;
    if (holder)
        holder->rival_peer = node->peer;
    else
        give_place(roster, added);
    return added;
}

void roster_remove(Roster *roster, Node *node) {
    size_t at = position_of(roster, node->peer);
    memmove(&roster->nodes[at], &roster->nodes[at + 1], (--roster->count - at) * sizeof(Node *));
    roster->available -= is_available(node);
    roster->unproven -= node->unproven;
    if (node->contender) {
        roster->by_rank[node->node_rank]->rival_peer = 0;
        roster->by_rank[node->node_rank]->refuse_rival_at = 0;
    } else if (roster_is_fixed(roster)) {
        roster->by_rank[node->node_rank] = NULL;
        if (node->rival_peer)
            give_place(roster, roster_find(roster, node->rival_peer));
    }
    node_free(node);
}

void roster_mark_leaving(Roster *roster, Node *node, int signal) {
    node->signal = signal;
    roster->available -= is_available(node);
    node->leaving = true;
}

/* Lower is better: the leader, the nodes of the last attempt, spares, and last the repeated culprits. */
static int standing(const Node *node) {
    if (node->peer == PEER_LOCAL)
        return 0;
    if (node->blames >= BLAMES_TO_GIVE_WAY)
        return 1 + node->blames;
    return node->node_rank >= 0 ? 1 : 2;
}

static int compare_standing(const void *a, const void *b) {
    const Node *left = *(Node *const *)a;
    const Node *right = *(Node *const *)b;
    return standing(left) != standing(right) ? standing(left) - standing(right) : left->peer - right->peer;
}

/* Fills `places`. A chosen node keeps its rank where it can, and the others fill the holes. */
static void assign_ranks(Roster *roster, Node **places, int size) {
    AUTO_FREE Node **order = xcalloc(roster->count, sizeof(Node *));
    int count = 0;
    for (size_t i = 0; i < roster->count; i++) {
        Node *node = roster->nodes[i];
        if (node->peer == PEER_LOCAL)
            node->node_rank = 0;
        if (is_available(node))
            order[count++] = node;
    }
    qsort(order, (size_t)count, sizeof(Node *), compare_standing);
    for (int i = 0; i < count; i++) {
        int rank = order[i]->node_rank;
        if (i < size && rank >= 0 && rank < size && !places[rank])
            places[rank] = order[i];
        else
            order[i]->node_rank = -1;
    }
    for (int i = 0, hole = 0; i < size; i++) {
        if (order[i]->node_rank >= 0)
            continue;
        while (places[hole])
            hole++;
        places[hole] = order[i];
        order[i]->node_rank = hole;
    }
}

Lineup roster_choose(Roster *roster) {
    Lineup lineup = {.node_count = MIN(roster->available, roster->config->max_nodes)};
    AUTO_FREE Node **places = xcalloc((size_t)lineup.node_count, sizeof(Node *));
    assign_ranks(roster, places, lineup.node_count);
    for (int i = 0; i < lineup.node_count; i++) {
        places[i]->in_attempt = true;
        places[i]->first_rank = (int)lineup.world_size;
        lineup.world_size += places[i]->workers;
    }
    return lineup;
}

char *roster_describe_duplicate(const Node *holder) {
    return xformat("node rank %d is a duplicate: %s already has it. Give each node its own --node-rank",
                   holder->node_rank, holder->host);
}

void roster_describe_missing(const Roster *roster, Buffer *out) {
    size_t count = (size_t)(roster_nodes_needed(roster) - roster->available);
    if (!roster_is_fixed(roster)) {
        buffer_printf(out, "%zu more node%s", count, text_plural(count));
        return;
    }
    AUTO_FREE int *missing = xcalloc((size_t)roster->config->max_nodes, sizeof *missing);
    count = 0;
    for (int rank = 0; rank < roster->config->max_nodes; rank++)
        if (!roster->by_rank[rank] || roster->by_rank[rank]->leaving)
            missing[count++] = rank;
    buffer_printf(out, "node%s ", text_plural(count));
    text_append_ranges(out, missing, MIN(count, (size_t)RANKS_NAMED));
    if (count > RANKS_NAMED)
        buffer_printf(out, " and %zu more", count - RANKS_NAMED);
}

void roster_describe_present(const Roster *roster, int wanted, Buffer *out) {
    buffer_printf(out, "%d of %d here", roster->available, wanted);
    for (size_t i = 0, named = 0; i < roster->count && named <= HOSTS_NAMED; i++) {
        if (!is_available(roster->nodes[i]))
            continue;
        buffer_printf(out, "%s%s", named ? ", " : ": ", named < HOSTS_NAMED ? roster->nodes[i]->host : "...");
        named++;
    }
}
