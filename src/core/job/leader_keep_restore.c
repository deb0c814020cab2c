/* The start of a session: which state it goes on from, and where each node gets its pieces. */
#include "base/text.h"
#include "core/job/leader_keep.h"

#define PATIENCE_WITH_SPARES (2 * SECOND)
#define PATIENCE_WITH_ABSENTEES (1 * MINUTE)
#define LATEST_DATE 1e11

void restore_begin_session(Leader *leader) {
    Keeping *keeping = &leader->keeping;
    /* So that this job's state outranks what an earlier one left on a node that is away. */
    double date = MIN(MAX(leader->record.timeline.at.wall, 0), LATEST_DATE);
    keeping->serial = MAX(keeping->serial, (int64_t)(date * 1e6));
    keeping->origin = OR_EMPTY(roster_find(&leader->roster, PEER_LOCAL))->instance;
    keeping->session = (KeepSession){.id = keep_next_serial(leader)};
    keep_enter(leader, KEEPING_ASKING);
    for (size_t i = 0; i < leader->roster.count; i++)
        if (!leader->roster.nodes[i]->contender)
            keep_direct(leader, leader->roster.nodes[i],
                        (KeepDirective){KEEP_ASK, .ask = {keeping->session.id, leader->roster.count == 1}});
}

void restore_refuse(Leader *leader, const char *reason) {
    Sequel *sequel = &leader->ending.sequel;
    if (leader->keeping.was_refused)
        return;
    leader->keeping.was_refused = true;
    keep_enter(leader, KEEPING_OVER);
    leader_note(leader, "cannot go on from the kept state, which is left as it is: %s", reason);
    if (leader->phase == PHASE_RUNNING && !trial_dismiss_newcomers(leader, EXIT_SUPERVISOR))
        attempt_stop(leader, WAY_KILL, JOB_FAILED, EXIT_SUPERVISOR);
    else if (leader->ending.has_incident && sequel->outcome == JOB_NONE)
        *sequel = (Sequel){JOB_FAILED, EXIT_SUPERVISOR};
}

/* To start afresh would in time replace what may be most of a long job's work. */
static void refuse_part(Leader *leader, const HoldingList *all) {
    const Edition *newest = &all->items[0]->edition;
    FOR_EACH (holding, *all)
        newest = holding->edition.serial > newest->serial ? &holding->edition : newest;
    AUTO_NUMBERS Numbers missing = holdings_missing(all, newest);
    LIST_DROP_IF(missing, piece, piece == SHARED_PIECE);
    for (size_t i = 0; i < missing.count; i++)
        missing.items[i] = rank_of_piece(missing.items[i]);
    AUTO_FREE char *reason = xformat(
        "--keep-dir has only a part of step %lld, and no node has that of %s. Bring back the nodes or "
        "files that are missing, or empty the folder to start afresh",
        (long long)newest->step, missing.count ? ranks_text(&missing).text : "all ranks together");
    restore_refuse(leader, reason);
}

static void count_repeated(Leader *leader, const KeepTally *tally) {
    KeepSession *session = &leader->keeping.session;
    if (!tally->reached.known || tally->follows_success)
        return;
    SET_KNOWN(session->repeated, MAX(tally->reached.value - session->restored.step, 0));
    timeline_note_repeated(&leader->record.timeline, session->repeated.value, tally->step_time);
}

static void choose(Leader *leader, const KeepTally *tally) {
    Keeping *keeping = &leader->keeping;
    AUTO(HoldingList_release) HoldingList all = keep_holdings(leader, false);
    WholeState chosen = tally->follows_success ? (WholeState){0} : holdings_choose(&all);
    bool is_missing = !chosen.edition.serial && !tally->follows_success;
    AUTO(HoldingList_release) HoldingList on_disk = keep_holdings(leader, true);
    if (is_missing && on_disk.count > 0 && !keeping->has_chosen && !leader->former_node_count) {
        refuse_part(leader, &on_disk);
        return;
    }
    if (is_missing && (keeping->committed.edition.serial || (all.count > 0 && !keeping->has_chosen)))
        leader_note(leader,
                    "warning: no kept state is whole on the nodes that are left, so none is restored");
    if (!keeping->has_chosen)
        keeping->flushed_at = leader->now;
    keeping->has_chosen = true;
    keeping->barren_sessions =
        chosen.edition.serial == keeping->last_restored ? keeping->barren_sessions + 1 : 0;
    keeping->last_restored = chosen.edition.serial;
    keeping->committed = chosen;
    keeping->session.restored = chosen.edition;
    keep_forget_suppliers(leader);
    count_repeated(leader, tally);
    keep_enter(leader, KEEPING_RESTORING);
    keep_direct_attempt(leader, (KeepDirective){KEEP_RESTORE, .restore = {chosen.edition}});
}

