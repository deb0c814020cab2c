#include "core/job/standing.h"

#include "base/alloc.h"
#include "base/duration.h"

#define MOST_RANKS_WITH_PACE 65536

void standings_release(Standings *standings) {
    for (int i = 0; standings->nodes && i < standings->node_count; i++) {
        StandingList_release(&standings->nodes[i].rows);
        free(standings->nodes[i].host);
        model_unref(standings->nodes[i].roll);
    }
    free(standings->nodes);
    *standings = (Standings){0};
}

void standings_begin_attempt(Standings *standings, int node_count, int64_t world_size) {
    standings_release(standings);
    *standings = (Standings){.node_count = node_count, .world_size = world_size, .launched_size = world_size};
}

void standings_note(Standings *standings, const Node *node, const StandingList *rows, Roll *roll, Nanos now) {
    if (node->node_rank < 0 || node->node_rank >= standings->node_count || rows->count == 0 ||
        rows->count > (size_t)(roll ? MAX_WORKERS_PER_NODE : node->workers))
        return;
    if (!standings->nodes)
        standings->nodes = xcalloc((size_t)standings->node_count, sizeof *standings->nodes);
    NodeStandings *kept = &standings->nodes[node->node_rank];
    value_assign(&StandingList_type, &kept->rows, rows);
    if (!kept->host)
        kept->host = xstrdup(node->host);
    MODEL_REPLACE(kept->roll, model_ref(roll));
    kept->first_rank = node->first_rank;
    kept->heard = now;
}

/* A command that has yet to start its ranks is none of the job's, once those of other nodes have come. */
static bool is_of_job(const Standings *standings, const NodeStandings *node) {
    return node->roll || standings->world_size == standings->launched_size;
}

bool standings_show_running(const Standings *standings) {
    for (int i = 0; standings->nodes && i < standings->node_count; i++)
        FOR_EACH (row, standings->nodes[i].rows)
            if (row.exit_code == STILL_RUNNING && is_of_job(standings, &standings->nodes[i]))
                return true;
    return false;
}

const StandingRow *standings_hindmost(const Standings *standings) {
    const StandingRow *hindmost = NULL;
    for (int i = 0; standings->nodes && i < standings->node_count; i++) {
        const NodeStandings *node = &standings->nodes[i];
        for (size_t j = 0; j < node->rows.count && is_of_job(standings, node); j++)
            if (!hindmost || node->rows.items[j].step < hindmost->step)
                hindmost = &node->rows.items[j];
    }
    return hindmost;
}

RankStatusList standings_to_ranks(const Standings *standings, Nanos now) {
    RankStatusList ranks = {0};
    for (int i = 0; standings->nodes && i < standings->node_count; i++) {
        const NodeStandings *node = &standings->nodes[i];
        if (is_of_job(standings, node))
            rank_statuses_add(&ranks, &node->rows, node->roll, node->first_rank, node->host,
                              now - node->heard);
    }
    return ranks;
}

PaceTable *standings_to_pace(const Standings *standings) {
    if (!standings->nodes || standings->world_size > MOST_RANKS_WITH_PACE)
        return NULL;
    size_t size = (size_t)standings->world_size;
    AUTO_MODEL PaceTable *pace = MODEL_NEW(PaceTable);
    *pace = (PaceTable){.step = {xcalloc(size, sizeof(MaybeStepNumber)), size, size},
                        .step_s = {xcalloc(size, sizeof(MaybeSeconds)), size, size},
                        .waiting = {xcalloc(size, sizeof(MaybeShare)), size, size}};
    bool stepped = false;
    for (int i = 0; i < standings->node_count; i++) {
        const NodeStandings *node = &standings->nodes[i];
        for (size_t local = 0; local < node->rows.count && is_of_job(standings, node); local++) {
            const StandingRow *row = &node->rows.items[local];
            size_t rank = (size_t)roll_rank_at(node->roll, node->first_rank, local);
            if (rank >= size)
                continue;
            SET_KNOWN(pace->step.items[rank], row->step);
            pace->step_s.items[rank] =
                (MaybeSeconds){row->step_time > 0, nanos_to_seconds(row->step_time * MICROSECOND)};
            pace->waiting.items[rank] = (MaybeShare){row->waiting >= 0, row->waiting / 1000.0};
            stepped |= row->step > 0;
        }
    }
    return stepped ? model_ref(pace) : NULL;
}
