/* What the nodes have said of kept state, summed up, and the means to direct them. */
#include "core/job/leader_keep.h"

static bool has_answered(const Leader *leader, const Node *node) {
    int64_t session = leader->keeping.session.id;
    return session && node->kept && node->kept->session == session;
}

const KeepStatus *keep_status_of(const Leader *leader, const Node *node) {
    return node->in_attempt && has_answered(leader, node) ? node->kept : NULL;
}

static void count_status(KeepTally *tally, const KeepStatus *status) {
    if (status->enlisted)
        tally->world_size =
            !tally->enlisted || tally->world_size == status->world_size ? status->world_size : 0;
    tally->enlisted += status->enlisted;
    tally->served += status->served;
    tally->resumed += status->resumed;
    tally->step = MAX(tally->step, status->step);
    tally->step_time = MAX(tally->step_time, status->step_time);
    if (status->reached.known)
        SET_KNOWN(tally->reached, MAX(tally->reached.value, status->reached.value));
    tally->inexact = text_or(tally->inexact, status->inexact);
    tally->follows_success |= status->follows_success;
    tally->has_failed |= status->fell_at.known;
    tally->has_finished |= status->has_finished;
    tally->holds_stop |= status->holds_stop;
    tally->is_off |= status->is_off;
}

KeepTally keep_tally(const Leader *leader) {
    KeepTally tally = {.has_failed = leader->present < leader->lineup.node_count};
    for (size_t i = 0; i < leader->roster.count; i++) {
        const Node *node = leader->roster.nodes[i];
        if (!has_answered(leader, node) || node->kept->is_looking)
            *(node->in_attempt ? &tally.silent : &tally.silent_spares) += !node->contender;
        if (keep_status_of(leader, node))
            count_status(&tally, node->kept);
    }
    return tally;
}

HoldingList keep_holdings(const Leader *leader, bool on_disk_only) {
    HoldingList all = {0};
    for (size_t i = 0; i < leader->roster.count; i++)
        FOR_EACH (holding, OR_EMPTY(leader->roster.nodes[i]->kept)->holdings)
            if (holding->is_on_disk || !on_disk_only)
                LIST_ADD(all, model_ref(holding));
    return all;
}

static void count_holder(Holders *holders, Node *node, bool is_on_disk, bool is_preferred) {
    Node **best = is_on_disk ? &holders->on_disk : &holders->in_memory;
    holders->only = (!holders->in_memory && !holders->on_disk) || holders->only == node ? node : NULL;
    if (!*best || is_preferred)
        *best = node;
}

Holders *keep_census(const Leader *leader, const Edition *edition) {
    int count = piece_of_rank(edition->world_size);
    Holders *census = xcalloc((size_t)count, sizeof *census);
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        FOR_EACH (holding, OR_EMPTY(node->kept)->holdings) {
            if (!edition_equal(&holding->edition, edition))
                continue;
            FOR_EACH (piece, holding->pieces)
                if (piece < count)
                    count_holder(&census[piece], node, holding->is_on_disk,
                                 !holding->is_on_disk && node_holds(node, rank_of_piece(piece)));
        }
    }
    return census;
}

static bool has_piece(const Node *node, const Edition *edition, int piece, bool is_on_disk) {
    FOR_EACH (holding, OR_EMPTY(OR_EMPTY(node)->kept)->holdings)
        if (holding->is_on_disk == is_on_disk && edition_equal(&holding->edition, edition))
            FOR_EACH (held, holding->pieces)
                if (held == piece)
                    return true;
    return false;
}

static Supplier look_up_supplier(const Keeping *keeping, const Node *reader, int piece) {
    const Edition *edition = &keeping->session.restored;
    const Holders *holders = &keeping->suppliers[piece];
    if (!holders->in_memory && has_piece(reader, edition, piece, true))
        return (Supplier){reader, true};
    Supplier found = {holders->in_memory ? holders->in_memory : holders->on_disk, !holders->in_memory};
    return has_piece(found.node, edition, piece, found.is_on_disk) ? found : (Supplier){0};
}

/* Every node may want pieces, so one census serves them all for as long as it proves true. */
Supplier keep_find_supplier(Leader *leader, const Node *reader, int piece) {
    Keeping *keeping = &leader->keeping;
    if (piece >= piece_of_rank(keeping->session.restored.world_size))
        return (Supplier){0};
    Supplier found = keeping->suppliers ? look_up_supplier(keeping, reader, piece) : (Supplier){0};
    if (found.node)
        return found;
    keep_forget_suppliers(leader);
    keeping->suppliers = keep_census(leader, &keeping->session.restored);
    return look_up_supplier(keeping, reader, piece);
}

void keep_forget_suppliers(Leader *leader) {
    free(leader->keeping.suppliers);
    leader->keeping.suppliers = NULL;
}

void keep_add_source(FetchDirective *fetch, const Node *reader, const Node *holder, int piece) {
    Door *door = holder == reader ? NULL : holder->kept->door;
    FOR_EACH (source, fetch->sources) {
        if (source->door == door) {
            numbers_add(&source->pieces, piece);
            return;
        }
    }
    PieceSource *source = MODEL_NEW(PieceSource);
    *source = (PieceSource){.door = model_ref(door), .is_proven = !reader->unproven && !holder->unproven};
    numbers_add(&source->pieces, piece);
    LIST_ADD(fetch->sources, source);
}

static Message message_of(KeepDirective directive) {
    KeepDirective *moved = MODEL_NEW(KeepDirective);
    *moved = directive;
    return (Message){MESSAGE_KEEP, .keep = {moved}};
}

void keep_direct(Leader *leader, const Node *node, KeepDirective directive) {
    actions_send(leader->actions, node->peer, message_of(directive));
}

void keep_direct_attempt(Leader *leader, KeepDirective directive) {
    leader_send_to_attempt(leader, message_of(directive));
}

int64_t keep_next_serial(Leader *leader) {
    return ++leader->keeping.serial;
}

void keep_enter(Leader *leader, KeepingStage stage) {
    leader->keeping.session.stage = stage;
    leader->keeping.session.since = leader->now;
}