void restore_supply(Leader *leader, const Node *node) {
    KeepSession *session = &leader->keeping.session;
    AUTO(FetchDirective_release) FetchDirective fetch = {.edition = session->restored};
    AUTO_NUMBERS Numbers wants = {0};
    numbers_add_all(&wants, &node->kept->wants);
    numbers_sort(&wants);
    FOR_EACH (piece, wants) {
        Supplier supplier = keep_find_supplier(leader, node, piece);
        if (!supplier.node) {
            if (leader->phase == PHASE_RUNNING && leader->lost_nodes.count == 0) {
                leader_note(leader,
                            "a spare has gone with kept state; starting again, which uses no restart");
                attempt_stop(leader, WAY_KILL, JOB_NONE, 0);
            }
            return;
        }
        session->source = !supplier.is_on_disk && session->source != FROM_DISK ? FROM_PEER : FROM_DISK;
        keep_add_source(&fetch, node, supplier.node, piece);
    }
    keep_direct(leader, node, (KeepDirective){KEEP_FETCH, .fetch = fetch});
    fetch = (FetchDirective){0};
}

static void tell_of_resuming(Leader *leader, const Resumption *resumed) {
    static const char *const SOURCES[] = {
        [FROM_MEMORY] = "memory", [FROM_PEER] = "another node's memory", [FROM_DISK] = "disk"};
    int64_t repeated = leader->keeping.session.repeated.value;
    AUTO_BUFFER Buffer line = {0};
    buffer_printf(&line, "resumed at step %lld, from %s", (long long)resumed->step, SOURCES[resumed->from]);
    if (repeated > 0)
        buffer_printf(&line, "; %lld step%s to make again", (long long)repeated,
                      text_plural((size_t)repeated));
    if (resumed->reason)
        buffer_printf(&line, "; not exact: %s", resumed->reason);
    leader_note(leader, "%s", line.data);
    if (leader->phase == PHASE_RUNNING)
        leader_publish(leader, JOB_RUNNING, 0, false);
}

/* A rank may find out only later that it is not exact. */
static void note_resumed(Leader *leader, const KeepTally *tally) {
    KeepSession *session = &leader->keeping.session;
    if (!session->restored.serial || !tally->world_size || tally->resumed < tally->world_size ||
        (session->has_resumed && !tally->inexact))
        return;
    AUTO_MODEL Resumption *resumed = MODEL_NEW(Resumption);
    *resumed =
        (Resumption){session->restored.step, session->source, !tally->inexact, text_new(tally->inexact)};
    timeline_note_resumed(&leader->record.timeline, resumed);
    if (!session->has_resumed) {
        keep_direct_attempt(leader, (KeepDirective){.type = KEEP_RESUMED});
        tell_of_resuming(leader, resumed);
    }
    session->has_resumed = true;
}

static void await_ranks(Leader *leader, const KeepTally *tally) {
    KeepSession *session = &leader->keeping.session;
    if (tally->world_size && tally->served == tally->world_size && !tally->has_failed) {
        rounds_begin(leader);
    } else if (tally->enlisted < tally->world_size && leader->pace.stepped && !session->told_of_absentees &&
               leader->now - session->since >= PATIENCE_WITH_ABSENTEES) {
        leader_note(leader, "warning: nothing is kept, since only %lld of %d ranks have called heeler.keep()",
                    (long long)tally->enlisted, tally->world_size);
        session->told_of_absentees = true;
        keep_direct_attempt(leader, (KeepDirective){.type = KEEP_REST});
    }
}

void restore_check(Leader *leader, const KeepTally *tally) {
    const KeepSession *session = &leader->keeping.session;
    bool have_all_answered =
        !tally->silent && (!tally->silent_spares || leader->now - session->since >= PATIENCE_WITH_SPARES);
    if (session->stage == KEEPING_ASKING && have_all_answered && leader->present == leader->lineup.node_count)
        choose(leader, tally);
    else if (session->stage == KEEPING_RESTORING)
        await_ranks(leader, tally);
    note_resumed(leader, tally);
}
