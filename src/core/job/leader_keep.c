/* Hears the nodes on kept state, and moves it on. */
#include "core/job/leader_keep.h"

/* A check takes about a tenth of this for each node. */
#define CHECK_GAP_PER_NODE MICROSECOND
#define FEWEST_NODES_PACED 64

void keep_begin_attempt(Leader *leader) {
    leader->keeping.session = (KeepSession){0};
    leader->keeping.was_refused = false;
}

void keep_note_stashes(Leader *leader, Node *node, bool has_stashes) {
    node->has_stashes = has_stashes;
    node->is_putting_back &= has_stashes;
    leader->keeping.may_have_stashes |= has_stashes;
}

void keep_hear(Leader *leader, Node *node, const KeptMessage *message) {
    Keeping *keeping = &leader->keeping;
    const KeepStatus *status = message->status;
    MODEL_REPLACE(node->kept, model_ref(message->status));
    node->was_let_go &= status->holds_stop;
    keep_note_stashes(leader, node, status->has_stashes);
    keeping->has_news |= !status->is_routine;
    FOR_EACH (holding, status->holdings)
        keeping->serial = MAX(keeping->serial, holding->edition.serial);
    if (!node->in_attempt || message->attempt != leader->launched || status->session != keeping->session.id)
        return;
    if (status->refusal)
        restore_refuse(leader, status->refusal);
    else if (status->wants_session)
        restore_begin_session(leader);
    else if (status->wants.count > 0 && keeping->session.stage == KEEPING_RESTORING)
        restore_supply(leader, node);
}

static void let_stops_go(Leader *leader) {
    KeepingStage stage = leader->keeping.session.stage;
    if (stage >= KEEPING_GUARDING && stage != KEEPING_OVER && !rounds_are_parked(leader))
        return;
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        if (!OR_EMPTY(node->kept)->holds_stop || node->was_let_go)
            continue;
        node->was_let_go = true;
        keep_direct(leader, node, (KeepDirective){.type = KEEP_LET_GO});
    }
}

/* It walks over all nodes, so not at each one's pulse, nor in a large job at each one's news. */
void keep_check(Leader *leader, bool is_tick) {
    Keeping *keeping = &leader->keeping;
    if (!is_tick && (!keeping->has_news || leader->now < keeping->next_check))
        return;
    Nanos nodes = (Nanos)leader->roster.count;
    keeping->has_news = false;
    keeping->next_check = nodes < FEWEST_NODES_PACED ? 0 : leader->now + nodes * CHECK_GAP_PER_NODE;
    if (keeping->session.stage == KEEPING_IDLE && !keeping->restart.is_open)
        return;
    KeepTally tally = keep_tally(leader);
    if (leader->phase != PHASE_GATHERING) {
        restore_check(leader, &tally);
        flush_check(leader);
        rounds_check(leader, &tally);
        let_stops_go(leader);
    }
    restart_request_check(leader, &tally);
}

bool keep_holds_back(Leader *leader) {
    bool waits = false;
    for (size_t i = 0; leader->keeping.may_have_stashes && i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        if (node->is_putting_back)
            return true;
        if (!node->has_stashes)
            continue;
        waits = node->is_putting_back = true;
        keep_direct(leader, node, (KeepDirective){.type = KEEP_PUT_BACK});
    }
    leader->keeping.may_have_stashes = waits;
    return waits;
}

/* With no copy, each attempt counts from 0, however far the script's own checkpoints have brought it. */
MaybeCount keep_failing_step(const Leader *leader, const Incident *incident) {
    const KeepSession *session = &leader->keeping.session;
    if (!session->rounds || !leader->keeping.committed.edition.serial ||
        (session->restored.serial && !session->has_resumed))
        return (MaybeCount){0};
    for (size_t i = 0; incident->culprits.count > 0 && i < leader->roster.count; i++) {
        const Node *node = leader->roster.nodes[i];
        const KeepStatus *status = keep_status_of(leader, node);
        if (status && status->fell_at.known && node_holds(node, incident->culprits.items[0]->rank))
            return status->fell_at;
    }
    return (MaybeCount){true, keep_tally(leader).step};
}
