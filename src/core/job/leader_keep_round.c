/* Rounds: every rank copies its state at one step, each piece goes to a second node, and the copy then takes
 * the place of the one before. */
#include "core/job/leader_keep.h"

/* For word of a round to reach every rank. It doubles each time that it did not. */
#define LEAD_TIME (20 * MILLISECOND)
#define MOST_DOUBLINGS 16
/* From one copy to the next, in times its cost: 2%, and some room. */
#define AUTO_SPACING 64
#define MESSAGES_COST (1 * MILLISECOND)
/* Sending a second copy holds up no rank, and only shares the network with them. */
#define GUARD_DISCOUNT 4
#define MOST_FAILED_GUARDS 3

static int64_t steps_in(Nanos time, const KeepTally *tally) {
    return tally->step_time ? MAX((time + tally->step_time - 1) / tally->step_time, 1) : 1;
}

/* The lesser of two costs counts, as the first copy into a slot also pays for its pages. A session's first
 * comes sooner, the more so after sessions that made none, so that a job which fails often still gets on. */
static Nanos auto_gap(const Keeping *keeping) {
    Nanos cost = keeping->costs[1] ? MIN(keeping->costs[0], keeping->costs[1]) : keeping->costs[0];
    int halvings = keeping->session.rounds ? 0 : MIN(1 + 2 * keeping->barren_sessions, MOST_DOUBLINGS);
    return cost * AUTO_SPACING >> halvings;
}

static int64_t choose_due(Leader *leader, const KeepTally *tally) {
    KeepSession *session = &leader->keeping.session;
    int64_t every = leader->config->keep_every;
    int64_t step = MAX(tally->step, session->restored.step);
    session->gap = 0;
    if (session->parks || session->misses) {
        /* Under --keep-every, ranks wait for the word. */
        int64_t lead = every && !session->parks ? 1 : steps_in(LEAD_TIME, tally);
        return step + (lead << MIN(MAX(session->misses - 1, 0), MOST_DOUBLINGS));
    }
    if (every)
        return session->copy.edition.step + every;
    session->gap = auto_gap(&leader->keeping);
    return step + steps_in(session->gap, tally);
}

static void begin_round(Leader *leader, const KeepTally *tally, bool parks) {
    Keeping *keeping = &leader->keeping;
    KeepSession *session = &keeping->session;
    session->parks = parks;
    int64_t due = MIN(choose_due(leader, tally), LARGEST_COUNT);
    session->copy =
        (WholeState){.edition = {keep_next_serial(leader), keeping->origin, due, tally->world_size}};
    session->rounds++;
    keep_enter(leader, KEEPING_COPYING);
    RoundDirective round = {session->copy.edition, keeping->committed.edition, parks};
    keep_direct_attempt(leader, (KeepDirective){KEEP_ROUND, .round = round});
}

static void miss(Leader *leader) {
    leader->keeping.session.misses++;
    keep_enter(leader, KEEPING_BETWEEN);
}

/* Each piece that only one node has goes to the next in the ring. */
static void begin_guarding(Leader *leader) {
    KeepSession *session = &leader->keeping.session;
    const Edition *edition = &session->copy.edition;
    int nodes = leader->lineup.node_count;
    keep_enter(leader, KEEPING_GUARDING);
    AUTO_FREE Node **ring = xcalloc((size_t)nodes, sizeof(Node *));
    for (size_t i = 0; i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        node->owed_fetch = 0;
        if (node->in_attempt)
            ring[node->node_rank] = node;
    }
    if (nodes == 1 || !edition->serial || session->failed_guards >= MOST_FAILED_GUARDS)
        return;
    AUTO_FREE Holders *census = keep_census(leader, edition);
    AUTO_FREE FetchDirective *fetches = xcalloc((size_t)nodes, sizeof *fetches);
    for (int piece = 0; piece < piece_of_rank(edition->world_size); piece++) {
        const Node *holder = census[piece].only;
        int next = holder && holder->in_attempt ? (holder->node_rank + 1) % nodes : 0;
        if (holder)
            keep_add_source(&fetches[next], ring[next], holder, piece);
    }
    for (int i = 0; i < nodes; i++) {
        if (fetches[i].sources.count == 0)
            continue;
        fetches[i].id = ring[i]->owed_fetch = keep_next_serial(leader);
        fetches[i].edition = *edition;
        keep_direct(leader, ring[i], (KeepDirective){KEEP_FETCH, .fetch = fetches[i]});
    }
}

void rounds_begin(Leader *leader) {
    leader->keeping.session.copy = leader->keeping.committed;
    begin_guarding(leader);
}

static void note_failed_guard(Leader *leader, const Node *node) {
    Keeping *keeping = &leader->keeping;
    if (++keeping->session.failed_guards == MOST_FAILED_GUARDS && !keeping->told_of_no_guard) {
        leader_note(leader,
                    "warning: kept state will not survive the loss of a node, since node %d (%s) cannot hold "
                    "its neighbour's: %s",
                    node->node_rank, node->host, node->kept->fetch_problem);
        keeping->told_of_no_guard = true;
    }
}

