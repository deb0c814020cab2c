/* Has the state written to --keep-dir: each piece by one node, so that a shared folder gets it once. */
#include "core/job/leader_keep.h"

/* Rounds wait for a write whose slot they need, but not for one that is stuck. */
#define FLUSH_PATIENCE (10 * MINUTE)

static int64_t settled_serial(const Leader *leader) {
    AUTO(HoldingList_release) HoldingList on_disk = keep_holdings(leader, true);
    return holdings_choose(&on_disk).edition.serial;
}

/* Returns whether there is anything to write. Where there is not, no folder is touched. */
static bool direct_writes(Leader *leader, const Edition *edition, bool is_last) {
    int count = piece_of_rank(edition->world_size);
    AUTO_FREE Holders *census = keep_census(leader, edition);
    bool has_work = false;
    for (int piece = 0; piece < count; piece++)
        has_work |= !census[piece].on_disk;
    WriteDirective common = {.id = keep_next_serial(leader),
                             .edition = *edition,
                             .settled = has_work ? settled_serial(leader) : 0,
                             .is_last = is_last,
                             .is_rescue = !leader->config->keep_dir};
    for (size_t i = 0; (has_work || is_last) && i < leader->roster.count; i++) {
        Node *node = leader->roster.nodes[i];
        if (!node->kept)
            continue;
        WriteDirective write = common;
        FOR_EACH (holding, node->kept->holdings)
            FOR_EACH (piece, holding->pieces)
                if (piece < count && !census[piece].on_disk && census[piece].in_memory == node)
                    numbers_add(&write.pieces, piece);
        numbers_sort(&write.pieces);
        node->owed_write = write.pieces.count > 0 ? write.id : 0;
        keep_direct(leader, node, (KeepDirective){KEEP_WRITE, .write = write});
    }
    return has_work;
}

static bool is_write_owed(const Leader *leader) {
    for (size_t i = 0; i < leader->roster.count; i++) {
        const Node *node = leader->roster.nodes[i];
        if (node->owed_write && node->kept->written != node->owed_write)
            return true;
    }
    return false;
}

static void end_flush(Leader *leader) {
    leader->keeping.flushing = (Edition){0};
    leader->keeping.flushed_at = leader->now;
    WriteDirective tidying = {.id = keep_next_serial(leader), .settled = settled_serial(leader)};
    keep_direct_attempt(leader, (KeepDirective){KEEP_WRITE, .write = tidying});
}

void flush_check(Leader *leader) {
    Keeping *keeping = &leader->keeping;
    const JobConfig *config = leader->config;
    const Edition *committed = &keeping->committed.edition;
    Nanos waited = leader->now - keeping->flushed_at;
    if (keeping->flushing.serial) {
        if (!is_write_owed(leader) || waited >= FLUSH_PATIENCE)
            end_flush(leader);
        return;
    }
    if (!config->keep_dir || !config->keep_flush || waited < config->keep_flush ||
        leader->phase != PHASE_RUNNING || committed->serial == keeping->flushed || !committed->serial)
        return;
    keeping->flushed = committed->serial;
    keeping->flushed_at = leader->now;
    if (direct_writes(leader, committed, false))
        keeping->flushing = *committed;
}

bool flush_needs_spare_slot(const Leader *leader) {
    const Keeping *keeping = &leader->keeping;
    return keeping->flushing.serial && !edition_equal(&keeping->flushing, &keeping->committed.edition);
}

/* `heeler restart` has promised to lose no step. Its edit may fail at any later line, or hang until the user
 * stops the job. */
static bool needs_rescue(const Keeping *keeping, JobOutcome outcome) {
    return keeping->promised &&
           (outcome == JOB_FAILED ||
            (outcome == JOB_INTERRUPTED && keeping->committed.edition.serial == keeping->promised));
}

/* Ranks that end well after a warning have most likely stopped for it, with work left to do. */
void keep_end_job(Leader *leader, JobOutcome outcome) {
    bool is_unfinished = outcome != JOB_SUCCEEDED || leader->warning;
    if (leader->config->keep_dir ? !is_unfinished : !needs_rescue(&leader->keeping, outcome))
        return;
    AUTO(HoldingList_release) HoldingList all = keep_holdings(leader, false);
    WholeState newest = holdings_choose(&all);
    if (newest.edition.serial)
        direct_writes(leader, &newest.edition, true);
}