/* The node that could not be reached may be lost, and only a further round shows that it is not. */
static void check_guarding(Leader *leader) {
    Keeping *keeping = &leader->keeping;
    KeepSession *session = &keeping->session;
    const Node *failed = NULL;
    bool has_fetched = false;
    for (size_t i = 0; i < leader->roster.count; i++) {
        const Node *node = leader->roster.nodes[i];
        if (!node->owed_fetch)
            continue;
        if (node->kept->fetched != node->owed_fetch)
            return;
        has_fetched = true;
        failed = node->kept->fetch_problem ? node : failed;
    }
    if (failed) {
        note_failed_guard(leader, failed);
        miss(leader);
        return;
    }
    if (has_fetched)
        session->failed_guards = 0;
    if (has_fetched && session->rounds)
        keeping->costs[0] += (leader->now - session->since) / GUARD_DISCOUNT;
    keeping->committed = session->copy;
    keep_enter(leader, KEEPING_BETWEEN);
}

static void take_copy(Leader *leader, int64_t step, Nanos cost) {
    Keeping *keeping = &leader->keeping;
    KeepSession *session = &keeping->session;
    AUTO(HoldingList_release) HoldingList all = keep_holdings(leader, false);
    session->copy.edition.step = step;
    WholeState copy = holdings_assess(&all, &session->copy.edition);
    if (!copy.edition.serial) {
        miss(leader);
        return;
    }
    session->copy = copy;
    session->misses = 0;
    keeping->costs[1] = keeping->costs[0];
    keeping->costs[0] = MIN(cost, HOUR) + MESSAGES_COST;
    if (copy.is_finite || !keeping->committed.is_finite) {
        begin_guarding(leader);
        return;
    }
    if (!keeping->told_of_infinity)
        leader_note(leader,
                    "warning: the state at step %lld is not finite, so that of step %lld is kept instead",
                    (long long)step, (long long)keeping->committed.edition.step);
    keeping->told_of_infinity = true;
    keep_enter(leader, KEEPING_BETWEEN);
}

static void check_copying(Leader *leader) {
    int64_t serial = leader->keeping.session.copy.edition.serial;
    bool is_owed = false;
    MaybeCount step = {0};
    Nanos cost = 0;
    for (size_t i = 0; i < leader->roster.count; i++) {
        const KeepStatus *status = keep_status_of(leader, leader->roster.nodes[i]);
        if (!status || !status->enlisted)
            continue;
        if (status->round != serial || status->result == ROUND_OPEN) {
            is_owed = true;
        } else if (status->result == ROUND_SPOILED ||
                   status->copied_step != KNOWN_OR(step, status->copied_step)) {
            miss(leader);
            return;
        } else {
            SET_KNOWN(step, status->copied_step);
            cost = MAX(cost, status->cost);
        }
    }
    if (!is_owed)
        take_copy(leader, step.value, cost);
}

/* A copy that is under way is left to finish, unless its ranks are to be let go. */
static bool is_outdated(const KeepSession *session, const KeepTally *tally, bool wants_parking) {
    int64_t steps_left = session->copy.edition.step - tally->step;
    if (session->parks != wants_parking)
        return session->parks || steps_left > 0;
    /* Steps may have become far slower. */
    return session->gap && steps_left > steps_in(4 * session->gap + SECOND, tally);
}

bool rounds_are_parked(const Leader *leader) {
    const KeepSession *session = &leader->keeping.session;
    return session->stage == KEEPING_BETWEEN && session->parks && !session->misses;
}

/* After a failure the survivors are left waiting for a round, which keeps them from steps that would be lost.
 */
static void end_rounds(Leader *leader, const KeepTally *tally) {
    if (!tally->has_failed || leader->keeping.session.parks)
        keep_direct_attempt(leader, (KeepDirective){.type = KEEP_REST});
    keep_enter(leader, KEEPING_OVER);
}

void rounds_check(Leader *leader, const KeepTally *tally) {
    const KeepSession *session = &leader->keeping.session;
    bool wants_parking = tally->holds_stop || leader->keeping.restart.is_open;
    if (session->stage < KEEPING_GUARDING || session->stage == KEEPING_OVER)
        return;
    if (tally->has_failed || tally->has_finished || tally->is_off || tally->silent) {
        end_rounds(leader, tally);
        return;
    }
    if (session->stage == KEEPING_COPYING)
        check_copying(leader);
    if (session->stage == KEEPING_GUARDING)
        check_guarding(leader);
    /* A stop outranks a write in the background, which the node then gives up. */
    bool has_slot = wants_parking || session->parks || !flush_needs_spare_slot(leader);
    if (session->stage == KEEPING_COPYING
            ? is_outdated(session, tally, wants_parking)
            : session->stage == KEEPING_BETWEEN && has_slot && !(wants_parking && rounds_are_parked(leader)))
        begin_round(leader, tally, wants_parking);
}
